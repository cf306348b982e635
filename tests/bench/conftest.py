import json
from typing import NamedTuple

import pytest

from canfield_train.cli import main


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


@pytest.fixture
def ship_verdicts(monkeypatch):
    """Put these in place of the shipped verdicts."""

    def ship(verdicts):
        monkeypatch.setattr("canfield_train.benchmark.tally.suite_verdicts", lambda _: verdicts)

    return ship
