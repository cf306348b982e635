"""`canfield sweep` on this machine. Its runs on Ray are in test_ray.py."""

import re
from pathlib import Path

import numpy as np
import pytest

from canfield_agents.network.weights import LAST, read_weights
from canfield_train.cli import main
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.sweep import plan_runs, train_in_segments
from networks import NETWORKS

pytestmark = pytest.mark.usefixtures("unscored")

TINY_RUN = ["--set=steps=192", "--set=envs=4", "--set=rollout_steps=16", "--set=layers=1"]
TINY_RUN += [
    "--set=device=cpu",
    "--set=threads=1",
    "--set=validation_games=1",
    "--set=final_games=1",
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_weights(*folders):
    np.testing.assert_equal(*(read_weights(Path(folder, LAST)).tensors for folder in folders))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_run_for_each_mix_of_values():
    varied = ["Learning-Rate=[0.01, 0],0.002", "rules=strict, { worry_back = false }"]
    runs = plan_runs(None, ["steps=5"], varied, "3, 7-8", Path("out"), resume=False)
    assert len({run.folder for run in runs}) == 12
    assert runs[0].folder == Path("out/learning_rate-0.01_0_rules-strict_seed-3")
    assert [run.recipe.seed for run in runs] == [3, 7, 8] * 4
    assert [run.recipe.learning_rate for run in runs[::6]] == [(0.01, 0.0), (0.002,)]
    assert not runs[-1].recipe.rules.worry_back and runs[-1].recipe.steps == 5


def test_values_are_split_as_in_a_toml_array():
    varied = ['policy_kwargs={a=1,b=[2,3]},{a="x,]",b=[[4],[5,6]]}']
    Path("net.py").write_text(NETWORKS)
    runs = plan_runs(None, ["policy=net.py:Net"], varied, None, Path("out"), resume=False)
    assert [run.recipe.policy_kwargs for run in runs] == [
        {"a": 1, "b": [2, 3]},
        {"a": "x,]", "b": [[4], [5, 6]]},
    ]


def test_a_key_that_the_user_wrote_holds_for_every_view():
    Path("mine.toml").write_text('view = "memory"\nstock = "press"')
    runs = plan_runs("mine.toml", [], ["view=memory,oracle"], None, Path("out"), resume=False)
    assert [run.recipe.stock for run in runs] == ["press", "press"]


@pytest.mark.heavy
def test_runs_equal_those_of_train_and_are_kept(capsys):
    assert main(["train", *TINY_RUN, "--seed=2", "--out=alone"]) == 0
    sweep = ["sweep", *TINY_RUN, "--out=out"]
    assert main([*sweep, "--seeds=1,2", "--workers=2"]) == 0
    assert re.search("out/seed-2 +192", capsys.readouterr().out)
    assert_same_weights("alone", "out/seed-2")

    before = contents("out")
    assert main([*sweep, "--seeds=0-2"]) == 1
    assert "--resume" in capsys.readouterr().err
    assert main([*sweep, "--seeds=0-2", "--resume", "--set=gamma=0.5"]) == 1
    assert "gamma" in capsys.readouterr().err
    assert contents("out") == before

    assert main([*sweep, "--seeds=0-2", "--resume"]) == 0
    assert before.items() < contents("out").items()
    assert main(["compare", "out/seed-0", "out/seed-1", "out/seed-2", "--games=5"]) == 0


@pytest.mark.slow
def test_a_run_cut_off_between_segments_goes_on_here():
    fixed = [flag.removeprefix("--set=") for flag in TINY_RUN] + ["save_seconds=0"]
    runs = plan_runs(None, fixed, [], "1", Path("segments"), resume=False)
    reports = train_in_segments(runs, map)
    assert [next(reports).steps, next(reports).steps] == [64, 128]
    for out in ("segments", "whole"):
        assert main(["sweep", "quick", *TINY_RUN, "--seeds=1", f"--out={out}", "--resume"]) == 0
    assert_same_weights("segments/seed-1", "whole/seed-1")


def test_a_failed_run_does_not_stop_the_others(capsys):
    flags = [flag for flag in TINY_RUN if "device" not in flag]
    assert main(["sweep", *flags, "--vary=device=absent,cpu", "--workers=1", "--out=out"]) == 1
    out, err = capsys.readouterr()
    assert "1 of 2 runs failed" in err and "cannot use the device" in err and "failed" in out
    assert Path("out/device-cpu", LAST).exists()


@pytest.mark.parametrize("failure", [RuntimeError("a bug"), OSError(28, "No space left")])
def test_a_run_that_raises_anything_does_not_stop_the_others(failure, monkeypatch, capsys):
    usual = RecipePPO.train

    def fail_once(model):
        if model.recipe.seed == 0:
            raise failure
        usual(model)

    monkeypatch.setattr(RecipePPO, "train", fail_once)
    assert main(["sweep", *TINY_RUN, "--seeds=0,1", "--workers=1", "--out=out"]) == 1
    assert f"seed-0: {type(failure).__name__}" in capsys.readouterr().err
    assert Path("out/seed-1", LAST).exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "needs --seeds"),
        (["--seeds=1", "--resume"], "none to resume"),
        (["--seeds=3-1"], "expected seeds"),
        (["--seeds=1,,2"], "expected seeds"),
        (["--seeds=1,0-2"], "both be called seed-1"),
        (["--seeds=0-999999999999"], "over the limit"),
        (["--seeds=1-6000", "--vary=gamma=1,0.9"], "12,000 runs"),
        (["--vary=gamma=1,1.0"], "would be the same"),
        (["--vary=gama=1,0.9"], "Did you mean 'gamma'"),
        (["--vary=gamma=1,7"], "gamma must be"),
        (["--vary=gamma"], "expected KEY=VALUE"),
        (["--vary=gamma=1,0.9", "--set=Gamma=1"], "gamma is given twice"),
        (["--seeds=1", "--set=start_from=missing/run"], "missing/run"),
    ],
)
def test_bad_sweeps_are_refused_before_any_run(flags, cause, capsys):
    assert main(["sweep", "--out=out", *flags]) == 1
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize("address", ["quick", "127.0.0.1", "127.0.0.1:99999", ""])
def test_a_malformed_ray_address_is_refused(address, capsys):
    with pytest.raises(SystemExit):
        main(["sweep", "--seeds=1", "--out=out", "--ray", address])
    assert "expected HOST:PORT" in capsys.readouterr().err


def test_resuming_with_no_recipe_adds_no_run_of_another_recipe(capsys):
    sweep = [*TINY_RUN, "--workers=1", "--out=out"]
    assert main(["sweep", "moves", *sweep, "--seeds=0"]) == 0
    assert main(["sweep", *sweep, "--seeds=0", "--resume"]) == 0
    assert main(["sweep", *sweep, "--seeds=0-1", "--resume"]) == 1
    assert "name their recipe" in capsys.readouterr().err and not Path("out/seed-1").exists()
