"""Compiling ahead of time, so that no click has to wait for it."""

from canfield_env.deals.streams import split_deals
from canfield_env.engine.state import card_on
from canfield_env.engine.stock import look_presses
from canfield_env.game.game import Game, engine_state
from canfield_env.rules import Rules
from canfield_train.play.outlook import has_no_way_forward


def spare_game(rules: Rules) -> Game:
    """A game that no person plays."""
    return Game(split_deals("validation", 1).deal_at(0), rules)


def compile_moves() -> None:
    """Run each kernel that dealing, moving and showing a position need."""
    game = spare_game(Rules())
    for _ in range(look_presses(game.rules.draw)):
        game.play("draw")
    has_no_way_forward(game)
    card_on(engine_state(game)[0], 0)  # which a layout first calls at a column of two cards
