"""The games that a recipe can name: lists of rules, the relatives, and a finite set of deals."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from canfield_agents.network.weights import BEST, LAST, read_weights
from canfield_env import CanfieldError, Rules, load_deals
from canfield_env.envs.settings import Settings
from canfield_train import evaluate
from canfield_train.training.env import TrainingEnv
from canfield_train.training.plan import training_deals
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe, parse_setting
from canfield_train.training.run import train
from processes import TINY_RUN

TINY = dict(parse_setting(flag.removeprefix("--set=")) for flag in TINY_RUN)
MLP = {"policy": "mlp", "encoding": "moves", "optimizer": "adam"}
PRETRAINED = {"start_from": "general", "layers": 6, "learning_rate": 1e-4}
MIX = ["draw-one", "strict", "draw-one", {"groups": "whole"}]


@pytest.mark.parametrize("network", [{}, MLP], ids=["cards", "mlp"])
def test_a_run_on_a_list_of_rules_resumes_exactly(unscored, network, tmp_path):
    recipe = TINY | network | {"rules": MIX, "steps": 512, "validate_every": 256}
    whole = train(recipe, tmp_path / "whole")
    train(recipe, tmp_path / "halves", on_validation=lambda *_: True)
    halves = train(None, tmp_path / "halves", resume=True)
    np.testing.assert_equal(*(read_weights(run.folder / LAST).tensors for run in (whole, halves)))


@pytest.mark.slow
def test_validation_gives_each_entry_of_a_list_of_rules_as_many_deals(tmp_path):
    run = train(TINY | PRETRAINED | {"rules": MIX, "validation_games": 18, "steps": 256}, tmp_path)
    deals = load_deals("validation", 20)
    wins = [evaluate(run, rules=rules, deals=deals[at::4]).wins for at, rules in enumerate(MIX)]
    assert run.history.best.win_rate == sum(wins) / 20 > 0


@pytest.mark.slow
def test_the_command_shows_each_set_of_rules_and_eval_needs_one(unscored, command):
    rules = "--set=rules=[strict, classic, strict]"
    ran = command("train", *TINY_RUN, rules, "--set=steps=256", "--out=run")
    rows = [line.split()[:2] for line in ran.out.splitlines()]
    assert all(row in rows for row in (["strict", "8"], ["classic", "4"], ["all", "12"])), ran
    refused = command("eval", "run", "--games=2")
    assert refused.status == 1 and "rules" in refused.err
    result = json.loads(command("eval", "run", "--games=2", "--rules=strict", "--json").out)
    assert result["rules"] == "strict"


def test_files_in_a_list_of_rules_are_found_beside_the_recipe(tmp_path):
    (tmp_path / "house.toml").write_text("draw = 2")
    (tmp_path / "mine.toml").write_text('rules = ["standard", "house.toml"]')
    assert load_recipe(tmp_path / "mine.toml").rules == (Rules(), Rules(draw=2))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("draw-one", ("reach", "mask", "progress", 16)),
        ("rainfall", ("press", "allow", "progress", 192)),
        ("casino", ("press", "allow", "cards", 192)),
        (["standard", "casino"], ("press", "allow", "progress", 192)),
    ],
)
def test_the_defaults_follow_the_rules(rules, expected):
    recipe = load_recipe("quick", {"rules": rules})
    assert (recipe.stock, recipe.repeats, recipe.reward, recipe.stall_limit) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "game"),
    [
        ("quick", {}),
        ("quick", {"view": "table"}),
        ("quick", {"rules": "draw-one", "stock": "press"}),
        ("standard", {"view": "table"}),
    ],
)
def test_no_default_stall_limit_ends_a_game_that_good_play_wins(name, game, records_of):
    stall_limit = load_recipe(name, game).stall_limit
    env = gym.make("Canfield-v0", stall_limit=stall_limit, **game)
    wins = [each for each in records_of("ppo", split="validation", games=12, **game) if each["won"]]
    for record in wins:
        env.reset(options={"deal": record["deal"]})
        *before, last = record["actions"]
        assert not any(env.step(action)[2] for action in before)
        assert env.step(last)[4]["is_success"]
    assert wins


def test_the_casino_pays_for_cards_home_whatever_the_shaping():
    games = TrainingEnv(Settings.choose("casino", reward="cards"), 8, True, step_cost=0.1)
    games.seed(0)
    games.progress_reward = 0
    games.reset()
    assert games.best_returns() == pytest.approx([51 / 52] * 8)
    infos = [info for _ in range(60) for info in games.step(games.action_masks().argmax(1))[3]]
    ended = [info for info in infos if "episode" in info]
    earned = [52 * info["episode"]["r"] + 1 for info in ended]
    assert earned == pytest.approx([info["cards_home"] for info in ended]) and max(earned) > 1


def test_a_finite_set_of_deals_is_all_that_is_played(tmp_path):
    (tmp_path / "few.txt").write_text("\n".join(few := load_deals("train", 3)))
    (tmp_path / "mine.toml").write_text('deals = "few.txt"')
    for recipe in (
        load_recipe(tmp_path / "mine.toml", TINY),
        load_recipe(TINY, {"deals": "Train:3"}),
    ):
        model = RecipePPO(recipe, training_deals(recipe))
        model.learn_one_rollout()
        assert {model.games.episodes.deal_of(row) for row in range(16)} == set(few)


def test_a_run_goes_on_only_with_the_same_deals(unscored, tmp_path):
    (file := tmp_path / "few.txt").write_text("\n".join(load_deals("train", 3)))
    recipe = TINY | MLP | {"deals": file, "steps": 512, "validate_every": 256}
    train(recipe, run := tmp_path / "run", on_validation=lambda *_: True)
    file.write_text("\n".join(load_deals("train", 4)))
    shutil.copytree(run, without_copy := tmp_path / "old", ignore=lambda *_: ["inputs"])
    with pytest.raises(CanfieldError, match=r"few\.txt have changed"):
        train(None, without_copy, resume=True)
    resumed, named = (
        train(None, run, resume=True),
        train(recipe | {"deals": "train:3"}, tmp_path / "b"),
    )
    np.testing.assert_equal(
        *(read_weights(each.folder / LAST).tensors for each in (resumed, named))
    )
    assert resumed.history.experiment == named.history.experiment


def test_weights_record_that_they_trained_on_benchmark_deals(unscored, tmp_path):
    train(TINY | MLP | {"deals": "test:5", "steps": 256}, tmp_path)
    stamp = Settings.choose(deals=load_deals("test", 5)).stamp()
    assert read_weights(tmp_path / BEST).about["game"]["pool"] == stamp["pool"]


@pytest.mark.parametrize(
    ("deals", "cause"),
    [
        ("train", "say how many"),
        ("train:0", "whole number"),
        ("trian", "Did you mean 'train'"),
        ("a.txt", "a.txt"),
    ],
)
def test_deals_that_cannot_be_found_leave_no_run(command, deals, cause):
    ran = command("train", f"--set=deals={deals}")
    assert ran.status == 1 and cause in ran.err and not any(Path().glob("runs/*"))
