"""An SB3 model is scored as it was trained, or refused."""

import json
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from canfield_agents import CardNetwork, CardPolicy
from canfield_agents.trained.history import read_history
from canfield_env import CanfieldError, load_deals
from canfield_train import ValidationCallback, evaluate, make_sb3_env

SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0}
OWN_POLICY = """
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
class Mine(MaskableActorCriticPolicy): pass
"""


def cards_home_by_predict(model, env_id, deals, prepare=lambda observation: observation):
    env, homes = gym.make(env_id), []
    for deal in deals:
        (observation, info), ended = env.reset(options={"deal": deal}), False
        while not ended:
            masks = {"action_masks": info["action_mask"]} if isinstance(model, MaskablePPO) else {}
            action, _ = model.predict(prepare(observation), deterministic=True, **masks)
            observation, _, ended, _, info = env.step(action)
        homes.append(info["cards_home"])
    return homes


@pytest.mark.parametrize(
    ("algorithm", "options"), [(MaskablePPO, SMALL), (PPO, SMALL), (DQN, {"buffer_size": 99})]
)
def test_the_spaces_tell_the_encoding_and_empty_slots_play_as_in_training(
    algorithm, options, tmp_path
):
    model = algorithm("MlpPolicy", gym.make("CanfieldMoves-v0"), **options).learn(16)
    model.save(tmp_path / "model")
    deals = load_deals("validation", 6)
    for player in (model, tmp_path / "model.zip"):
        result = evaluate(player, deals=deals)
        assert (result.encoding, result.illegal_moves, result.errors) == ("moves", 0, 0)
        expected = cards_home_by_predict(model, "CanfieldMoves-v0", deals)
        assert result.per_game["cards_home"].tolist() == expected


@pytest.mark.parametrize("env_id", ["Canfield-v0", "CanfieldMoves-v0"])
def test_normalised_observations_are_given_to_a_live_model_and_refuse_a_zip(env_id, tmp_path):
    encoding = gym.spec(env_id).kwargs.get("encoding", "cards")
    env = VecNormalize(make_sb3_env(4, seed=0, encoding=encoding, dtype="float32"))
    model = MaskablePPO("MlpPolicy", env, **SMALL).learn(64)
    assert model.rollout_buffer.observations.min() < 0
    deals = load_deals("validation", 6)
    expected = cards_home_by_predict(model, env_id, deals, env.normalize_obs)
    assert evaluate(model, deals=deals).per_game["cards_home"].tolist() == expected
    model.save(tmp_path / "model")
    with pytest.raises(CanfieldError, match="VecNormalize"):
        evaluate(tmp_path / "model.zip", games=1)


def test_normalising_rewards_alone_is_fine_and_rescaling_observations_is_not(tmp_path):
    env = VecNormalize(make_sb3_env(2, seed=0), norm_obs=False)
    MaskablePPO("MlpPolicy", env, **SMALL).learn(32).save(tmp_path / "rewards")
    assert evaluate(tmp_path / "rewards.zip", games=2).errors == 0
    env = gym.wrappers.TransformObservation(gym.make("CanfieldMoves-v0"), lambda x: x / 2, None)
    PPO("MlpPolicy", env, **SMALL).learn(16).save(tmp_path / "halved")
    with pytest.raises(CanfieldError, match="observations that were changed"):
        evaluate(tmp_path / "halved.zip", games=2)


def test_the_same_weights_get_the_same_score_by_any_route(tmp_path):
    model = MaskablePPO(CardPolicy, make_sb3_env(view="table"), policy_kwargs={"layers": 6})
    model.policy.network.load_state_dict(CardNetwork.from_pretrained("standard-table").state_dict())
    model.save(tmp_path / "model")
    terms = {"split": "validation", "games": 20}
    shipped = evaluate("standard-table", **terms)
    for result in (evaluate(model, **terms), evaluate(tmp_path / "model", view="table", **terms)):
        assert np.array_equal(result.outcomes, shipped.outcomes)
    best_moves = evaluate(model, deterministic=True, **terms)
    assert not np.array_equal(best_moves.outcomes, shipped.outcomes)


def test_a_model_is_found_by_the_name_it_was_saved_under_with_its_own_policy(command):
    Path("own_policy.py").write_text(OWN_POLICY)
    model = MaskablePPO(__import__("own_policy").Mine, make_sb3_env())
    for name in ("mine", "mine.v2"):
        model.save(name)
    sys.path.remove(str(Path.cwd()))
    for name in ("mine", "mine.zip", "mine.v2"):
        sys.modules.pop("own_policy")
        assert json.loads(command("eval", name, "--games=2", "--json").out)["errors"] == 0
    sys.modules.pop("own_policy")


def test_card_policy_says_that_it_needs_maskable_ppo():
    with pytest.raises(CanfieldError, match="needs sb3-contrib's MaskablePPO"):
        PPO(CardPolicy, gym.make("Canfield-v0"))


def test_a_users_own_loop_leaves_a_run_that_compare_plots(command):
    for seed in (0, 1):
        env = make_sb3_env(4, seed=seed, encoding="moves", rules="strict")
        model = MaskablePPO("MlpPolicy", env, **SMALL | {"seed": seed})
        model.learn(192, callback=ValidationCallback(f"run-{seed}", every=64, games=30))
    history = read_history("run-0")
    assert [point.steps for point in history.curve][:3] == [64, 128, 192]
    ran = command("compare", "run-0", "run-1", "--split=validation", "--games=30", "--out=report")
    report = json.loads(Path("report/comparison.json").read_text())
    assert "learning-curves.png" in ran.out and len(report["across_seeds"]) == 1
    assert report["results"][0]["rules"] == "strict"
    assert report["results"][0]["win_rate"] == history.best.win_rate
    with pytest.raises(CanfieldError, match="already holds a run"):
        ValidationCallback("run-0")
