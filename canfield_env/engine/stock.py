"""Pressing the stock, and which cards that can bring up."""

import math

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

CARDS_PER_PRESS = 3
# Once through a full stock, and the waste turned back.
LOOK_PRESSES = math.ceil(STOCK_SIZE / CARDS_PER_PRESS) + 1

_EVERY_THIRD = sum(1 << place for place in range(0, STOCK_SIZE + 1, CARDS_PER_PRESS))


@inline
def press(position: Position) -> None:
    size = count(position.talon)
    position.waste = 0 if position.waste == size else min(position.waste + CARDS_PER_PRESS, size)
    position.unturned = min(position.unturned, size - position.waste)


@inline
def places_in_reach(size: int, waste: int) -> int:
    """The places, from 1, of a talon of `size` cards that presses alone can put on top."""
    return (_EVERY_THIRD << waste | _EVERY_THIRD | 1 << size) & below(size + 1) & ~1


@inline
def places_on_offer(position: Position, reach: bool) -> int:
    """The places that a move may take a card from: all in reach, or just the waste's top."""
    if reach:
        return places_in_reach(count(position.talon), position.waste)
    return 1 << position.waste & ~1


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
