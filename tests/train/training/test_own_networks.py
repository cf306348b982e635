"""A researcher's own network gets all that ours gets."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import torch

from canfield_agents import load_agent
from canfield_agents.network.weights import BEST, LAST, read_weights
from canfield_env import CanfieldError, load_deals
from canfield_train import evaluate
from canfield_train.training.run import train
from canfield_train.training.sweep import plan_runs, train_in_segments
from networks import NETWORKS

TINY = {"steps": 128, "envs": 8, "rollout_steps": 8, "minibatch": 32, "device": "cpu", "threads": 1}
TINY |= {"optimizer": "adam", "validate_every": 64, "validation_games": 1}
TINY_FLAGS = [f"--set={key}={value}" for key, value in TINY.items()]
OWN = [*TINY_FLAGS, "--set=policy=mynet.py:Net"]


@pytest.fixture(autouse=True)
def networks(command):
    Path("mynet.py").write_text(NETWORKS)


def succeeded(ran):
    assert ran.status == 0, ran.err
    return ran.out


@pytest.mark.parametrize(
    "keys",
    [
        {"keep": 1},
        {"encoding": "moves", "policy_kwargs.hidden": 5, "optimizer": "soap"},
        {"view": "table", "rules": "strict", "policy": "mynet.py:Gru", "adjudicate_at": 0.1},
        {"critic_view": "oracle"},
    ],
    ids=" ".join,
)
def test_it_resumes_to_the_same_weights(unscored, keys):
    flat = {"learning_rate": 0.01, "entropy_weight": 0.01, "progress_reward": 1}
    keys = TINY | flat | {"policy": "mynet.py:Net", "stall_limit": 5} | keys
    train("quick", "whole", overrides=keys | {"steps": 256, "validate_every": 256})
    train("quick", "halves", overrides=keys)
    half = read_weights(Path("halves", LAST)).tensors
    train(None, "halves", overrides={"steps": 256}, resume=True)
    whole, halves = (read_weights(Path(name, LAST)).tensors for name in ("whole", "halves"))
    np.testing.assert_equal(halves, whole)
    assert not np.array_equal(half["network.body.weight"], whole["network.body.weight"])
    assert len(whole["network.body.bias"]) == keys.get("policy_kwargs.hidden", 8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"policy": "mynet.py:Net", "encoding": "moves", "policy_kwargs.hidden": 5},
        {"policy": "mynet.py:Gru", "view": "table", "rules": "casino"},
    ],
    ids=["feedforward", "recurrent"],
)
def test_it_plays_as_it_was_validated_and_validation_changes_no_weight(command, keys):
    often = train(TINY | keys | {"validation_games": 4}, "often")
    once = train(TINY | keys | {"validate_every": 128}, "once")
    np.testing.assert_equal(*(read_weights(run.folder / LAST).tensors for run in (often, once)))
    words = "eval", "often", "--split=validation", "--games=4", "--json"
    result = json.loads(succeeded(command(*words)))
    assert (result["errors"], result["illegal_moves"]) == (0, 0)
    assert result["win_rate"] == often.history.best.win_rate


@pytest.mark.heavy
def test_a_sweep_varies_its_arguments_and_compare_pools_the_seeds(unscored, command):
    varied = "--vary=policy_kwargs.hidden=4,6", "--seeds=0-1", "--workers=1"
    advice = succeeded(command("sweep", *OWN, *varied, "--out=runs")).splitlines()[-1]
    assert advice == "canfield compare runs/* --split validation"
    succeeded(command(*advice.split()[1:], "--games=5", "--out=report"))
    report = json.loads(Path("report/comparison.json").read_text())
    assert {each["deals"] for each in report["results"]} == {"validation deals"}
    assert [len(group["runs"]) for group in report["across_seeds"]] == [2, 2]
    assert Path("report/learning-curves.png").exists()


SPLIT_UP = {
    "nets/main.py": """
from parts.base import Net

class Mine(Net):
    def forward(self, observations, masks):
        import scale
        return super().forward(observations * scale.FACTOR, masks)
""",
    "nets/scale.py": "\ufeffFACTOR = 0.1\r\n",
    "nets/parts/base.py": "from .all import Net",
    "nets/parts/all.py": NETWORKS,
}


def write_split_up():
    for name, text in SPLIT_UP.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def games_of(agent, **options):
    return evaluate(agent, split="validation", games=4, **options).per_game["cards_home"].tolist()


@pytest.mark.parametrize("policy", ["nets/main.py:Mine", "main:Mine"])
def test_a_run_plays_and_resumes_by_the_source_that_it_keeps(unscored, policy, monkeypatch):
    write_split_up()
    monkeypatch.syspath_prepend("nets" if policy == "main:Mine" else ".")
    recipe = TINY | {"policy": policy, "rules": "strict"}
    whole = train(recipe, "whole")
    assert whole.history.source.keys() == {"main", "scale", "parts", "parts.base", "parts.all"}
    played = games_of(whole)
    train(recipe, "halves", on_validation=lambda *_: True)

    Path("nets/scale.py").write_text("FACTOR = -1")
    edited = train(recipe, "edited")
    assert edited.history.experiment != whole.history.experiment
    assert games_of(whole) == played != games_of(edited)

    shutil.rmtree("nets")
    assert train(None, "halves", resume=True).history.experiment == whole.history.experiment
    np.testing.assert_equal(*(read_weights(Path(run, LAST)).tensors for run in ("whole", "halves")))
    shutil.move(Path("whole", BEST), "lone.safetensors")
    assert games_of(pickle.loads(cloudpickle.dumps(load_agent("lone.safetensors")))) == played


def test_a_segment_takes_the_source_to_a_machine_without_it(unscored):
    def on_another_machine(function, segments):
        packed = list(segments)
        shutil.rmtree("nets", ignore_errors=True)
        return map(function, packed)

    write_split_up()
    fixed = [flag.removeprefix("--set=") for flag in TINY_FLAGS]
    runs = plan_runs(
        None, [*fixed, "policy=nets/main.py:Mine", "save_seconds=0"], [], "0", Path(), False
    )
    assert list(train_in_segments(runs, on_another_machine))[-1][1:] == (128, None)


def test_a_run_without_its_source_finds_the_file_after_a_move(unscored, command, monkeypatch):
    train(TINY | {"policy": "mynet.py:Net", "rules": "strict", "steps": 64}, "run")
    stored = read_weights(Path("run", BEST))
    replace(stored, about={k: v for k, v in stored.about.items() if k != "source"}).write()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    succeeded(command("eval", "../run", "--games=2"))
    shutil.move("../mynet.py", "mynet.py")
    succeeded(command("eval", "../run", "--games=2"))
    Path("mynet.py").unlink()
    assert "cannot load the network" in command("eval", "../run", "--games=2").err


def test_noise_is_no_hidden_state():
    recipe = TINY | {"policy": "mynet.py:Noisy", "rules": "casino", "steps": 64}
    assert train(recipe, "run").steps == 64


def test_only_a_run_that_starts_from_nothing_is_pretrained(unscored):
    hook = (
        "    def pretrain(self, settings):\n        self.actor.bias.data += settings.stall_limit\n"
    )
    Path("mynet.py").write_text(f"{NETWORKS}\nclass Taught(Net):\n{hook}")
    recipe = TINY | {"policy": "mynet.py:Taught", "learning_rate": 0}
    train(recipe, "first", on_validation=lambda *_: True)
    train(recipe, "first", resume=True)
    train(recipe | {"start_from": "first"}, "second")
    for run in ("first", "second"):
        bias = read_weights(Path(run, LAST)).tensors["network.actor.bias"]
        np.testing.assert_allclose(bias, 16, atol=1)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("policy=mynet.py:Narrow", "must return logits of shape (2, 209)"),
        ("policy=mynet.py:NoValues", "values of shape (2,)"),
        ("policy=mynet.py:NoModule", "not a subclass of torch.nn.Module"),
        ("policy=mynet.py:Absent", "has no Absent"),
        ("policy=__main__:Net", "give the class itself"),
        ("policy=absent.py:Net", "No such file"),
        ("policy=mynet.py:InPlace", "backward failed"),
        ("policy=mynet.py:HiddenState", "keeps a state from one call to the next"),
        ("policy=mynet.py:GatedState", "keeps a state from one call to the next"),
        ("policy=mynet.py:BatchAsSequence", "depends on the other games"),
        ("policy=mynet.py:Lstm", "must return one tensor"),
        ("policy_kwargs.depth=2", "unexpected keyword argument 'depth'"),
    ],
)
def test_a_faulty_network_is_told_so_and_leaves_no_run(command, setting, cause):
    ran = command("train", *OWN, f"--set={setting}", "--out=run")
    assert ran.status == 1 and cause in " ".join(ran.err.split())
    assert not Path("run").exists() and not Path("was made").exists()


def test_a_runs_folder_alone_repeats_the_run(unscored):
    write_split_up()
    Path("nets/few.txt").write_text("\n".join(load_deals("train", 3)))
    recipe = TINY | {"policy": "nets/main.py:Mine", "deals": "nets/few.txt", "steps": 64}
    train(recipe, "nets/first")
    original = train(recipe | {"start_from": "nets/first", "seed": 1}, "original")
    shutil.rmtree("nets")
    shutil.move("original", "copied")
    again = train("copied/config.toml", "again")
    shutil.rmtree("copied/inputs")
    third = train("again/config.toml", "third")
    expected = read_weights(Path("copied", LAST)).tensors
    for repeat in (again, third):
        np.testing.assert_equal(read_weights(repeat.folder / LAST).tensors, expected)
        assert repeat.history.experiment == original.history.experiment


def test_a_network_that_is_named_again_is_read_from_its_file(unscored):
    first = train(TINY | {"policy": "mynet.py:Net", "steps": 64}, "first")
    Path("mynet.py").write_text(NETWORKS.replace("tanh", "relu"))
    edited = train("first/config.toml", "edited", overrides={"policy": "mynet.py:Net"})
    assert edited.history.source != first.history.source


def test_a_networks_file_may_be_a_link(unscored):
    Path("mynet.py").rename("0123abcd")
    Path("mynet.py").symlink_to("0123abcd")
    assert train(TINY | {"policy": "mynet.py:Net", "steps": 64}, "run").steps == 64


def test_the_code_of_anothers_run_is_neither_resumed_nor_repeated_without_trust(unscored, command):
    train(
        TINY | {"policy": "mynet.py:Net", "seed": 1, "final_games": 1},
        "runs/seed-1",
        on_validation=lambda *_: 1,
    )
    # As if another user had trained it, with code that this one has never seen.
    last = read_weights(Path("runs/seed-1", LAST))
    last.about["source"]["mynet"]["text"] += f"\npathlib.Path({str(Path.cwd() / 'ran')!r}).touch()"
    last.write()
    resume = "train", "--resume", "--out=runs/seed-1"
    for words in (
        resume,
        ("train", "runs/seed-1/config.toml", "--out=repeat"),
        ("sweep", "--resume", "--seeds=1", "--out=runs"),
    ):
        refused = command(*words)
        assert refused.status == 1 and "--trust" in refused.err and not Path("ran").exists()
    succeeded(command(*resume, "--trust"))
    assert Path("ran").exists()


def test_a_run_on_the_cpu_touches_no_gpu(monkeypatch):
    def touched(*_, **__):
        raise AssertionError("CUDA was used")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, touched)
    recipe = TINY | {"policy": "mynet.py:Gru", "rules": "casino", "steps": 64}
    assert train(recipe, "run").steps == 64


OTHER_DTYPES = """
class StartsAsIntegers(Gru):
    def initial_state(self, games):
        return torch.zeros(games, 8, dtype=torch.int64)

    def forward(self, observations, masks, state):
        return super().forward(observations, masks, state.float())

class HalfState(StartsAsIntegers):
    def initial_state(self, games):
        return torch.zeros(games, 8, dtype=torch.bfloat16)

    def forward(self, *inputs):
        logits, values, state = super().forward(*inputs)
        return logits, values, state.bfloat16()

class HalfValues(Net):
    def forward(self, *inputs):
        logits, values = super().forward(*inputs)
        return logits, values.bfloat16()

class HalfBuffer(Net):
    def __init__(self, *spaces):
        super().__init__(*spaces)
        self.register_buffer("scale", torch.ones(1).bfloat16())
"""


@pytest.mark.parametrize("network", ["StartsAsIntegers", "HalfState"])
def test_a_state_of_any_dtype_resumes_exactly(unscored, network):
    Path("mynet.py").write_text(NETWORKS + OTHER_DTYPES)
    recipe = TINY | {"policy": f"mynet.py:{network}"}
    whole = train(recipe, "whole")
    train(recipe, "halves", on_validation=lambda *_: True)
    halves = train(None, "halves", resume=True)
    np.testing.assert_equal(*(read_weights(run.folder / LAST).tensors for run in (whole, halves)))


@pytest.mark.parametrize("network", ["HalfValues", "HalfBuffer"])
def test_bfloat16_that_cannot_be_stored_is_refused_at_the_start(network):
    Path("mynet.py").write_text(NETWORKS + OTHER_DTYPES)
    with pytest.raises(CanfieldError, match="in bfloat16"):
        train(TINY | {"policy": f"mynet.py:{network}"}, "run")
