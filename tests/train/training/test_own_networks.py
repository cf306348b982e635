"""A researcher's own network gets all that ours gets."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from canfield_agents.network.checkpoints import LAST, read_weights
from canfield_agents.trained.history import read_history
from networks import NETWORKS
from processes import TINY_RUN

OWN = [*TINY_RUN, "--set=policy=mynet.py:Net"]


@pytest.fixture(autouse=True)
def networks(command):
    Path("mynet.py").write_text(NETWORKS)


def succeeded(ran):
    assert ran.status == 0, ran.err
    return ran.out


@pytest.mark.parametrize(
    "settings",
    [
        ["encoding=cards", "optimizer=adam", "keep=1"],
        ["encoding=moves", "policy_kwargs.hidden=5"],
        ["view=table", "rules=strict"],
        ["encoding=cards", "critic_view=oracle"],
    ],
    ids=" ".join,
)
def test_it_trains_resumes_to_the_same_weights_and_is_evaluated(command, settings):
    flat = ["learning_rate=0.01", "entropy_weight=0.01", "progress_reward=1"]
    flags = [*OWN, *(f"--set={each}" for each in settings + flat)]
    succeeded(command("train", *flags, "--out=whole"))
    succeeded(command("train", *flags, "--set=steps=512", "--out=halves"))
    half = read_weights(Path("halves", LAST)).tensors
    succeeded(command("train", "--resume", "--set=steps=1024", "--out=halves"))
    whole, halves = (read_weights(Path(name, LAST)).tensors for name in ("whole", "halves"))
    np.testing.assert_equal(halves, whole)
    assert not np.array_equal(half["network.body.weight"], whole["network.body.weight"])
    assert len(whole["network.body.bias"]) == (5 if "encoding=moves" in settings else 8)

    words = "eval", "whole", "--split=validation", "--games=10", "--json"
    result = json.loads(succeeded(command(*words)))
    assert (result["errors"], result["illegal_moves"]) == (0, 0)
    assert result["win_rate"] == read_history("whole").best.win_rate


def test_a_sweep_varies_its_arguments_and_compare_pools_the_seeds(command):
    varied = "--vary=policy_kwargs.hidden=4,6", "--seeds=0-1", "--workers=1"
    advice = succeeded(command("sweep", *OWN, *varied, "--out=runs")).splitlines()[-1]
    assert advice == "canfield compare runs/* --split validation"
    succeeded(command(*advice.split()[1:], "--games=5", "--out=report"))
    report = json.loads(Path("report/comparison.json").read_text())
    assert {each["deals"] for each in report["results"]} == {"validation deals"}
    assert [len(group["runs"]) for group in report["across_seeds"]] == [2, 2]
    assert Path("report/learning-curves.png").exists()


def test_a_run_finds_its_network_from_another_folder_and_after_a_move(command, monkeypatch):
    succeeded(command("train", *OWN, "--out=run"))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    succeeded(command("eval", "../run", "--games=2"))
    shutil.move("../mynet.py", "mynet.py")
    succeeded(command("eval", "../run", "--games=2"))
    Path("mynet.py").unlink()
    assert "cannot load the network" in command("eval", "../run", "--games=2").err


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("policy=mynet.py:Narrow", "must return logits of shape (2, 209)"),
        ("policy=mynet.py:NoValues", "values of shape (2,)"),
        ("policy=mynet.py:NoModule", "not a subclass of torch.nn.Module"),
        ("policy=mynet.py:Absent", "has no Absent"),
        ("policy_kwargs.depth=2", "unexpected keyword argument 'depth'"),
    ],
)
def test_a_faulty_network_is_told_so_and_leaves_no_run(command, setting, cause):
    ran = command("train", *OWN, f"--set={setting}", "--out=run")
    assert ran.status == 1 and cause in " ".join(ran.err.split())
    assert not Path("run").exists() and not Path("was made").exists()
