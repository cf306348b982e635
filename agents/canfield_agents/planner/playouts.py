"""Playing for cards home by Monte Carlo playouts, under rules with one pass through the stock.

Each legal move is followed by a greedy policy to the end of the game, on the same sampled deals.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.actions import ACTIONS, DRAW, action_for, movable
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.legal import can_draw, card_moves, fits_home
from canfield_env.engine.play import list_moves, play
from canfield_env.engine.state import (
    Deal,
    Position,
    RuleFlags,
    cards_on,
    reserve_top,
    rule_flags,
    talon_cards,
)
from canfield_env.game.game import Game, engine_state, play_action, unseen_cards
from canfield_env.jit.bits import count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

SAMPLES_PER_BUDGET = 5
STOP = -1  # in place of an action: no move is worth making


class _Scratch(Struct):
    sample: Deal
    position: Position
    actions: Annotated[Array, np.int64, ACTIONS]


def playout_line(game: Game, budget: int) -> list[int]:
    """Return the best actions up to the next card turned, or until no move is worth making.

    The line cannot go round in circles. The samples stay the same until a card is turned, and a
    move other than the greedy one is made only if it raises their score.
    """
    game, unseen, line = game.clone(), unseen_cards(game), []
    rules, scratch = rule_flags(game.rules), _Scratch.new()
    while unseen_cards(game) == unseen:
        action = best_action(*engine_state(game), rules, budget * SAMPLES_PER_BUDGET, scratch)
        if action == STOP:
            break
        play_action(game, action)
        line.append(action)
    return line


@kernel
def best_action(
    start: Position, deal: Deal, rules: RuleFlags, samples: int, scratch: _Scratch
) -> int:
    """Return the action whose playouts bring most cards home. The greedy one wins a tie."""
    best = greedy = greedy_action(start, deal, rules)
    legal = list_moves(start, deal, rules, scratch.actions)
    if legal == (greedy != STOP):  # there is no choice
        return greedy
    scratch.sample = deal
    most = _cards_home_after(greedy, start, rules, samples, scratch)
    for action in scratch.actions[:legal]:
        if action != greedy:
            home = _cards_home_after(action, start, rules, samples, scratch)
            if home > most:
                best, most = action, home
    return best


@kernel
def _cards_home_after(
    first_action: int, start: Position, rules: RuleFlags, samples: int, scratch: _Scratch
) -> int:
    """Play `first_action` and then greedily on each sampled deal, and sum the cards home."""
    position, deal, total = scratch.position, scratch.sample, 0
    for key in range(samples):
        shuffle_unseen(start, deal, key)
        scratch.position, action = start, first_action
        while action != STOP:
            play(position, deal, rules, action)
            action = greedy_action(position, deal, rules)
        total += count(position.home)
    return total


@inline
def greedy_action(position: Position, deal: Deal, rules: RuleFlags) -> int:
    """Return the playouts' action, which depends on no face-down card."""
    moves = card_moves(position, deal, rules, False)
    cards = (
        movable(moves) & reserve_top(position, deal)
        or moves.home  # before the next two, which could otherwise undo each other for ever
        or (moves.straight | moves.crossed) & position.bottoms
        or movable(moves) & cards_on(position, fits_home(position.home))
        or movable(moves) & talon_cards(position, deal)
    )
    if not cards:
        return DRAW if can_draw(position) else STOP
    card, destination = lowest(cards), 0
    while not has(moves[destination], card):
        destination += 1
    return action_for(card, destination)
