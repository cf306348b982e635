import json
import logging
import signal
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from canfield_env.cards import RANKS
from canfield_env.jit.threads import available_cpus
from canfield_train.cli import main
from compile_kernels import compile_kernels
from games import DATA

# A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Which test is the first to compile depends on the cache, and must not show in its stderr.
logging.getLogger("canfield_env.jit").setLevel(logging.ERROR)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return min(available_cpus(), 4)  # each imports torch, which takes memory


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Compile before the workers start. A run of single files compiles only what it uses."""
    if any(Path(argument).is_dir() for argument in config.args):
        for error in compile_kernels():
            warning = pytest.PytestWarning(f"compile_kernels.py stopped early: {error!r}")
            config.issue_config_time_warning(warning, stacklevel=2)


@pytest.fixture(scope="session", autouse=True)
def own_data_folder(tmp_path_factory):
    """Keep the tests, and the processes that they start, away from the user's trusted code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `canfield` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that what a lookup adds is undone

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def records_of(tmp_path):
    """The records of an evaluation."""
    from canfield_train import evaluate

    def play(agent, **options):
        out = tmp_path / "played.jsonl"
        evaluate(agent, out=out, **options)
        return [json.loads(line) for line in out.read_text().splitlines()]

    return play


@pytest.fixture(scope="module")
def ray_folder():
    """Ray keeps sockets here, whose paths must be shorter than pytest's own."""
    pytest.importorskip("ray", reason="needs the extra 'ray'")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def longest():
    """The shortest reference win that builds a column of all 52 cards."""
    lines = (DATA / "standard-wins.jsonl").read_text().splitlines()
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
