import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from canfield_env.cards import RANKS


@pytest.fixture(scope="session")
def longest():
    """The shortest reference win that builds a column of all 52 cards."""
    lines = (Path(__file__).parents[1] / "data" / "standard-wins.jsonl").read_text().splitlines()
    games = [game for game in map(json.loads, lines) if game["longest_column"] == 52]
    return min(games, key=lambda game: len(game["moves"]))


@pytest.fixture(scope="session")
def easy():
    """A record of a deal in which each card goes straight home, in the order of the pack."""
    base, *cards = [rank + suit for suit in "CDHS" for rank in RANKS]
    reserve, columns, stock = cards[:13], cards[13:17], cards[17:]
    presses = [stock[at : at + 3] for at in range(0, 34, 3)]
    dealt = [*reserve[::-1], base, *columns, *(card for each in presses for card in each[::-1])]
    moves = [f"{card}-home" for card in reserve + columns]
    for each in presses:
        moves += ["draw", *(f"{card}-home" for card in each)]
    return {"format": 1, "rules": "standard", "deal": " ".join(dealt), "moves": moves, "won": True}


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
