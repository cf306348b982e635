"""The plan features: relaxed plans, and what the network is told of them."""

import random

import numpy as np
import pytest
import torch

from canfield_agents.network.graph import GRAPH
from canfield_agents.network.module import CardNetwork
from canfield_agents.network.plans.relaxation import RelaxedPlans, find_plans, is_plan
from canfield_agents.network.shipped import find_weights
from canfield_agents.network.wiring import build_graphs
from canfield_env import Game
from canfield_env.engine.knowledge import reserve_cards
from canfield_env.engine.state import reserve_top
from canfield_env.envs.episode import EpisodeState, options_for
from canfield_env.envs.settings import Settings
from canfield_env.game.game import engine_state
from canfield_train import make_sb3_env
from games import RULE_MIXES, deal_with, random_deal


def plans_of(game):
    """For each kind of plan and each card's name, the names of the plan's cards, or None."""
    position, deal = engine_state(game)
    episodes, plans = EpisodeState.array(1), RelaxedPlans.array(1)[0]
    episodes["options"] = options_for(Settings.choose(game.rules))
    face_down = reserve_cards(position, deal) & ~reserve_top(position, deal)
    find_plans(position, deal, episodes[0].options.rules, face_down, plans)
    cards = dict(zip(game.deal.split(), map(int, deal.cards), strict=True))

    def named(plan):
        return {name for name, card in cards.items() if plan >> card & 1} if is_plan(plan) else None

    return {
        kind: {name: named(int(plans[kind][card])) for name, card in cards.items()}
        for kind in ("go_home", "be_built")
    }


def random_play(steps, **options):
    """Observations and masks, and the engine's own positions."""
    env, rng = make_sb3_env(16, seed=3, **options), np.random.default_rng(0)
    observations = env.reset()
    for _ in range(steps):
        masks = env.action_masks().astype(bool)
        yield observations, masks, env.episodes.field("position")
        observations = env.step((masks * rng.random(masks.shape)).argmax(axis=1))[0]


def graphs_of(observations, masks, plan_row):
    graphs = np.zeros(len(observations), GRAPH)
    build_graphs(observations, masks, graphs, plan_row)
    return graphs


def test_a_plan_holds_the_cards_that_must_move_first():
    game = Game(deal_with("7C", "8C 9C 4H 2S", reserve="TC JC", stock="AD AH 3S"), "strict")
    plans = plans_of(game)
    assert plans["go_home"]["7C"] == set()
    assert plans["go_home"]["TC"] == {"8C", "9C", "TC"}
    assert plans["go_home"]["JC"] == {"8C", "9C", "TC", "JC"}
    assert plans["be_built"]["3S"] == {"3S"}  # the first press shows it
    assert plans["be_built"]["AH"] == {"3S", "AH"}  # which lies under it


@pytest.mark.parametrize("rules", RULE_MIXES[::5], ids=str)
def test_a_plan_of_one_card_is_a_legal_move(rules):
    rng, homes = random.Random(0), 0
    game = Game(random_deal(RULE_MIXES.index(rules)), rules)
    for _ in range(150):
        moves, layout = game.legal_moves(), game.layout()
        if not moves:
            break
        plans = plans_of(game)["go_home"]
        for card in (pile[-1] for pile in (*layout.columns, layout.reserve, layout.waste) if pile):
            assert (plans[card] == {card}) == (f"{card}-home" in moves)
            homes += plans[card] == {card}
        game.play(rng.choice(moves))
    assert homes or rules.auto_home


@pytest.mark.parametrize("rules", ["standard", "published", "strict"])
def test_the_position_is_read_back_from_the_observation(rules):
    for observations, masks, positions in random_play(60, rules=rules):
        read = graphs_of(observations, masks, 1000)["planning"]["position"]
        for name in ("home", "tops", "bottoms", "reserve", "waste"):
            assert np.array_equal(read[name], positions[name])
        assert np.array_equal(np.sort(read["columns"]), np.sort(positions["columns"]))


@pytest.mark.parametrize(("view", "adds"), [("memory", True), ("table", False)])
def test_they_need_a_view_that_places_every_card(view, adds):
    for observations, masks, _ in random_play(10, view=view):
        bare, full = (graphs_of(observations, masks, row)["input_counts"] for row in (0, 1000))
        assert ((full > bare).any(axis=1) == adds).all()


def test_weights_that_are_given_them_play_as_before():
    before, after = (
        CardNetwork.from_pretrained("standard-table"),
        CardNetwork(32, 6, plan_features=True),
    )
    arrays = find_weights("standard-table").with_plan_features().network()._asdict()
    after.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
    for observations, masks, _ in random_play(10):
        torch.testing.assert_close(after(observations, masks), before(observations, masks))
