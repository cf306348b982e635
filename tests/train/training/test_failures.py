"""Runs that cannot start or go on say why, and lose nothing."""

import errno
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.summary.writer.record_writer import RecordWriter

from canfield_agents import load_agent
from canfield_agents.network.weights import BEST, LAST, read_weights
from canfield_env import CanfieldError
from canfield_train.training.ppo import RecipePPO, device_of
from canfield_train.training.recipe import Recipe, load_recipe
from canfield_train.training.run import train
from canfield_train.training.soap import Soap
from canfield_train.training.sweep import uses_a_gpu
from processes import ROOT, TINY_RUN

pytestmark = pytest.mark.usefixtures("unscored")

# The command ends by playing games, and those of `casino` are the shortest.
ONE_ROLLOUT = [*TINY_RUN, "--set=steps=256", "--set=rules=casino", "--set=final_games=1"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    recipe = {"steps": 256, "envs": 16, "minibatch": 64, "layers": 1, "validation_games": 1}
    return train(recipe, tmp_path_factory.mktemp("trained")).folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.mark.slow
def test_a_run_with_too_little_memory_leaves_nothing(command, monkeypatch):
    def refuse(*_):
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(RecipePPO, "learn_one_rollout", refuse)
        ran = command("train", *ONE_ROLLOUT, "--out=run")
    assert ran.status == 1 and "too little memory" in ran.err
    assert not Path("run").exists()
    assert command("train", *ONE_ROLLOUT, "--set=envs=8", "--out=run").status == 0


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("games.actions", lambda array: np.full_like(array, 204)),
        ("games.actions", lambda array: np.full_like(array, 255)),
        ("games.stream", lambda array: array[:-1]),
        ("games.steps", lambda array: array + 10**6),
    ],
)
def test_impossible_games_with_a_valid_checksum_never_reach_a_kernel(run, name, spoil):
    checkpoint = read_weights(run / LAST)
    replace(checkpoint, state=checkpoint.state | {name: spoil(checkpoint.state[name])}).write()
    before = (run / LAST).read_bytes()
    with pytest.raises(CanfieldError, match=f"{LAST} does not fit this run"):
        train(None, run, resume=True, overrides={"steps": 2048})
    assert (run / LAST).read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda array: array * np.nan, "NaN"),
        (lambda array: array[1:] if array.ndim else array, "fit"),
        (lambda array: array[None], "fit"),
    ],
)
def test_weights_that_are_no_numbers_or_of_a_wrong_shape_are_refused(run, spoil, cause):
    for name in (BEST, LAST):
        weights = read_weights(run / name)
        replace(weights, tensors={k: spoil(each) for k, each in weights.tensors.items()}).write()
    with pytest.raises(CanfieldError, match=f"{BEST}.*{cause}"):
        load_agent(run)
    with pytest.raises(CanfieldError, match=f"{LAST}.*{cause}"):
        train(None, run, resume=True, overrides={"steps": 2048})


@pytest.mark.parametrize("name", ["run", "mlp-run"])
def test_the_games_of_format_1_go_on_where_they_were(name):
    folder = ROOT / "tests/release/0.1.0" / name
    checkpoint, model = read_weights(folder / LAST), RecipePPO(load_recipe(folder / "config.toml"))
    model.restore(checkpoint, 1)
    stored = checkpoint.state["games.tables"].tobytes()
    positions = model.games.episodes.field("position")
    assert model.state()["games.steps"].sum() > 0
    assert all(each.tobytes()[:-8] in stored for each in positions)  # it had no passes_left


def test_a_mode_that_cannot_be_copied_stops_nothing(run, monkeypatch):
    def as_on_a_network_share(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "chmod", as_on_a_network_share)
    train(None, run, resume=True, overrides={"steps": 512})
    assert read_weights(run / LAST).about["steps"] == 512


@pytest.mark.parametrize("steps", [512, 10**9], ids=["the last", "one on the way"])
def test_a_checkpoint_that_cannot_be_written_ends_the_run(run, command, monkeypatch, steps):
    usual = Path.replace

    def refuse(draft, target):
        if Path(target).name == LAST:
            raise PermissionError(errno.EACCES, "Access is denied", str(target))
        return usual(draft, target)

    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr("time.sleep", lambda _: None)
    flags = f"--out={run}", f"--set=steps={steps}", "--set=save_seconds=0"
    ran = command("train", "--resume", *flags)
    assert ran.status == 1 and f"{LAST}: Access is denied" in ran.err
    assert read_weights(run / LAST).about["steps"] == 256


@pytest.mark.filterwarnings("error")
def test_logs_that_cannot_be_written_end_the_run_without_a_traceback(run, command, monkeypatch):
    usual = RecordWriter.write

    def fill_up(writer, record):
        if b"value_loss" in record:
            raise OSError(errno.ENOSPC, "No space left on device")
        usual(writer, record)

    monkeypatch.setattr(RecordWriter, "write", fill_up)
    ran = command("train", "--resume", f"--out={run}", "--set=steps=512")
    assert ran.status == 1 and "tensorboard: No space left" in ran.err


def test_soap_needs_no_eigh_of_its_device():
    class AsOnMps(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            assert function is not torch.linalg.eigh
            found = super().__torch_function__(function, types, args, kwargs)
            return found.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else found

    weights = torch.zeros(2, 3, 3).as_subclass(AsOnMps).requires_grad_()
    optimizer = Soap([weights], lr=0.1)
    weights.grad = torch.ones(2, 3, 3).as_subclass(AsOnMps)
    optimizer.step()
    assert isinstance(optimizer.state[weights]["left"], AsOnMps) and weights.sum() < 0


@pytest.mark.parametrize(
    ("has_cuda", "policy", "device"), [(1, "cards", "cpu"), (1, "mlp", "cuda"), (0, "mlp", "cpu")]
)
def test_auto_takes_and_reserves_a_gpu_only_where_it_is_used(has_cuda, policy, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert device_of(Recipe(policy=policy)).type == device
    assert uses_a_gpu(Recipe(policy=policy), is_remote=False) == (device == "cuda")


def test_any_torch_device_is_accepted_and_named(command):
    assert "Training on cpu:0" in command("train", *ONE_ROLLOUT, "--set=device=cpu:0").err
    assert re.search("cannot use the device 'tpu9'", command("train", "--set=device=tpu9").err)
