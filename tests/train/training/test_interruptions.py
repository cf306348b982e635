"""A run is stopped in every way, and must end as if it never had been."""

import signal
import subprocess
import sys
import time
import tomllib

import numpy as np
import pytest

from canfield_agents.network.weights import BEST, LAST, read_weights
from canfield_agents.runs import read_history
from canfield_train.training import trainer
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.run import train

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

CONFIG = """
steps = 5120
device = "cpu"
threads = 2
envs = 64
rollout_steps = 4
minibatch = 64
layers = 1
validate_every = 1280
validation_games = 5
final_games = 10
"""
PATIENCE = 200  # seconds, which only a hang would use up


def start(folder, *flags, **options):
    command = [sys.executable, "-m", "canfield_train", "train", "--out", folder, *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def ending(process):
    errors = process.communicate(timeout=PATIENCE)[1]
    assert "Traceback" not in errors
    return process.returncode, errors


def saved_steps(folder):
    return read_weights(folder / LAST).about["steps"] if (folder / LAST).exists() else 0


def wait_until(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.heavy
def test_a_run_survives_signals_a_kill_and_a_full_disk(tmp_path, command, monkeypatch):
    config, whole, folder = tmp_path / "tiny.toml", tmp_path / "whole", tmp_path / "broken"
    config.write_text(CONFIG)
    train(config, whole)

    for number, flags in ((signal.SIGINT, [config]), (signal.SIGTERM, ["--resume"])):
        before = saved_steps(folder)
        with monkeypatch.context() as patch:
            patch.setattr(
                RecipePPO, "dump_logs", lambda _, number=number: signal.raise_signal(number)
            )
            ran = command("train", "--out", folder, *flags)
        assert ran.status == 128 + number and "--resume" in ran.err
        assert saved_steps(folder) == read_history(folder).steps == before + 256

    # A limit on the size of a file fails a write midway, as a full disk does.
    before, size = saved_steps(folder), (folder / LAST).stat().st_size // 2
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
    status, errors = ending(start(folder, "--resume", preexec_fn=limit))
    assert (status, saved_steps(folder)) == (1, before)
    assert f"error: {folder / LAST}" in errors

    process = start(folder, config, "--resume", "--set=save_seconds=0")
    wait_until(lambda: saved_steps(folder) > before, process)
    wait_until(lambda: any(folder.glob(f".{LAST}*draft")), process)  # in the middle of a checkpoint
    process.kill()
    assert ending(process)[0] == -signal.SIGKILL

    history = train(None, folder, resume=True)
    assert not any(folder.glob(".*"))
    for name in (BEST, LAST):
        ours, theirs = read_weights(folder / name), read_weights(whole / name)
        np.testing.assert_equal((ours.tensors, ours.state), (theirs.tensors, theirs.state))
    curves = [[(p.steps, p.win_rate) for p in h.curve] for h in (history, read_history(whole))]
    assert curves[0] == curves[1]


def test_a_run_killed_before_its_first_checkpoint_starts_again(unscored, tmp_path, monkeypatch):
    def die(_):
        raise SystemExit  # which, like a kill, clears nothing away

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(RecipePPO, "learn_one_rollout", die)
        train(tomllib.loads(CONFIG), tmp_path)
    assert train(None, tmp_path, resume=True, overrides={"steps": 256}).steps == 256


@pytest.mark.slow
def test_adjudication_survives_stops(unscored, tmp_path):
    recipe = {"start_from": "standard", "layers": 6, "adjudicate_at": 0.8, "progress_reward": 0}
    recipe |= {"envs": 6, "rollout_steps": 32, "minibatch": 64, "steps": 576}
    recipe |= {"validate_every": 192}
    train(recipe, whole := tmp_path / "whole")
    for _ in range(3):
        train(recipe, parts := tmp_path / "parts", resume=True, on_validation=lambda *_: True)
    np.testing.assert_equal(read_weights(parts / LAST).tensors, read_weights(whole / LAST).tensors)


@pytest.mark.parametrize(("echo_seconds", "saved"), [(60, 256), (-1, 0)], ids=["echo", "later"])
def test_a_second_signal_stops_without_saving_unless_it_is_an_echo(
    tmp_path, monkeypatch, echo_seconds, saved
):
    def interrupt_twice(_):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(trainer, "_ECHO_SECONDS", echo_seconds)
    monkeypatch.setattr(RecipePPO, "dump_logs", interrupt_twice)
    with pytest.raises(KeyboardInterrupt):
        train(tomllib.loads(CONFIG), tmp_path)
    assert saved_steps(tmp_path) == saved
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
