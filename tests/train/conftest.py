import pytest


@pytest.fixture
def ship_verdicts(monkeypatch):
    """Put these in place of the shipped verdicts."""

    def ship(verdicts):
        monkeypatch.setattr("canfield_train.benchmark.verdicts.suite_verdicts", lambda _: verdicts)

    return ship
