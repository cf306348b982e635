"""The action space: 208 card moves, numbered 4 * card + destination, and `DRAW`.

With a base rank of 7:

                 HOME           STRAIGHT      CROSSED       SPACE
    card  0      0 7C-home      1 7C-8D       2 7C-8H       3 7C-space
    card  1      4 7D-home      5 7D-8C       6 7D-8S       7 7D-space
    ...
    card 51    204 6S-home    205 6S-7H     206 6S-7D     207 6S-space
               208 draw

An action names a card, and never a pile, so it means the same move wherever the card lies.
"""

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
# The most that are legal at once: two guests for each of three columns, four cards home, and every
# card but the three bottom ones into a space.
MAX_CARD_MOVES = 2 * 3 + 4 + CARDS - 3


class Moves(NamedTuple):
    """Card moves, as the set of cards that can go to each destination. Index it by destination."""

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
    """Return the set of cards that have any move."""
    return moves.home | moves.straight | moves.crossed | moves.space


@inline
def includes(moves: Moves, action: int) -> bool:
    """Return whether `action`, which must not be `DRAW`, is one of `moves`."""
    return has(moves[destination_of(action)], card_of(action))
