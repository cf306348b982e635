import subprocess
import sys

import pytest

from canfield_agents import load_agent
from canfield_agents.network.checkpoints import ADDED_KEYS, read_weights
from canfield_agents.network.shipped import SHIPPED, SHIPPED_FOLDER
from canfield_agents.trained.history import read_history
from canfield_env import CanfieldError
from canfield_train import evaluate
from canfield_train.training.recipe import load_recipe

# The win rates of docs/results.md. On 1,000 deals, their standard error is 1.6 points at most.
PUBLISHED = {
    "standard-3": 0.807,
    "published-6": 0.540,
    "strict-4": 0.467,
    "standard-table-2": 0.485,
    "strict-table": 0.172,
}


@pytest.mark.parametrize(("row", "name"), SHIPPED.items())
def test_each_row_wins_as_published_with_the_weights_of_its_recipe(row, name):
    rules, view, stock = row
    weights = read_weights(SHIPPED_FOLDER / f"{name}.safetensors")
    history = read_history(SHIPPED_FOLDER / f"{name}.json")
    assert weights.config == ADDED_KEYS | history.config == load_recipe(name).to_json()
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
