import json
import os
import subprocess
import sys

import pytest


@pytest.fixture
def records(tmp_path):
    return tmp_path / "games.jsonl"


@pytest.fixture
def saved(records):
    """Reads the records file as it is now."""
    return lambda: [json.loads(line) for line in records.read_text().splitlines()]


@pytest.fixture
def start(tmp_path):
    """Starts `canfield` as a real process, on a display or with none."""
    processes = []

    def start(*words, display=None):
        unset = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
        env = {name: value for name, value in os.environ.items() if name not in unset}
        env |= {"XDG_DATA_HOME": str(tmp_path)} | ({"DISPLAY": display} if display else {})
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "canfield_train", *map(str, words)]
        process = subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes)
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        with process:
            pass
