"""Each example runs as a user would run it, for just long enough to show that it learns."""

import os
import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import nbclient
import nbformat
import numpy as np
import pytest
import torch

from canfield_train import evaluate
from processes import PATIENCE, ROOT, run
from ray_cluster import ray_environment

GAMES = 300


def example(name, *arguments, **options):
    return run(sys.executable, ROOT / "examples" / name, *arguments, **options).stdout


def assert_beats(baseline, printed, games=GAMES):
    """The whole of its interval is above the baseline's win rate on the same deals."""
    low = re.search(rf"^\S+ +{games} +[\d.]+% +([\d.]+)% to", printed, re.MULTILINE)[1]
    assert float(low) / 100 > evaluate(baseline, games=GAMES).win_rate
    assert not re.search("lost to|cut short|masked action", printed)


@pytest.mark.heavy
def test_sb3_contrib(tmp_path):
    assert_beats("first", example("sb3_maskable_ppo.py", 160_000, GAMES, cwd=tmp_path))


@pytest.mark.heavy
@pytest.mark.parametrize(("network", "baseline"), [("mlp", "first"), ("cards", "greedy")])
def test_the_one_file_ppo(network, baseline):
    flags = f"--network={network}", "--steps=80000", f"--games={GAMES}"
    assert_beats(baseline, example("one_file_ppo.py", *flags))


@pytest.mark.heavy
def test_a_plain_network_learns_and_scores_the_same_once_it_is_exported(tmp_path):
    printed = example("own_network.py", 20_000, 100, cwd=tmp_path)
    trained, exported = re.findall(
        r"(?m)^\S+ +100 +([\d.]+)%.*\n(?:.*\n)*?(Cards home: \S+)", printed
    )
    assert trained == exported and float(trained[0]) > 5


@pytest.mark.slow
@pytest.mark.parametrize("remember", [True, False])
def test_the_recurrent_baseline_unrolls_as_it_steps_and_can_forget(remember):
    network = runpy.run_path(f"{ROOT}/examples/recurrent_network.py")["Net"](None, None, remember)
    envs = gym.make_vec("CanfieldTable-v0", 2)
    shown = [envs.reset(seed=0)[0], *(envs.step([208, 208])[0] for _ in range(2))]
    observations, masks = torch.tensor(np.stack(shown)), torch.ones(3, 2, 209, dtype=torch.bool)
    state = first = network.initial_state(2)
    for step in range(3):
        logits, _, state = network(observations[step], masks[step], state)
    starts = torch.tensor([[True, True], [False, False], [False, True]])
    unrolled = network.unroll(observations, masks, first, starts)[0][-1]
    torch.testing.assert_close(unrolled[0], logits[0])
    assert torch.allclose(unrolled[1], logits[1], atol=1e-6) != remember


def test_the_tutorial_can_be_read_without_running_it():
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", as_version=4)
    assert_has_learned(notebook, games="2,000")


def assert_has_learned(notebook, games=GAMES):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert_beats("first", "".join(output.get("text", "") for output in outputs), games)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3


@pytest.mark.heavy
def test_the_tutorial(tmp_path):
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", as_version=4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("500_000", "160_000").replace("=2000", f"={GAMES}")
    nbclient.execute(notebook, cwd=tmp_path, timeout=PATIENCE)
    assert_has_learned(notebook)


@pytest.mark.heavy
def test_recurrent_ppo_trains_without_a_masked_action():
    printed = example("recurrent_ppo.py", 2048, 20)
    assert "view table" in " ".join(printed.split()) and "masked action" not in printed


@pytest.mark.slow
def test_the_batched_search_departs_from_its_network_and_keeps_up():
    search = runpy.run_path(f"{ROOT}/examples/batched_search.py")["Search"]()
    searched, plain = (
        evaluate(agent, split="validation", games=12) for agent in (search, "strict")
    )
    assert searched.masked_actions == 0 and searched.wins >= plain.wins - 1
    assert (searched.outcomes != plain.outcomes).any()


@pytest.mark.heavy
def test_torchrl():
    pytest.importorskip("torchrl", reason="needs the extra 'torchrl'")
    assert_beats("first", example("torchrl_ppo.py", 80_000, GAMES))


@pytest.mark.heavy
@pytest.mark.parametrize("env_id", ["Canfield-v0", "CanfieldMoves-v0"])
def test_torchrl_makes_an_environment_from_its_id(env_id):
    envs = pytest.importorskip("torchrl.envs", reason="needs the extra 'torchrl'")
    env = envs.GymEnv(env_id, categorical_action_encoding=True)
    envs.check_env_specs(env)
    assert env.rollout(3)["observation"].shape[1:] == env.observation_spec["observation"].shape


@pytest.mark.heavy
def test_rllib_trains_without_a_masked_action(ray_folder, tmp_path):
    pytest.importorskip("tree", reason="needs the extra 'rllib'")
    # RLlib logs to the home folder; the compile cache stays where it is.
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    places = {"HOME": str(tmp_path), "XDG_CACHE_HOME": cache}
    printed = example("rllib_ppo.py", 50, GAMES, env=ray_environment(ray_folder) | places)
    assert_beats("greedy", printed)


@pytest.mark.heavy
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_rl_zoo_runs_our_settings(algorithm, tmp_path):
    pytest.importorskip("rl_zoo3", reason="needs RL Zoo")
    manual = (ROOT / "docs/integrations.md").read_text()
    snippet = re.search(r"^python (-m rl_zoo3.*)\ncanfield eval (\S+)", manual, re.MULTILINE)
    line, model = (part.replace("ppo", algorithm) for part in snippet.groups())
    words = line.replace(" configs/", f" {ROOT}/configs/").split()
    run(sys.executable, *words, "--n-timesteps=11000", cwd=tmp_path)
    result = evaluate(tmp_path / model, games=20)
    assert result.encoding == "moves" and result.mean_cards_home > 1
