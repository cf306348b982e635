"""What a player knows under each view, and resampling the cards that they have not seen."""

from canfield_env.engine.pack import ALL_CARDS, CARDS, random_below
from canfield_env.engine.state import (
    STOCK_AT,
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    index_stock,
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import cards_at
from canfield_env.jit.bits import below, count, lowest
from canfield_env.jit.compiler import inline, kernel

# The views.
TABLE = 0  # only what is face up now
MEMORY = 1  # also every card that has been face up
ORACLE = 2  # every card


@inline
def _unseen_indexes(position: Position, deal: Deal) -> int:
    """Return the set of indexes into `deal.cards` whose cards have never been face up."""
    in_stock = below(position.unturned) << (STOCK_AT + STOCK_SIZE - position.unturned)
    return in_stock if deal.open_reserve else in_stock | below(position.reserve) >> 1


@inline
def cards_dealt_at(deal: Deal, indexes: int) -> int:
    """Return the set of cards at a set of `indexes` into `deal.cards`."""
    cards = 0
    while indexes:
        cards |= 1 << int(deal.cards[lowest(indexes)])
        indexes &= indexes - 1
    return cards


@inline
def reserve_cards(position: Position, deal: Deal) -> int:
    return ALL_CARDS & ~(deal.stock_cards | position.home | tableau(position))


@inline
def unknown_cards(position: Position, deal: Deal, rules: RuleFlags, view: int) -> int:
    """Return the set of cards whose location the player does not know under `view`.

    A card that must be somewhere in the reserve counts as known, though its depth is not. So under
    `MEMORY` the set is empty once the whole stock has been seen.
    """
    if view == TABLE:
        fanned = below(rules.draw) << (position.waste + 1) >> rules.draw
        covered = talon_cards(position, deal) & ~cards_at(position, deal, fanned, ALL_CARDS)
        if deal.open_reserve:
            return covered
        return covered | reserve_cards(position, deal) & ~reserve_top(position, deal)
    if view == ORACLE or position.unturned == 0:
        return 0
    unseen = _unseen_indexes(position, deal)
    return cards_dealt_at(deal, unseen) if count(unseen) > 1 else 0


@kernel
def shuffle_unseen(position: Position, deal: Deal, key: int) -> None:
    """Shuffle the unseen cards of `deal` uniformly, in place.

    The result depends only on the set of those cards and on `key`, so their true order cannot leak
    into it.
    """
    indexes = _unseen_indexes(position, deal)
    cards = cards_dealt_at(deal, indexes)
    while indexes:
        index = lowest(indexes)
        choices = cards
        for _ in range(random_below(key, index, count(cards))):
            choices &= choices - 1
        deal.cards[index] = lowest(choices)
        cards &= ~(1 << lowest(choices))
        indexes &= indexes - 1
    for card in range(CARDS):  # a stale index would reveal a card's true place
        deal.stock_index[card] = 0
    index_stock(deal)
