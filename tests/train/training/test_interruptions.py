"""Real processes are stopped in every way, and the run must end as if they never had been."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from canfield_agents.network.checkpoints import BEST, LAST, read_weights
from canfield_agents.trained.history import read_history
from canfield_train.training.run import train

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

CONFIG = """
steps = 20_480
device = "cpu"
threads = 2
envs = 64
rollout_steps = 4
minibatch = 64
layers = 1
validate_every = 2560
validation_games = 20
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


def is_training(folder, logs_before):
    """Whether a new log has more in it than its two opening events."""
    logs = set(folder.glob("tensorboard/*")) - logs_before
    return any(log.stat().st_size > 200 for log in logs)


def test_a_run_survives_signals_a_kill_and_a_full_disk(tmp_path):
    config, whole, folder = tmp_path / "tiny.toml", tmp_path / "whole", tmp_path / "broken"
    config.write_text(CONFIG)
    train(config, whole)

    for number, flags in ((signal.SIGINT, [config]), (signal.SIGTERM, ["--resume"])):
        before, logs = saved_steps(folder), set(folder.glob("tensorboard/*"))
        process = start(folder, *flags)
        wait_until(lambda logs=logs: is_training(folder, logs), process)
        process.send_signal(number)
        status, errors = ending(process)
        assert status == 128 + number
        assert "--resume" in errors
        assert before < saved_steps(folder) == read_history(folder).steps < 20_480

    # A limit on the size of a file fails a write midway, as a full disk does.
    before, size = saved_steps(folder), (folder / LAST).stat().st_size // 2
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
    status, errors = ending(start(folder, "--resume", preexec_fn=limit))
    assert (status, saved_steps(folder)) == (1, before)
    assert f"error: {folder / LAST}" in errors

    process = start(folder, config, "--resume", "--set=save_seconds=0")
    wait_until(lambda: saved_steps(folder) > before, process)
    wait_until(lambda: any(folder.glob(f".{LAST}*")), process)  # in the middle of a checkpoint
    process.kill()
    assert ending(process)[0] == -signal.SIGKILL

    history = train(None, folder, resume=True)
    assert not any(folder.glob("*.tmp"))
    for name in (BEST, LAST):
        ours, theirs = read_weights(folder / name), read_weights(whole / name)
        np.testing.assert_equal((ours.tensors, ours.state), (theirs.tensors, theirs.state))
    curves = [[(p.steps, p.win_rate) for p in h.curve] for h in (history, read_history(whole))]
    assert curves[0] == curves[1]


def test_a_run_killed_before_its_first_checkpoint_starts_again(tmp_path):
    config, folder = tmp_path / "tiny.toml", tmp_path / "run"
    config.write_text(CONFIG)
    process = start(folder, config)
    wait_until((folder / "config.toml").exists, process)
    process.kill()
    ending(process)
    assert train(None, folder, resume=True, overrides={"steps": 512}).steps == 512


@pytest.mark.parametrize(
    ("recipe", "method", "pauses"),
    [
        ("standard", {"adjudicate_at": 0.8, "progress_reward": 0, "envs": 16, "minibatch": 64}, 3),
        ("strict", {"control_variate": True, "keep": 0.1, "envs": 64}, 2),
    ],
)
def test_a_method_with_state_of_its_own_survives_pauses(tmp_path, recipe, method, pauses):
    changes = method | {"start_from": recipe, "validation_games": 5, "save_seconds": 0}
    changes |= {"rollout_steps": 32, "steps": pauses * 32 * method["envs"]}
    train(recipe, whole := tmp_path / "whole", overrides=changes)
    for _ in range(pauses):
        train(recipe, parts := tmp_path / "parts", overrides=changes, resume=True, pause=True)
    np.testing.assert_equal(read_weights(parts / LAST).tensors, read_weights(whole / LAST).tensors)
