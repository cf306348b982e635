import pytest

from canfield_agents.runs import Score
from canfield_train.training import trainer


@pytest.fixture
def score_as(monkeypatch):
    def patch(win_rate):
        monkeypatch.setattr(trainer, "validate", lambda *_: [])
        monkeypatch.setattr(trainer, "log_scores", lambda *_: (Score(win_rate(), 0.0), {}))

    return patch


@pytest.fixture
def unscored(score_as):
    """Give each validation 0 without playing, as one game takes longer than a tiny run."""
    score_as(lambda: 0.0)
