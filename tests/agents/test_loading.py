"""What a name or an object becomes, and which stored code may run."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

from canfield_agents import CardNetwork, load_agent
from canfield_agents.network.weights import BEST, read_weights
from canfield_env import CanfieldError
from canfield_train import ValidationCallback, evaluate, make_sb3_env, train
from networks import NETWORKS
from processes import CANFIELD, TINY_RUN

FEW = {"split": "validation", "games": 6}


@pytest.mark.parametrize("name", ["standard", "first", "ppo"])
def test_our_names_come_before_a_folder(command, name):
    expected = evaluate(name, **FEW).outcomes
    Path(name).mkdir()
    assert np.array_equal(evaluate(name, **FEW).outcomes, expected)
    for folder in (f"./{name}", Path(name)):
        with pytest.raises(CanfieldError, match="not the folder of a trained run"):
            load_agent(folder)


def test_only_the_documented_attributes_of_an_agent_are_read(records_of):
    class Plain:
        view, stock, encoding = "memory", "reach", "moves"

        def act(self, turn):
            self.env_options = turn.env_options
            return turn.masks.argmax(axis=1)

    class Decorated(Plain):
        env_options = {"stall_limit": 2}  # noqa: RUF012
        must_be_given = {"rules": "no"}  # noqa: RUF012
        budget, samples, seen_splits, unfinished_run = 5, False, ("validation",), True

    agent, expected = Decorated(), records_of(Plain(), name="x", **FEW)
    assert records_of(agent, name="x", **FEW) == records_of(agent, name="x", **FEW) == expected


def test_a_loaded_agent_is_frozen_and_is_an_agent():
    spec = load_agent("standard")
    with pytest.raises(AttributeError):
        spec.view = "oracle"

    class Delegating:
        view, stock, act = spec.view, spec.stock, spec.act

    assert np.array_equal(evaluate(Delegating(), **FEW).outcomes, evaluate(spec, **FEW).outcomes)
    assert spec.digest == load_agent("ppo").digest != load_agent("strict").digest


def test_a_card_network_plays_as_its_weights_do():
    network = CardNetwork.from_pretrained("standard").train()
    assert np.array_equal(evaluate(network, **FEW).outcomes, evaluate("standard", **FEW).outcomes)
    assert network.training


def train_own(command, network, out="run"):
    Path("mynet.py").write_text(NETWORKS)
    flags = [flag for flag in TINY_RUN if "layers" not in flag]
    ran = command("train", *flags, f"--set=policy=mynet.py:{network}", f"--out={out}")
    assert ran.status == 0, ran.err


@pytest.mark.parametrize("network", ["Net", "Gru", "Noisy"])
@pytest.mark.slow
def test_a_users_module_plays_as_its_run_does_and_takes_no_random_numbers(command, network):
    train_own(command, network)
    spec, stream = load_agent("run"), torch.get_rng_state()
    by_run = evaluate(spec, **FEW)
    module = spec.player.module.network
    assert np.array_equal(evaluate(module, encoding=spec.encoding, **FEW).outcomes, by_run.outcomes)
    assert torch.equal(torch.get_rng_state(), stream)


def with_code(weights, **source):
    """A stranger's weights, whose source leaves a file when it runs."""
    module = {"text": f"{NETWORKS}\nopen('ran', 'w').close()  # {Path.cwd()}\n"} | source
    stored = weights.about["source"]["mynet"] | module
    return replace(weights, about=weights.about | {"source": {"mynet": stored}})


@pytest.mark.parametrize("name", ["run", f"run/{BEST}"])
@pytest.mark.slow
def test_a_strangers_source_runs_only_with_trust_which_is_remembered(command, name):
    train_own(command, "Net")
    with_code(read_weights(Path("run", BEST))).write()
    for words in (["eval", name], ["compare", name, "greedy"]):
        ran = command(*words, "--games=1")
        assert ran.status == 1 and "--trust" in ran.err
    with pytest.raises(CanfieldError, match="trust=True"):
        evaluate(name, games=1)
    assert not Path("ran").exists()
    assert command("eval", name, "--games=1", "--trust").status == 0
    assert Path("ran").exists() and evaluate(name, games=1).games == 1


@pytest.mark.parametrize("where", ["run/mynet.py", "mine/mynet.py"])
@pytest.mark.slow
def test_source_that_equals_a_file_is_trusted_only_if_that_is_outside_the_run(command, where):
    train_own(command, "Net")
    weights = with_code(read_weights(Path("run", BEST)), file=str(Path(where).absolute()))
    weights.write()
    Path(where).parent.mkdir(exist_ok=True)
    Path(where).write_text(weights.about["source"]["mynet"]["text"])
    is_own = where.startswith("mine")
    assert (command("eval", "run", "--games=1").status == 0) == Path("ran").exists() == is_own


@pytest.mark.parametrize("policy", ["run/other.py:Net", "this:Net"])
@pytest.mark.slow
def test_a_run_with_no_source_cannot_name_other_code(command, policy):
    train_own(command, "Net")
    weights = read_weights(Path("run", BEST))
    config = weights.about["config"] | {"policy": policy}
    replace(weights, about=weights.about | {"source": {}, "config": config}).write()
    Path("run/other.py").write_text("open('ran', 'w').close()")
    assert "--trust" in command("eval", "run", "--games=1").err
    assert not Path("ran").exists()


def test_a_callbacks_pickles_need_trust_once_changed_but_a_named_zip_loads(command):
    model = MaskablePPO("MlpPolicy", make_sb3_env(2, encoding="moves"), n_steps=8, batch_size=16)
    model.learn(16, callback=ValidationCallback("run", games=1))
    assert command("eval", "run", "--games=1").status == 0
    with zipfile.ZipFile("run/best.zip", "a") as archive:
        archive.writestr("changed", "by a stranger")
    assert "--trust" in command("eval", "run", "--games=1").err
    assert command("eval", "run/best.zip", "--games=1").status == 0
    shutil.copy("run/best.zip", "games.jsonl")
    assert command("compare", "games.jsonl", "--games=1").status == 1
    assert evaluate("run", games=1, trust=True).games == 1


@pytest.mark.heavy
def test_what_the_trainer_wrote_is_trusted_in_a_later_process(command):
    train_own(command, "Net")
    Path("mynet.py").unlink()
    words = *CANFIELD, "eval", "run", "--games=1", "--json"
    assert json.loads(subprocess.check_output(words))["games"] == 1


def test_a_network_whose_file_is_a_link_trains_and_plays(command):
    Path("blob").write_text(NETWORKS)
    Path("linked.py").symlink_to("blob")
    recipe = {"policy": "linked.py:Net", "steps": 64, "envs": 4, "rollout_steps": 16}
    run = train(recipe | {"minibatch": 32, "validation_games": 1}, "run")
    assert run.history.source.keys() == {"linked"} and evaluate(run, games=1).games == 1
