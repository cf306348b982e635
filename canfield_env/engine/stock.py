"""Drawing from the stock, and which talon cards draws can bring to the top of the waste.

A card is *in reach* if draws alone can bring it to the top. `draw` is the number of cards that one
draw turns over. A set of places is a bit set in which bit 1 is the talon's first card; see
`Position`. For a talon of 10 cards, with `draw` 3 and a waste of 4:

    place        1  2  3  4  5  6  7  8  9  10
    this pass             x        x        x
    next pass          x        x        x  x
"""

import math

import numpy as np

from canfield_env.engine import counts
from canfield_env.engine.state import (
    STOCK_SIZE,
    Deal,
    Position,
    talon_cards,
    talon_place,
)
from canfield_env.jit.bits import WORD_BITS, below, count, has, lowest
from canfield_env.jit.compiler import inline
from canfield_env.jit.simd import can_deposit, deposit
from canfield_env.rules import MAX_DRAW

# Indexed by the size of a draw.
_MULTIPLES = np.array(
    [0] + [sum(1 << n for n in range(0, STOCK_SIZE + 1, draw)) for draw in range(1, MAX_DRAW + 1)]
)


def draws_per_pass(draw: int) -> int:
    """Return how many draws go through a full stock, including the one that turns it back."""
    return math.ceil(STOCK_SIZE / draw) + 1


@inline
def draw_from_stock(position: Position, draw: int) -> None:
    """Turn `draw` cards onto the waste or, if the stock is empty, turn the waste back."""
    size = count(position.talon)
    if position.waste == size:
        position.waste = 0
        position.passes_left -= position.passes_left > 0
    else:
        position.waste = min(position.waste + draw, size)
        position.unturned = min(position.unturned, size - position.waste)


@inline
def multiples_of(draw: int) -> int:
    """Return the set of the multiples of `draw`, from 0 to the size of the stock."""
    return int(_MULTIPLES[np.uint64(draw)])


@inline
def places_in_this_pass(size: int, waste: int, draw: int) -> int:
    """Return the places of a talon of `size` cards that are on top now or later in this pass."""
    return (multiples_of(draw) << waste | 1 << size) & below(size + 1) & ~1


@inline
def places_in_reach(size: int, waste: int, draw: int) -> int:
    """Return the places that come up in this pass or in the next."""
    return places_in_this_pass(size, waste, draw) | places_in_this_pass(size, 0, draw)


@inline
def playable_places(position: Position, reach: bool, draw: int) -> int:
    """Return the places that a move may take a card from: all in `reach`, or the waste's top."""
    if not reach:
        return 1 << position.waste & ~1
    return _upcoming_places(position, count(position.talon), position.waste, draw)


@inline
def places_after_taking(position: Position, place: int, draw: int) -> int:
    """Return the places in reach once the card at `place` is played, as they are numbered now."""
    places = _upcoming_places(position, count(position.talon) - 1, place - 1, draw)
    return places & below(place) | places >> place << (place + 1)


@inline
def _upcoming_places(position: Position, size: int, waste: int, draw: int) -> int:
    """Return the places in reach, allowing for a last pass that cannot be turned back."""
    if position.passes_left == 1:
        return places_in_this_pass(size, waste, draw)
    return places_in_reach(size, waste, draw)


@inline
def cards_at(position: Position, deal: Deal, places: int, wanted: int) -> int:
    """Return those of the `wanted` cards that are in the talon at `places`."""
    if can_deposit():  # several times as fast as the loop
        indexes = deposit(places >> 1, position.talon)
        found: int = counts.among(counts.read(deal.stock_index[:]), indexes)
        return found & deal.stock_cards & wanted
    cards = 0
    wanted &= talon_cards(position, deal)
    while wanted:
        card = lowest(wanted)
        cards |= has(places, talon_place(position, deal, card)) << card
        wanted &= wanted - 1
    return cards


@inline
def last_in_talon(cards: int, deal: Deal) -> int:
    """Return the one of `cards` with the highest place, as a set.

    Playing that card first leaves the places of the others unchanged.
    """
    last, left = 0, cards
    while left:
        last = max(last, int(deal.stock_index[lowest(left)]) * WORD_BITS + lowest(left))
        left &= left - 1
    return cards & 1 << (last & WORD_BITS - 1)
