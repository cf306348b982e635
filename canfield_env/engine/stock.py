"""Pressing the stock, and which cards that can bring up."""

import math

import numpy as np

from canfield_env.engine.state import (
    STOCK_SIZE,
    Deal,
    Position,
    card_in_slot,
    talon_cards,
    talon_place,
)
from canfield_env.jit.bits import below, count, has, lowest
from canfield_env.jit.compiler import inline
from canfield_env.rules import MAX_DRAW

CARDS_PER_PRESS = 3
LOOK_PRESSES = 13

# By the size of a draw, the set of its multiples.
_MULTIPLES = np.array(
    [sum(1 << n for n in range(0, STOCK_SIZE + 1, draw or 3)) for draw in range(MAX_DRAW + 1)]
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
def places_in_reach(size: int, waste: int, draw: int = 3) -> int:
    """The places that presses alone can put on top, if the waste may be turned back."""
    return places_in_this_pass(size, waste, draw) | places_in_this_pass(size, 0, draw)


@inline
def places_on_offer(position: Position, reach: bool, draw: int = 3) -> int:
    """The places that a move may take a card from: all in reach, or just the waste's top."""
    if not reach:
        return 1 << position.waste & ~1
    if position.passes_left == 1:
        return places_in_this_pass(count(position.talon), position.waste, draw)
    return places_in_reach(count(position.talon), position.waste, draw)


@inline
def cards_at(position: Position, deal: Deal, places: int) -> int:
    """The talon cards at `places`."""
    cards, slots = 0, position.talon
    places >>= 1
    while places and slots:
        cards |= (places & 1) << card_in_slot(deal, lowest(slots))
        slots &= slots - 1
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
    last = cards & -cards
    while cards:
        if deal.stock_slot[lowest(cards)] > deal.stock_slot[lowest(last)]:
            last = cards & -cards
        cards &= cards - 1
    return last
