import hashlib

import gymnasium as gym
import numpy as np
import pytest
import torch

from canfield_agents import CardFeatures, CardNetwork, card_features
from canfield_agents.network import features
from canfield_agents.network.graph import GRAPH
from canfield_agents.network.kernels import build_graphs
from canfield_env import CanfieldError
from canfield_env.rules import PRESETS

NAMES = np.array(CardFeatures.NAMES)


def positions(steps=25, **options):
    envs, rng = gym.make_vec("Canfield-v0", 16, **options), np.random.default_rng(0)
    observations, infos = envs.reset(seed=0)
    for _ in range(steps):
        masks = infos["action_mask"]
        observations, *_, infos = envs.step((masks * (1 + rng.random(masks.shape))).argmax(axis=1))
    return envs, observations, infos["action_mask"]


@pytest.mark.parametrize("view", ["table", "memory", "oracle"])
@pytest.mark.parametrize("rules", PRESETS)
def test_they_are_all_that_the_card_network_is_told(rules, view):
    _, observations, masks = positions(rules=rules, view=view)
    spec, graphs = CardNetwork(plan_features=True).spec, np.zeros(16, GRAPH)
    build_graphs(observations, masks > 0, graphs, spec.layout)
    # The network's own row for each index.
    rows = np.array([-1, *range(features.EMBEDDINGS), *spec.rule_rows, *spec.plan_rows])
    found = card_features(observations, masks)
    assert [(*each.shape, each.dtype) for each in found] == [
        (16, 52, 48, torch.int64),
        (16, 40, torch.int64),
        (16, 209, 24, torch.float32),
    ]
    for graph, cards, game, moves in zip(graphs, *(each.numpy() for each in found), strict=True):
        for node, indices in enumerate([*cards, game]):
            own = indices[(indices > 0) & (NAMES[indices] != "flag=crossed")]
            assert [*rows[own]] == [*graph["inputs"][node, : graph["input_counts"][node]]]
        actions = graph["effect_actions"][: graph["effect_count"]]
        assert np.array_equal(moves.sum(axis=1), np.bincount(actions, minlength=209))


@pytest.mark.parametrize(
    "options", [{}, {"view": "table"}, {"rules": "rainfall"}, {"stock": "press"}], ids=str
)
def test_the_order_of_the_unseen_cards_changes_nothing(options):
    envs, observations, masks = positions(6, **options)
    truth = envs.observe("oracle")
    twins, infos = envs.set_state(envs.get_state(), resample=1)
    ours, theirs = card_features(observations, masks), card_features(twins, infos["action_mask"])
    assert all(map(torch.equal, ours, theirs))
    cheats = card_features(truth, masks), card_features(envs.observe("oracle"), masks)
    assert not torch.equal(cheats[0].cards, cheats[1].cards)


def test_the_names_say_what_the_position_holds():
    _, observations, masks = positions(0, rules="strict")
    with_plans, without = (card_features(observations, masks, plans) for plans in (True, False))
    game = set(NAMES[without.game[0]])
    assert {"reserve=13", "rules groups=whole", "rules auto_home=true", "spaces=0"} <= game
    reserve_top = [
        card for card in NAMES[without.cards[0]] if {"flag=reserve", "flag=top"} <= {*card}
    ]
    assert len(reserve_top) == 1
    assert not without.moves.any() and not with_plans.moves[masks == 0].any()
    assert with_plans.moves.any() and "plan" in " ".join(NAMES[with_plans.game[0]])
    assert "plan" not in " ".join(game)


def test_released_indices_and_values_never_change():
    _, observations, masks = positions(rules=list(PRESETS))
    names = "\n".join(CardFeatures.NAMES[:596] + CardFeatures.MOVE_NAMES)
    assert len(set(NAMES)) == len(NAMES)
    arrays = b"".join(each.numpy().tobytes() for each in card_features(observations, masks))
    assert hashlib.sha256(names.encode() + arrays).hexdigest()[:16] == "88808c7961bd572c"


def test_it_takes_an_empty_batch_and_refuses_normalised_observations():
    _, observations, masks = positions(0)
    assert card_features(observations[:0], masks[:0]).moves.shape == (0, 209, 24)
    with pytest.raises(CanfieldError, match="not normalised"):
        card_features(observations / 2, masks)
