"""Pressing the stock, and which cards that can bring up."""

import math

import numpy as np

from canfield_env.engine.state import (
    STOCK_SIZE,
    Deal,
    Position,
    card_in_stock,
    talon_cards,
    talon_place,
)
from canfield_env.jit.bits import WORD_BITS, below, count, has, lowest
from canfield_env.jit.compiler import inline
from canfield_env.rules import MAX_DRAW

# By the size of a draw, the set of its multiples.
_MULTIPLES = np.array(
    [0] + [sum(1 << n for n in range(0, STOCK_SIZE + 1, draw)) for draw in range(1, MAX_DRAW + 1)]
)


def look_presses(draw: int) -> int:
    """Once through a full stock, and the waste turned back."""
    return math.ceil(STOCK_SIZE / draw) + 1


@inline
def press(position: Position, draw: int) -> None:
    size = count(position.talon)
    if position.waste == size:
        position.waste = 0
        position.passes_left -= position.passes_left > 0
    else:
        position.waste = min(position.waste + draw, size)
        position.unturned = min(position.unturned, size - position.waste)


@inline
def multiples_of(draw: int) -> int:
    return int(_MULTIPLES[np.uint64(draw)])


@inline
def places_in_this_pass(size: int, waste: int, draw: int) -> int:
    """The places, from 1, of a talon of `size` cards that are on top now or later in this pass."""
    return (multiples_of(draw) << waste | 1 << size) & below(size + 1) & ~1


@inline
def places_in_reach(size: int, waste: int, draw: int) -> int:
    """The places that presses alone can put on top, if the waste may be turned back."""
    return places_in_this_pass(size, waste, draw) | places_in_this_pass(size, 0, draw)


@inline
def places_on_offer(position: Position, reach: bool, draw: int) -> int:
    """The places that a move may take a card from: all in reach, or just the waste's top."""
    if not reach:
        return 1 << position.waste & ~1
    return _places_to_come(position, count(position.talon), position.waste, draw)


@inline
def places_after_taking(position: Position, place: int, draw: int) -> int:
    """The places, as they are numbered now, in reach once the card at `place` has been played."""
    places = _places_to_come(position, count(position.talon) - 1, place - 1, draw)
    return places & below(place) | places >> place << (place + 1)


@inline
def _places_to_come(position: Position, size: int, waste: int, draw: int) -> int:
    if position.passes_left == 1:
        return places_in_this_pass(size, waste, draw)
    return places_in_reach(size, waste, draw)


@inline
def cards_at(position: Position, deal: Deal, places: int) -> int:
    """The talon cards at `places`."""
    cards, left = 0, position.talon
    places >>= 1
    while places and left:
        cards |= (places & 1) << card_in_stock(deal, lowest(left))
        left &= left - 1
        places >>= 1
    return cards


@inline
def wanted_at(position: Position, deal: Deal, places: int, wanted: int) -> int:
    """`cards_at(places) & wanted`, faster when few cards are wanted."""
    cards = 0
    wanted &= talon_cards(position, deal)
    while wanted:
        card = lowest(wanted)
        cards |= has(places, talon_place(position, deal, card)) << card
        wanted &= wanted - 1
    return cards


@inline
def last_in_talon(cards: int, deal: Deal) -> int:
    """The one of `cards` that lies latest, as a set. Playing it leaves the others in place."""
    last, left = 0, cards
    while left:
        last = max(last, int(deal.stock_index[lowest(left)]) * WORD_BITS + lowest(left))
        left &= left - 1
    return cards & 1 << (last & WORD_BITS - 1)
