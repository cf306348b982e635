"""Taking the luck of turned reserve cards out of the rewards."""

import numpy as np
import pytest

from canfield_agents.network.shipped import find_weights
from canfield_env.envs.encodings.card_features import GLOBALS_AT, CardRow
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_train.training.control_variate import explained, top_less_mean
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe
from canfield_train.training.shaped_env import ShapedVecEnv

CHANGES = {"envs": 128, "keep": 0.1, "validation_games": 5, "control_variate": True}


def rollout_of(**changes):
    model = RecipePPO(load_recipe("strict", CHANGES | changes))
    model.load_weights(find_weights("strict"))
    model.learn_one_rollout()
    return model.rollout_buffer


def test_the_same_games_get_advantages_of_less_variance():
    plain, corrected = rollout_of(control_variate=False), rollout_of()
    assert np.array_equal(plain.actions, corrected.actions)
    assert corrected.advantages.var() < 0.85 * plain.advantages.var()
    changed = plain.rewards != corrected.rewards
    assert 0.1 < changed.mean() < 0.5
    # A last step that kept its reward still looks ahead to the same value.
    same = ~changed[-1]
    assert np.array_equal(plain.advantages[-1, same], corrected.advantages[-1, same])


def test_an_adjudicated_step_has_no_luck():
    plain, corrected = (rollout_of(adjudicate_at=0.6, control_variate=on) for on in (False, True))
    adjudicated = (plain.rewards == plain.values) & (plain.values >= 0.6)
    assert adjudicated.sum() > 50 and (plain.rewards != corrected.rewards).any()
    assert np.array_equal(corrected.rewards[adjudicated], plain.rewards[adjudicated])


def test_a_critic_learns_from_the_corrected_rewards():
    plain, corrected = (
        rollout_of(critic_view="memory", control_variate=on) for on in (False, True)
    )
    assert corrected.advantages.var() < 0.85 * plain.advantages.var()


@pytest.mark.parametrize("face_down", [2, 5, 12])
def test_the_regressors_average_zero_over_the_cards_that_could_be_turned(face_down):
    vectors = np.random.default_rng(0).normal(size=(13, 4))
    orders = [[*np.roll(range(face_down), by), *range(face_down, 13)] for by in range(face_down)]
    regressors = top_less_mean(vectors[orders], np.full(face_down, face_down))
    np.testing.assert_allclose(regressors.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(regressors[0], vectors[face_down - 1] - vectors[:face_down].mean(0))


def test_the_last_face_down_card_is_the_one_that_is_turned():
    games, rng = ShapedVecEnv(Settings.choose("strict"), 64, False, 0), np.random.default_rng(0)
    games.seed(0)
    games.reset()
    turns = 0
    for _ in range(10):
        cards, counts = games.face_down_cards()
        masks = games.action_masks()
        observations, _, ended, _ = games.step((masks * (1 + rng.random(masks.shape))).argmax(1))
        rows = observations[:, :GLOBALS_AT].reshape(64, 52, -1)
        tops = (rows[..., CardRow.RESERVE] & rows[..., CardRow.TOP]).argmax(axis=1)
        expected = cards[np.arange(64), counts - games.turned]
        assert np.array_equal(tops[~ended], expected[~ended])
        turns += games.turned.sum()
    assert turns > 20


def test_a_fit_needs_many_more_turned_cards_than_coefficients():
    regressors = np.random.default_rng(0).normal(size=(1, 32, 4))
    errors = regressors @ [1, 2, 0, -1]
    np.testing.assert_allclose(explained(errors, regressors), errors)
    regressors[0, 0] = 0
    assert not explained(errors, regressors).any()


@pytest.mark.parametrize("change", [{"view": "oracle"}, {"policy": "mlp"}])
def test_a_run_that_cannot_use_it_is_refused(change):
    with pytest.raises(CanfieldError, match="control_variate"):
        load_recipe("standard", CHANGES | change)
