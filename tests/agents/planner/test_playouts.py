import pytest

from canfield_agents import load_agent
from canfield_agents.planner.playouts import STOP, greedy_action, playout_line
from canfield_env import Game, Rules
from canfield_env.deals import split_deals
from canfield_env.engine.state import rule_flags
from canfield_env.game.game import engine_state, play_action, unseen_cards
from canfield_train import evaluate
from games import LATER_MIXES, easy_deal

ONE_PASS = [
    "casino",
    Rules(passes=1),
    Rules(passes=1, draw=1, reserve_first=False, auto_fill=False),
    Rules(passes=1, draw=2, worry_back=False, auto_home=True, open_reserve=True),
]


@pytest.mark.parametrize("rules", [*ONE_PASS, *(each for each in LATER_MIXES if each.passes)])
def test_the_greedy_policy_is_legal_and_fair_and_meets_no_position_twice(rules):
    for deal in [*split_deals("validation", 8), easy_deal(0, swaps=10)]:
        game, met = Game(deal, rules), set()
        flags = rule_flags(game.rules)
        while (action := greedy_action(*engine_state(game), flags)) != STOP:
            assert action == greedy_action(*engine_state(game.sample_hidden(0)), flags)
            assert game.key() not in met
            met.add(game.key())
            play_action(game, action)
        assert "draw" not in game.legal_moves()


@pytest.mark.parametrize("rules", ONE_PASS)
def test_a_line_ends_at_the_first_card_turned_whatever_that_is(rules):
    for deal in split_deals("validation", 3):
        game = Game(deal, rules)
        while line := playout_line(game, 2):
            assert line == playout_line(game.sample_hidden(1), 2)
            unseen = unseen_cards(game)
            for action in line:
                assert unseen_cards(game) == unseen
                play_action(game, action)
        assert "draw" in game.moves


@pytest.mark.slow
def test_under_casino_the_planner_brings_more_cards_home_than_greedy():
    planner = load_agent("planner", rules="casino", budget=20)
    planned, greedy = (
        evaluate(agent, rules="casino", split="validation", games=300)
        for agent in (planner, "greedy")
    )
    assert planned.masked_actions == 0
    assert planned.mean_cards_home > greedy.mean_cards_home + 0.15
