"""Training games that end once they are as good as won."""

import numpy as np
import pytest

from canfield_agents.network.module import CardNetwork
from canfield_agents.network.weights import find_weights
from canfield_env.envs.settings import Settings
from canfield_train.training.env import TrainingEnv
from canfield_train.training.methods import PLAYED_OUT
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe

SMALL = {"envs": 16, "rollout_steps": 32, "minibatch": 64, "keep": 0.1}
RECIPE = SMALL | {"layers": 6, "plan_features": True, "progress_reward": 0, "adjudicate_at": 0.8}


def rollout_of(**changes):
    """And which of its steps ended a game."""
    model = RecipePPO(load_recipe(RECIPE, changes))
    model.load_weights(find_weights("standard"))
    model.learn_one_rollout()
    rollout = model.rollout_buffer
    return model, np.vstack([rollout.episode_starts[1:], model._last_episode_starts]) > 0


@pytest.fixture(scope="module")
def without_a_critic():
    return rollout_of()


@pytest.mark.slow
def test_a_sure_game_ends_and_earns_its_value_unless_it_is_played_out(without_a_critic):
    model, ended = without_a_critic
    rollout = model.rollout_buffer
    sure = rollout.values >= 0.8
    adjudicated = ended & (rollout.rewards == rollout.values)
    deals = 1 + np.cumsum(ended, axis=0) - ended
    played_out = (deals + np.arange(16)) % PLAYED_OUT == 0
    assert adjudicated.sum() > 10 and (sure & played_out & ~ended).any()
    assert np.array_equal(adjudicated, sure & ~played_out)
    np.testing.assert_allclose(rollout.advantages[adjudicated], 0, atol=1e-6)
    assert rollout.action_masks[*np.indices(ended.shape), rollout.actions[..., 0].astype(int)].all()


@pytest.mark.slow
def test_a_critic_sees_the_games_that_take_their_place(without_a_critic):
    alone, _ = without_a_critic
    model, ended = rollout_of(critic_view="memory")  # the policy's own view and weights
    assert ended.sum() > 10
    # The critic is made after the policy, so it changes none of the rollout's random numbers.
    np.testing.assert_allclose(model.rollout_buffer.values, alone.rollout_buffer.values, atol=1e-5)


@pytest.mark.slow
def test_the_best_return_is_what_a_win_earns():
    games = TrainingEnv(Settings.choose(), 12, skip_forced=True, step_cost=0)
    games.seed(0)
    games.progress_reward = 0.5
    observations, network = games.reset(), CardNetwork.from_pretrained("standard")
    best, earned, wins = games.best_returns(), np.zeros(12), 0
    for _ in range(150):
        logits, _ = network(observations, games.action_masks())
        observations, rewards, ended, infos = games.step(logits.argmax(dim=1).numpy())
        earned += rewards
        for row in np.flatnonzero(ended):
            wins += (won := infos[row]["is_success"])
            assert (earned[row] == pytest.approx(best[row], abs=1e-4)) == won
            best[row], earned[row] = games.best_returns()[row], 0
    assert wins
