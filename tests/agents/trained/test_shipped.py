import subprocess
import sys

import pytest

from canfield_agents import load_agent
from canfield_agents.network.checkpoints import ADDED_KEYS
from canfield_agents.network.shipped import (
    SHIPPED,
    find_weights,
    read_shipped,
    shipped_path,
    without_number,
)
from canfield_agents.trained.history import read_history
from canfield_env import CanfieldError
from canfield_train import evaluate

# The win rates of docs/results.md. On 1,000 deals, their standard error is 1.6 points at most.
PUBLISHED = {
    "standard": 0.807,
    "published": 0.540,
    "strict": 0.467,
    "standard-table": 0.485,
    "strict-table": 0.172,
}


@pytest.mark.parametrize(("row", "name"), SHIPPED.items())
def test_each_row_wins_as_published(row, name):
    rules, view, stock = row
    weights = read_shipped(name)
    with shipped_path(f"{name}.json") as path:
        history = read_history(path)
    assert weights.config == ADDED_KEYS | history.config
    assert weights.about["steps"] == history.best.steps
    assert history.steps >= history.config["steps"]
    assert history.sessions[0]["processor"]

    result = evaluate("ppo", rules=rules, view=view, games=1000)
    assert (result.stock, result.illegal_moves, result.errors) == (stock, 0, 0)
    assert result.win_rate == pytest.approx(PUBLISHED[name], abs=0.04)


@pytest.mark.parametrize(
    "terms", [{"rules": "published-whole"}, {"view": "oracle"}, {"stock": "press"}]
)
def test_missing_weights_are_an_error(terms):
    with pytest.raises(CanfieldError, match="no weights are shipped"):
        load_agent("ppo", **terms)


def test_ppo_plays_without_torch():
    script = (
        "import sys; from canfield_train import evaluate;"
        "assert evaluate('ppo', games=20).wins > 5 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["standard-3", "published-2", "strict-4", "standard-table-2"])
def test_a_numbered_name_is_an_error_that_gives_the_new_one(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CanfieldError, match=f"is now '{name[:-2]}'"):
        find_weights(name)
    (tmp_path / name).mkdir()
    assert without_number(name) == name, "a run's folder keeps its name"
