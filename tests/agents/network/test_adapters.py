from functools import partial

import numpy as np
import pytest

from canfield_agents.network.adapters import as_reach
from canfield_agents.network.weights import read_shipped
from canfield_agents.players import PolicyPlayer, PressingPlayer, card_logits
from canfield_env import Global
from canfield_env.envs.encodings.card_features import GLOBALS_AT
from canfield_train import evaluate, make_sb3_env
from pressing import pressing_logits


@pytest.mark.parametrize(
    ("rules", "look"), [("standard", 12), ("draw-one", 34), ("superior", 11), ({"draw": 2}, 17)]
)
def test_after_a_look_a_position_is_shown_as_reach_shows_it(rules, look):
    reach, press = (make_sb3_env(16, seed=0, rules=rules, stock=s) for s in ("reach", "press"))
    expected, observations, network = reach.reset(), press.reset(), read_shipped("strict").network()
    masks, presses = press.action_masks() > 0, 0
    while as_reach(observations, masks).must_look.all():
        observations = press.step(pressing_logits(network, observations, masks).argmax(axis=1))[0]
        masks, presses = press.action_masks() > 0, presses + 1
    going_on = observations[:, GLOBALS_AT + Global.STALL] == presses  # else dealt again, as dead
    shown = as_reach(observations, masks)
    assert presses == look and going_on.sum() > 8
    shown.observations[:, GLOBALS_AT + Global.STALL] = 0
    assert np.array_equal(shown.observations[going_on], expected[going_on])
    assert np.array_equal(shown.masks[going_on, :-1], reach.action_masks()[going_on, :-1])


def test_keeping_logits_changes_no_move_and_saves_evaluations():
    network, evaluated = read_shipped("standard").network(), []

    def counted(observations, masks):
        evaluated.append(len(masks))
        return card_logits(network, observations, masks)

    class Both:
        view, stock, keeping, choices = "memory", "press", PressingPlayer(counted), 0

        def act(self, turn):
            actions = PolicyPlayer(partial(pressing_logits, network)).act(turn)
            assert np.array_equal(self.keeping.act(turn), actions)
            self.choices += (turn.masks.sum(axis=1) > 1).sum()
            return actions

    evaluate(both := Both(), split="train", games=4)
    assert 0 < sum(evaluated) < 0.9 * both.choices
