"""The records that kernels work on, and what can be read from them without knowing any rule."""

from dataclasses import fields
from typing import Annotated, NamedTuple

import numpy as np

from canfield_env.engine.pack import (
    ALL_CARDS,
    CARDS,
    CLUBS_AND_DIAMONDS,
    CROSSED,
    STRAIGHT,
    SUITS,
    count_in_suit,
    crossed,
    guest,
    rank_above,
    rank_below,
    straight,
    twins,
)
from canfield_env.jit.bits import WORD_BITS, below, count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.rules import Flags, Rules, flags_of

RESERVE_SIZE = 13
COLUMNS = 4
STOCK_SIZE = CARDS - RESERVE_SIZE - 1 - COLUMNS  # all but the base

# Where each part of the layout lies in a deal's order.
BASE_AT = RESERVE_SIZE
COLUMNS_AT = BASE_AT + 1
STOCK_AT = COLUMNS_AT + COLUMNS


class RuleFlags(Struct, Flags):
    """`Rules`, for kernels."""


# One byte a flag, so that an observation can copy them in a loop.
RuleFlags.dtype = np.dtype(
    (np.record, [(each.name, np.bool_ if each.type is bool else np.int8) for each in fields(Flags)])
)


class Deal(Struct):
    """What never changes in a game."""

    cards: Annotated[Array, np.int8, CARDS]  # in dealing order
    stock_index: Annotated[Array, np.int8, WORD_BITS]  # by card, padded: where in the stock it was
    open_reserve: bool  # whether the reserve was dealt face up
    stock_cards: int
    base_rank: int  # 0 for an ace


class Position(Struct):
    """What moves change. The *talon* is the waste and then the stock, in the order dealt."""

    columns: Annotated[Array, np.int64, COLUMNS]  # the set of cards in each
    tops: int  # the top card of each column
    bottoms: int  # the bottom card of each column
    crossed: int  # the cards that lie on their crossed host
    home: int
    talon: int  # the indexes in the stock whose cards have not been played
    waste: int  # how many cards of the talon are in the waste
    reserve: int  # how many cards are in the reserve
    unturned: int  # how many cards at the end of the stock have never been seen
    passes_left: int  # with the one in progress; 0 for no limit


class Outline(NamedTuple):
    """The sets of cards in the columns and at home, without which lies on which."""

    columns: int
    tops: int
    bottoms: int
    home: int


def rule_flags(rules: Rules) -> RuleFlags:
    flags: RuleFlags = np.array([flags_of(rules)], RuleFlags.dtype)[0]
    return flags


@kernel
def lay_out(position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Start the game whose `deal.cards` are filled in with numbers from `canfield_env.cards`."""
    deal.base_rank = deal.cards[BASE_AT] // SUITS
    for index in range(CARDS):
        deal.cards[index] = (deal.cards[index] + CARDS - SUITS * deal.base_rank) % CARDS
    index_stock(deal)
    deal.open_reserve = rules.open_reserve
    for column in range(COLUMNS):
        position.columns[column] = 1 << np.int64(deal.cards[COLUMNS_AT + column])
    position.tops = position.bottoms = tableau(position)
    position.crossed = 0
    position.home = 1 << np.int64(deal.cards[BASE_AT])  # type: ignore[assignment]
    position.talon = below(STOCK_SIZE)
    position.waste = 0
    position.reserve = RESERVE_SIZE
    position.unturned = STOCK_SIZE
    position.passes_left = rules.passes


@inline
def index_stock(deal: Deal) -> None:
    deal.stock_cards = 0
    for index in range(STOCK_SIZE):
        card = card_in_stock(deal, index)
        deal.stock_index[card] = index
        deal.stock_cards |= 1 << card


@inline
def card_in_stock(deal: Deal, index: int) -> int:
    return int(deal.cards[STOCK_AT + index])


@inline
def tableau(position: Position) -> int:
    """All the cards in columns."""
    columns = position.columns
    return int(columns[0] | columns[1] | columns[2] | columns[3])


@inline
def outline_of(position: Position) -> Outline:
    return Outline(tableau(position), position.tops, position.bottoms, position.home)


@inline
def column_of(position: Position, card: int) -> int:
    """The column that holds `card`, which must be in one."""
    columns = position.columns
    return has(columns[1], card) + 2 * has(columns[2], card) + 3 * has(columns[3], card)


@inline
def way_of(position: Position, card: int) -> int:
    """Whether a card that lies on another lies STRAIGHT or CROSSED."""
    return CROSSED if has(position.crossed, card) else STRAIGHT


@inline
def card_on(position: Position, card: int) -> int:
    """The card that lies on `card`, which must be a covered column card."""
    crossed_guest = guest(card, CROSSED)
    return crossed_guest if has(position.crossed, crossed_guest) else guest(card, STRAIGHT)


@inline
def cards_under(position: Position, cards: int) -> int:
    """The column cards on which one of `cards` lies."""
    lying = cards & tableau(position) & ~position.bottoms
    return rank_above(straight(lying & ~position.crossed) | crossed(lying & position.crossed))


@inline
def cards_on(position: Position, cards: int) -> int:
    """The column cards that lie on one of `cards`."""
    under = rank_below(cards)
    on_them = straight(under) & ~position.crossed | crossed(under) & position.crossed
    return on_them & tableau(position) & ~position.bottoms


@inline
def has_space(position: Position) -> bool:
    return count(position.tops) < COLUMNS


@inline
def foundation_tops(position: Position) -> int:
    return position.home & ~(position.home >> SUITS)


@inline
def reserve_top(position: Position, deal: Deal) -> int:
    """The set of the reserve's top card, or the empty set."""
    return 1 << int(deal.cards[position.reserve - 1]) if position.reserve else 0


@inline
def talon_cards(position: Position, deal: Deal) -> int:
    return deal.stock_cards & ~(position.home | tableau(position))


@inline
def talon_place(position: Position, deal: Deal, card: int) -> int:
    """A talon card's place, from 1: it is the waste's top when `position.waste` equals this."""
    return count(position.talon & below(int(deal.stock_index[card]))) + 1


@inline
def is_won(position: Position) -> bool:
    return position.home == ALL_CARDS


@inline
def position_key(position: Position) -> tuple[int, int]:
    """Two words that tell a deal's positions apart exactly, but for the order of the columns.

    The first holds, from its top 4 bits down, `passes_left`, the talon, the reserve, the
    foundations and, in its lowest 6 bits, `waste`.
    """
    piles = (position.passes_left << STOCK_SIZE | position.talon) << 4 | position.reserve
    for suit in range(SUITS):
        piles = piles << 4 | count_in_suit(position.home, suit)
    # Twins that both lie on hosts lie the same way, so one bit serves each pair.
    ways = (position.crossed | twins(position.crossed)) & CLUBS_AND_DIAMONDS
    columns = ways & below(28) | ways >> 28 << 2
    bottoms = position.bottoms
    for _ in range(COLUMNS):
        columns = columns << 6 | min(lowest(bottoms), CARDS)
        bottoms &= bottoms - 1
    return piles << 6 | position.waste, columns
