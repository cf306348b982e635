"""The plan features: relaxed plans, and what the network is told of them."""

import random
from dataclasses import replace

import numpy as np
import pytest

from canfield_agents.network.graph import GRAPH
from canfield_agents.network.kernels import build_graphs, predict
from canfield_agents.network.plans import RelaxedPlans, face_down_cards, find_plans, is_plan
from canfield_agents.network.spec import NetworkSpec
from canfield_agents.network.weights import find_weights
from canfield_env import Game, Rules
from canfield_env.engine.actions import SPACE
from canfield_env.engine.state import rule_flags
from canfield_env.game.game import engine_state
from canfield_train import make_sb3_env
from games import LATER_MIXES, RULE_MIXES, deal_with, random_deal


def plan_of(game, name, aim="go_home"):
    """The names of the cards in the plan of the card `name`, or None if it has no plan."""
    position, deal = engine_state(game)
    plans = RelaxedPlans.new()
    find_plans(position, deal, rule_flags(game.rules), face_down_cards(position, deal), plans)
    cards = dict(zip(game.deal.split(), deal.cards.tolist(), strict=True))
    plan = int(plans[aim][cards[name]])
    return {each for each, card in cards.items() if plan >> card & 1} if is_plan(plan) else None


def random_play(steps, **options):
    """Observations and masks, and the engine's own positions."""
    env, rng = make_sb3_env(16, seed=3, **options), np.random.default_rng(0)
    observations = env.reset()
    for _ in range(steps):
        masks = env.action_masks().astype(bool)
        yield observations, masks, env.episodes.field("position")
        observations = env.step((masks * rng.random(masks.shape)).argmax(axis=1))[0]


def graphs_of(observations, masks, plan_features=True, inputs_version=2):
    graphs = np.zeros(len(observations), GRAPH)
    spec = NetworkSpec(32, 1, plan_features, inputs_version=inputs_version)
    build_graphs(observations, masks, graphs, spec.layout)
    return graphs


def test_a_plan_holds_the_cards_that_must_move_first():
    game = Game(deal_with("7C", "8C 9C 4H 2S", reserve="TC JC", stock="AD AH 3S"), "strict")
    assert plan_of(game, "7C") == set()
    assert plan_of(game, "TC") == {"8C", "9C", "TC"}
    assert plan_of(game, "JC") == {"8C", "9C", "TC", "JC"}
    assert plan_of(game, "3S", "be_built") == {"3S"}  # the first press shows it
    assert plan_of(game, "AH", "be_built") == {"3S", "AH"}  # which lies under it


@pytest.mark.parametrize("rules", RULE_MIXES[::5] + LATER_MIXES[::7], ids=str)
def test_a_plan_of_one_card_is_a_legal_move(rules):
    rng, homes = random.Random(0), 0
    game = Game(random_deal(str(rules)), rules)
    for _ in range(100):
        moves, layout = game.legal_moves(), game.layout()
        if not moves:
            break
        for card in (pile[-1] for pile in (*layout.columns, layout.reserve, layout.waste) if pile):
            goes_home = plan_of(game, card) == {card}
            assert goes_home == (f"{card}-home" in moves)
            homes += goes_home
        game.play(rng.choice(moves))
    assert homes or rules.auto_home or rules.passes


@pytest.mark.parametrize("rules", ["standard", "strict", "superior", "draw-one"])
def test_the_position_is_read_back_from_the_observation(rules):
    for observations, masks, positions in random_play(60, rules=rules):
        read = graphs_of(observations, masks)["planning"]["position"]
        for name in ("home", "tops", "bottoms", "reserve", "waste"):
            assert np.array_equal(read[name], positions[name])
        assert np.array_equal(np.sort(read["columns"]), np.sort(positions["columns"]))


@pytest.mark.parametrize(("view", "adds"), [("memory", True), ("table", False)])
def test_they_need_a_view_that_places_every_card(view, adds):
    for observations, masks, _ in random_play(10, view=view):
        bare, full = (graphs_of(observations, masks, on)["input_counts"] for on in (False, True))
        assert ((full > bare).any(axis=1) == adds).all()


@pytest.mark.parametrize("name", ["standard-table", "strict"])
def test_weights_that_are_given_them_play_as_before(name):
    before = find_weights(name)
    after = before.extended(plan_features=True)
    assert after.card_tensors()[0] == NetworkSpec(32, 6, plan_features=True, inputs_version=1)
    for batch in random_play(5, rules="strict"):
        found, expected = (predict(each.network(), *batch[:2]) for each in (after, before))
        assert all(map(np.array_equal, found, expected))


def test_learned_vectors_for_the_rules_stay_last_when_the_plan_features_are_added():
    weights = find_weights("standard-table").extended()
    vectors = weights.tensors["network.vectors"] + 1
    weights = replace(weights, tensors=weights.tensors | {"network.vectors": vectors})
    longer = weights.extended(plan_features=True).network().vectors
    assert np.array_equal(longer[longer.any(axis=1)], vectors) and longer[-1].all()


@pytest.mark.parametrize(
    ("draw", "first"), [(1, set()), (2, {"8C"}), (3, set())], ids=["one", "two", "three"]
)
def test_plans_follow_the_draw(draw, first):
    """7D is third in the stock, so under a draw of two it waits until 8C, the second, has left."""
    game = Game(deal_with("7C", "2S 2C 2H 2D", stock="5D 8C 7D 5H"), Rules(draw=draw))
    assert plan_of(game, "7D") == first | {"7D"}


@pytest.mark.parametrize(("passes", "plan"), [(0, {"7D"}), (1, {"7D", "8C"})])
def test_in_the_last_pass_a_card_in_the_waste_must_be_uncovered(passes, plan):
    game = Game(deal_with("7C", "2S 2C 2H 2D", stock="7D 8C"), Rules(draw=1, passes=passes))
    game.play("draw")
    game.play("draw")
    assert plan_of(game, "7D") == plan


@pytest.mark.parametrize(
    ("groups", "plan"), [("any", {"9H"}), ("top-or-whole", {"8C", "9H"}), ("whole", None)]
)
def test_plans_follow_the_groups(groups, plan):
    game = Game(deal_with("7C", "TS TC 2H 2D", stock="9H 8C"), Rules(draw=1, groups=groups))
    for move in ("draw", "9H-TS", "draw", "8C-9H"):
        game.play(move)
    assert plan_of(game, "9H", "be_built") == plan


def test_an_open_reserve_is_read_back_in_its_order():
    env = make_sb3_env(8, seed=0, rules="superior")
    read = graphs_of(env.reset(), env.action_masks().astype(bool))["planning"]["deal"]
    assert np.array_equal(read["cards"][:, :13], env.episodes.field("deal")["cards"][:, :13])


def test_the_first_cards_of_an_open_reserve_wait_for_those_above_them():
    game = Game(deal_with("7C", "2S 2C 2H 2D", reserve="7D 7H 8C 7S"), "superior")
    assert plan_of(game, "7H") == {"7D", "7H"}
    assert plan_of(game, "8C") == {"7D", "7H", "8C"}
    assert plan_of(game, "7S") == {"7S"}, "the fourth counts as face down"


def spaces_described(graphs):
    """How many cards with no host have the effects of their move into a space."""
    heard = [set(graph["effect_actions"][: graph["effect_count"]].tolist()) for graph in graphs]
    return sum(
        action % 4 == SPACE and not {action - 1, action - 2} & actions
        for actions in heard
        for action in actions
    )


def test_a_move_into_a_space_is_described_while_the_reserve_may_wait():
    described = sum(
        spaces_described(graphs_of(observations, masks)[positions["reserve"] > 0])
        for observations, masks, positions in random_play(60, rules="superior")
    )
    assert described > 10


@pytest.mark.parametrize("groups", ["any", "top-or-whole", "whole"])
def test_after_the_reserve_it_is_described_unless_any_run_may_move(groups):
    legal = described = 0
    game = {"rules": Rules(groups=groups, draw=1), "repeats": "allow"}  # no host is masked
    for observations, masks, positions in random_play(80, **game):
        late = positions["reserve"] == 0
        legal += masks[late, SPACE::4].sum()
        described += spaces_described(graphs_of(observations, masks)[late])
        version_1 = graphs_of(observations, masks, inputs_version=1)
        assert not spaces_described(version_1[late]), "stored weights never learned those"
    assert legal > 10 and (described > 0) == (groups != "any")


def test_under_limited_passes_the_unseen_stock_counts_as_face_down():
    for observations, masks, positions in random_play(20, rules="rainfall"):
        bare, full = (graphs_of(observations, masks, on) for on in (False, True))
        assert (full["input_counts"] > bare["input_counts"]).any(axis=1).all()
        assert (full["planning"]["plans"]["leave"] >= 0).all()
        face_down = [cards.bit_count() for cards in full["planning"]["plans"]["face_down"].tolist()]
        assert face_down == (positions["unturned"] + positions["reserve"] - 1).tolist()
