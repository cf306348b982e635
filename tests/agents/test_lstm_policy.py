import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from canfield_agents import MaskedLstmPolicy
from canfield_env import CanfieldError
from canfield_env.wrappers import MaskInObservation
from canfield_train import evaluate, make_sb3_env


def envs(**keys):
    """A masked action raises, and games end within a rollout, so that sequences are padded."""
    options = {"view": "table", "illegal": "raise", "stall_limit": 5}
    return make_vec_env(
        "Canfield-v0",
        4,
        0,
        wrapper_class=MaskInObservation,
        env_kwargs=options,
        wrapper_kwargs=keys,
    )


def model_of(env, **options):
    options |= {"lstm_hidden_size": 8, "net_arch": []}
    return RecurrentPPO(
        MaskedLstmPolicy, env, n_steps=16, batch_size=64, n_epochs=1, policy_kwargs=options, seed=0
    )


def actions_of(player, env):
    env.seed(1)
    torch.manual_seed(0)
    observations, state, ended, taken = env.reset(), None, None, []
    for step in range(30):
        actions, state = player.predict(observations, state, ended, deterministic=step % 2 == 0)
        observations, _, ended, _ = env.step(actions)
        taken.append(actions)
    return np.array(taken)


@pytest.mark.parametrize("keys", [{}, {"mask_key": "mask", "mask_dtype": "bool"}])
def test_it_learns_and_plays_under_the_mask_and_after_loading(keys, tmp_path):
    options = {"mask_key": keys["mask_key"]} if keys else {}
    model = model_of(envs(**keys), **options).learn(128)
    logged = model.logger.name_to_value
    assert logged["train/approx_kl"] < 1e-8, (
        "the update sees the probabilities that the rollout had"
    )
    assert 0 < -logged["train/entropy_loss"] < np.log(5)

    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pt")
    loaded = RecurrentPPO.load(tmp_path / "model.zip", envs(**keys))
    expected = actions_of(model, envs(**keys))
    assert len(np.unique(expected)) > 5
    for player in (loaded, MaskedLstmPolicy.load(tmp_path / "policy.pt")):
        assert np.array_equal(actions_of(player, envs(**keys)), expected)
    loaded.learn(64)


@pytest.mark.slow
def test_it_trains_on_the_compiled_env_and_is_scored(tmp_path):
    """The step limit makes SB3 ask for the value of each terminal observation."""
    env = MaskInObservation(make_sb3_env(4, view="table", illegal="raise", max_episode_steps=5))
    model = model_of(env).learn(128)
    assert model.logger.name_to_value["train/approx_kl"] < 1e-8
    assert {episode["l"] for episode in model.ep_info_buffer} == {5}
    model.save(tmp_path / "model.zip")
    for wrapper in ("env_wrapper", "vec_env_wrapper"):
        result = evaluate(tmp_path / "model.zip", games=2, **{wrapper: MaskInObservation})
        assert (result.games, result.view, result.masked_actions) == (2, "table", 0)


def test_it_predicts_for_one_environment():
    observation, info = MaskInObservation(gym.make("Canfield-v0", view="table")).reset(seed=0)
    assert info["action_mask"][model_of(envs()).predict(observation)[0]]


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda: gym.make("Canfield-v0"), "MaskInObservation"),
        (lambda: envs(mask_key="mask"), "mask_key"),
        (lambda: VecFrameStack(envs(), 2), "frame stack"),
        (lambda: VecNormalize(envs()), "norm_obs_keys"),
    ],
)
def test_a_mask_that_is_missing_or_changed_is_refused(make, cure):
    with pytest.raises(CanfieldError, match=cure):
        model_of(make()).learn(64)
