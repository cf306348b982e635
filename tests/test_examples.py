"""Each example runs as a user would run it."""

import os
import re
import sys
from pathlib import Path

import pytest

from processes import ROOT, run
from ray_cluster import ray_environment


def example(name, argument, **options):
    return run(sys.executable, ROOT / "examples" / name, argument, **options).stdout


def test_sb3_contrib_beats_random_play(tmp_path):
    pytest.importorskip("sb3_contrib", reason="needs the extra 'train'")
    table = example("sb3_maskable_ppo.py", 60_000, cwd=tmp_path)
    assert float(re.search(r"my_model.zip .* 200 +([\d.]+)%", table)[1]) > 5


def test_the_torch_loop_learns():
    pytest.importorskip("torch", reason="needs the extra 'train'")
    cards_home = re.findall(r"([\d.]+) cards home", example("torch_loop.py", 160_000))
    assert len(cards_home) == 3 and float(cards_home[-1]) > float(cards_home[0])


@pytest.mark.heavy
def test_rllib_trains_without_a_masked_action(ray_folder, tmp_path):
    for module in ("tree", "torch"):
        pytest.importorskip(module, reason="needs the extra 'rllib'")
    # RLlib logs to the home folder; the compile cache stays where it is.
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    places = {"HOME": str(tmp_path), "XDG_CACHE_HOME": cache}
    printed = example("rllib_ppo.py", 2, env=ray_environment(ray_folder) | places)
    _, (steps, mean_return) = re.findall(r"([\d,]+) steps: mean return ([\d.]+)", printed)
    assert int(steps.replace(",", "")) >= 2048 and float(mean_return) > 0
