import pytest

from canfield_train.training import trainer


@pytest.fixture
def unscored(monkeypatch):
    """Give each validation 0 without playing, as one game takes longer than a tiny run."""
    monkeypatch.setattr(trainer, "validation_win_rate", lambda *_: 0.0)
