"""Real processes for these tests. Only what a test has started is ever signalled."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from canfield_env.jit.compiler import COMPILING_NOTICE

ROOT = Path(__file__).parents[1]
CANFIELD = [sys.executable, "-m", "canfield_train"]
PATIENCE = 300  # seconds, for a cold compile cache on a busy machine

TINY_RUN = [
    f"--set={setting}"
    for setting in (
        "steps=1024",
        "device=cpu",
        "threads=1",
        "envs=16",
        "rollout_steps=16",
        "minibatch=64",
        "layers=1",
        "validate_every=512",
        "validation_games=10",
        "final_games=10",
    )
]

_OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


def run(*words, status=0, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def complaints(stderr):
    """Remove the notice of compiling, which depends on what other tests left in the cache."""
    return stderr.replace(f"{COMPILING_NOTICE}\n", "")


def wait_for(look, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def descendants(pid):
    """The ids and command lines of all the processes below `pid`."""
    parents = {int(each.name): _status(each.name)[1] for each in Path("/proc").glob("[0-9]*")}
    found, waiting = {}, [pid]
    while waiting:
        parent = waiting.pop()
        for child in (each for each in parents if parents[each] == parent):
            found[child] = _read(child, "cmdline")
            waiting.append(child)
    return found


def is_running(pid):
    return _status(pid)[0] != "Z"


def _status(pid):
    """A process's state and parent. One that has gone counts as a zombie."""
    state, parent, *_ = _read(pid, "stat").rpartition(") ")[2].split() or ("Z", 0)
    return state, int(parent)


def _read(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


@cache
def can_mount():
    trial = [*_OWN_MOUNTS, "mount", "-t", "tmpfs", "none", os.fspath(ROOT)]
    return (
        bool(shutil.which("unshare")) and not subprocess.run(trial, capture_output=True).returncode
    )


def with_mount(*arguments):
    """A prefix under which a command, and nothing else, sees this mount."""
    script = f'mount {shlex.join(map(str, arguments))} && exec "$@"'
    return [*_OWN_MOUNTS, "sh", "-c", script, "sh"]
