import random
from copy import copy

import pytest

from canfield_env import CanfieldError, Game, Rules
from canfield_env.cards import RANKS
from canfield_env.game.game import replay
from canfield_env.game.notation import move_names
from canfield_env.game.rules_text import explain_illegal_move
from games import STANDARD_WINS, deal_with
from model import Model

DEAL = deal_with(base="7C", columns="9H 8S 9D 7H", reserve="8C 6S 2H", stock="2C 3C 4C")
HAND_FILLED = Rules(auto_fill=False)
LIMITS = [
    ("groups", "whole"),
    ("groups", "top-or-whole"),
    ("spaces", "waste"),
    ("worry_back", False),
    ("build_on_base", False),
]


@pytest.mark.parametrize(
    ("rules", "before", "move", "rule"),
    [
        ("standard", "", "9H-home", "builds up in suit from the base rank, and 7H is next"),
        ("standard", "8C-home", "6S-home", "and 7S is next"),
        ("standard", "8S-9H", "9H-home", "one card at a time, and 9H is covered"),
        ("standard", "", "7C-home", "7C is home already"),
        ("standard", "8C-home", "7C-8H", "only the top card of a foundation"),
        ("standard", "draw", "3C-home", "only the top card of the waste"),
        ("standard", "", "6S-7H", "6S is not face up"),
        ("standard", "8S-9H", "8C-9H", "9H is not the top card of a column"),
        ("standard", "", "8C-space", "no column is empty"),
        (HAND_FILLED, "8S-9H", "7H-space", "while the reserve lasts"),
        ("strict", "8S-9H", "8S-9D", "only a whole column moves"),
        ("strict", "8C-home", "8C-9H", "no card comes back"),
        ("published", "8C-home", "6S-7H", "nothing is built on a card of the base rank"),
        ("casino", "draw " * 34, "draw", "the last pass through the stock is over"),
        ("superior", "", "6S-7H", "only the top card of the reserve plays"),
        ("superior", "8S-9H", "7H-space", "a whole column does not move into a space"),
    ],
)
def test_a_refusal_names_its_rule(rules, before, move, rule):
    game = replay(DEAL, rules, before.split())
    with pytest.raises(CanfieldError, match=f"{move} is not a legal move now: .*{rule}"):
        game.play(move)


def test_refusals_late_in_a_game(easy, longest):
    game = replay(easy["deal"], "standard", easy["moves"][:14])
    with pytest.raises(CanfieldError, match="a whole column does not move into a space"):
        game.play("3D-space")
    game = replay(easy["deal"], "standard", easy["moves"])
    with pytest.raises(CanfieldError, match="the game is won"):
        game.play("draw")
    game, moves = Game(longest["deal"]), iter(longest["moves"])
    while len(column := max(game.layout().columns, key=len)) < 52:
        game.play(next(moves))
    with pytest.raises(CanfieldError, match="stock and the waste are both empty"):
        game.play("draw")
    within = next(move for move in all_moves(game) if move.endswith(column[-1]))
    with pytest.raises(CanfieldError, match="within its own column"):
        game.play(within)


def all_moves(game):
    return move_names(RANKS.index(game.layout().base_rank))


@pytest.mark.slow
def test_a_rule_field_is_named_where_it_alone_forbids_a_move():
    named, limited_rules = set(), {each: Rules(**dict([each])) for each in LIMITS}
    for record in random.Random(0).sample(STANDARD_WINS, 3):
        game, model = Game(record["deal"]), Model(record["deal"], Rules())
        for made in record["moves"]:
            legal, layout, limited = model.legal_moves(), game.layout(), copy(model)
            for (field, limit), rules in limited_rules.items():
                limited.rules = rules
                for move in legal - limited.legal_moves():
                    assert f"({field} = " in explain_illegal_move(move, layout, rules)
                    named.add((field, limit))
            game.play(made)
            model = model.after(made)
    assert named == set(LIMITS)


def test_a_refusal_does_not_tell_where_a_hidden_card_lies():
    def refusals(game):
        for move in set(all_moves(game)) - set(game.legal_moves()):
            with pytest.raises(CanfieldError) as refusal:
                game.play(move)
            yield str(refusal.value)

    game = replay(DEAL, "standard", ["draw", "draw"])
    assert set(refusals(game)) == set(refusals(game.sample_hidden(1)))
