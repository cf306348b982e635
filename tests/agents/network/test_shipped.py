import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import canfield_agents
from canfield_agents import load_agent
from canfield_agents.network.weights import (
    BEST,
    SHIPPED_NAMES,
    find_weights,
    read_shipped,
    shipped_name,
    shipped_path,
)
from canfield_agents.runs import read_history
from canfield_env import CanfieldError
from canfield_env.rules import load_rules
from canfield_train import evaluate
from canfield_train.training.recipe import load_recipe

FROM_THEIR_RECIPES = {"general", "rainfall", "ppo-recurrent"}

# How the first validation deals end: W282 is a win in 282 moves, and L23 a loss after 23.
PINNED = json.loads(Path(__file__).with_name("shipped_games.json").read_text())
# Another CPU rounds differently, which can change a move that is nearly tied with another.
MAX_SHARE_CHANGED = 0.1


def share_changed(records_of, agent, name):
    """The share of the pinned games of the weights `name` that `agent` plays differently."""
    rules, pinned = PINNED[name]["rules"], PINNED[name]["games"].split()
    records = records_of(agent, rules=rules, split="validation", games=len(pinned))
    played = [f"{'W' if each['won'] else 'L'}{len(each['moves'])}" for each in records]
    return np.mean(np.array(played) != pinned)


def with_noise(name, scale, folder):
    """A file of the shipped weights, in which each matrix entry has a relative error of `scale`."""
    weights = read_shipped(name)
    matrices = weights.tensors["network.matrices"]
    noise = np.random.default_rng(0).normal(1, scale, matrices.shape).astype(np.float32)
    tensors = weights.tensors | {"network.matrices": matrices * noise}
    path = folder / "noisy.safetensors"
    replace(weights, path=path, tensors=tensors).write()
    return path


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name == "ppo-recurrent" else [])
        for name in SHIPPED_NAMES
    ],
)
def test_shipped_weights_play_their_pinned_games(records_of, name):
    assert share_changed(records_of, name, name) <= MAX_SHARE_CHANGED


def test_the_pinned_games_allow_for_rounding(records_of, tmp_path):
    rounded = with_noise("strict", 1e-5, tmp_path)
    assert share_changed(records_of, rounded, "strict") <= MAX_SHARE_CHANGED / 2


def test_slightly_different_weights_fail_the_pinned_games(records_of, tmp_path):
    changed = with_noise("strict", 0.05, tmp_path)
    assert share_changed(records_of, changed, "strict") > 2 * MAX_SHARE_CHANGED


@pytest.mark.parametrize("name", SHIPPED_NAMES)
def test_each_name_has_its_history_and_a_recipe_for_its_game(name):
    weights, recipe = read_shipped(name), load_recipe(name)
    with shipped_path(f"{name}.json") as path:
        history = read_history(path)
    assert weights.about["config"] == history.config
    assert weights.about["steps"] == history.best.steps
    assert history.sessions[0]["processor"]
    game, learned = recipe.settings(), weights.settings()
    assert (game.rule_sets, game.view, game.stock) == (
        learned.rule_sets,
        learned.view,
        learned.stock,
    )
    if name in FROM_THEIR_RECIPES:
        keys = recipe.to_json()
        changed = {key for key in keys if keys[key] != history.config.get(key, keys[key])}
        assert changed <= {"threads", "final_games", "validate_every"}  # none changes a weight


# Win rates on thousands of test deals. On 300 deals, their standard error is 2.9 points at most.
@pytest.mark.heavy
@pytest.mark.parametrize(
    ("game", "name", "win_rate"),
    [
        ({"rules": "standard"}, "standard", 0.807),
        ({"rules": "published"}, "published", 0.540),
        ({"rules": "strict"}, "strict", 0.467),
        ({"rules": "rainfall"}, "rainfall", 0.544),
        ({"rules": "classic"}, "general", 0.453),
        ({"rules": "standard", "stock": "press"}, "standard", 0.80),
        ({"rules": "standard", "view": "table"}, "standard-table", 0.485),
        ({"rules": "strict", "view": "table"}, "strict-table", 0.172),
    ],
    ids=str,
)
def test_ppo_wins_as_published(game, name, win_rate):
    assert shipped_name(**game | {"rules": load_rules(game["rules"])}) == name
    result = evaluate("ppo", **game, games=300)
    assert (result.illegal_moves, result.errors) == (0, 0)
    assert result.win_rate == pytest.approx(win_rate, abs=0.06)


def test_there_are_no_weights_for_the_view_oracle():
    with pytest.raises(CanfieldError, match="no weights are shipped"):
        load_agent("ppo", view="oracle")


@pytest.mark.heavy
def test_ppo_plays_from_a_zip_and_without_torch(tmp_path):
    folder = Path(canfield_agents.__file__).parent
    archive = shutil.make_archive(tmp_path / "agents", "zip", folder.parent, folder.name)
    script = (
        f"import sys; sys.path.insert(0, {archive!r}); from canfield_train import evaluate;"
        "assert evaluate('ppo', games=20).wins > 5 and 'torch' not in sys.modules;"
        "assert '.zip' in sys.modules['canfield_agents'].__file__"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_shipped_name_means_the_shipped_weights_and_a_path_means_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    replace(read_shipped("strict"), path=Path("standard", BEST)).write()
    assert find_weights("standard").settings().rules.name == "standard"
    for folder in ("./standard", Path("standard")):
        assert find_weights(folder).settings().rules.name == "strict"


@pytest.mark.heavy
def test_ppo_recurrent_wins_by_its_memory():
    assert evaluate("ppo-recurrent", games=64).win_rate > 0.65
    agent = load_agent("ppo-recurrent")
    wiped = SimpleNamespace(view="table", stock="press")
    wiped.act = lambda turn: agent.act(replace(turn, steps=0 * turn.steps))  # as if newly dealt
    assert evaluate(wiped, games=8).wins == 0
