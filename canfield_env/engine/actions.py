"""Moves as numbers: 4 * card + destination, and one more for `draw`."""

from typing import NamedTuple

from canfield_env.engine.pack import CARDS
from canfield_env.jit.bits import has
from canfield_env.jit.compiler import inline

# Destinations 1 and 2 are the hosts, STRAIGHT and CROSSED.
HOME = 0
SPACE = 3
DESTINATIONS = 4
DRAW = CARDS * DESTINATIONS
ACTIONS = DRAW + 1
# At once: two guests for each of three columns, four cards home, and the rest into a space.
MOST_MOVES = 2 * 3 + 4 + CARDS - 3


class Moves(NamedTuple):
    """The set of cards that can go to each destination, indexed by destination."""

    home: int
    straight: int
    crossed: int
    space: int


@inline
def action_for(card: int, destination: int) -> int:
    return card * DESTINATIONS + destination


@inline
def card_of(action: int) -> int:
    return action >> 2


@inline
def destination_of(action: int) -> int:
    return action & 3


@inline
def movable(moves: Moves) -> int:
    """The cards that have a move."""
    return moves.home | moves.straight | moves.crossed | moves.space


@inline
def includes(moves: Moves, action: int) -> bool:
    """Whether `action`, which must be a card move, is among `moves`."""
    return has(moves[destination_of(action)], card_of(action))
