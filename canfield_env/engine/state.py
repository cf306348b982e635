"""The state of a game, and queries on it that do not depend on the rules.

Kernels take a game as three structs: a `Position`, which moves change, a `Deal`, which is constant,
and `RuleFlags`. Cards and sets of cards are as in `pack`.
"""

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

# Offsets into `Deal.cards`.
BASE_AT = RESERVE_SIZE
COLUMNS_AT = BASE_AT + 1
STOCK_AT = COLUMNS_AT + COLUMNS


class RuleFlags(Struct, Flags):
    """`Rules` as a struct, for kernels."""


# Each flag takes one byte, so that an observation can copy them all in a loop.
RuleFlags.dtype = np.dtype(
    (np.record, [(each.name, np.bool_ if each.type is bool else np.int8) for each in fields(Flags)])
)


class Deal(Struct):
    """The part of a game that moves never change.

    cards[0:13]   the reserve, from its bottom     cards[14:18]   one card for each column
    cards[13]     the base card                    cards[18:52]   the stock, in drawing order
    """

    cards: Annotated[Array, np.int8, CARDS]  # in dealing order
    stock_index: Annotated[Array, np.int8, WORD_BITS]  # each stock card's index in the stock
    open_reserve: bool  # whether the reserve was dealt face up
    stock_cards: int  # the set of cards that were dealt to the stock
    base_rank: int  # 0 for an ace


class Position(Struct):
    """The part of a game that moves change, in thirteen words.

    A column is stored as a set, since each card lies on one of only two hosts:

        columns[0]  columns[1]  columns[2]  columns[3]
            9H          KC          5D        empty        bottoms = {9H, KC, 5D}
            8S                      4S                     tops    = {7D, KC, 4S}
            7D                                             crossed = {7D, 4S}

    The *talon* is the waste followed by the stock. Its cards never change their order, so it is a
    set of indexes into the dealt stock, and a count. A card's *place* is its position, from 1,
    among the cards that are left. After a draw of three, a play from the waste, and a second draw:

        index    0  1  2  3  4  5 | 6  7  ... 33
        talon    1  1  0  1  1  1 | 1  1  ...  1      waste = 5, so place 5 is on top
        place    1  2     3  4  5 | 6  7  ... 33      unturned = 28
                            waste | stock

    The reserve is `deal.cards[:reserve]`, with its top card last.
    """

    columns: Annotated[Array, np.int64, COLUMNS]  # the set of cards in each
    tops: int  # the top card of each column
    bottoms: int  # the bottom card of each column
    crossed: int  # the cards that lie on their crossed host
    home: int  # the cards on the foundations
    talon: int  # the set of stock indexes whose cards have not been played
    waste: int  # how many cards of the talon are in the waste
    reserve: int  # how many cards are in the reserve
    unturned: int  # how many cards at the end of the stock have never been seen
    passes_left: int  # including the current one; 0 for no limit


class Outline(NamedTuple):
    """A cheap summary of a position: its sets of cards, without which lies on which."""

    columns: int
    tops: int
    bottoms: int
    home: int


def rule_flags(rules: Rules) -> RuleFlags:
    flags: RuleFlags = np.array([flags_of(rules)], RuleFlags.dtype)[0]
    return flags


@kernel
def start_game(position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Set up `position` and the rest of `deal` from `deal.cards`.

    On entry `deal.cards` holds numbers from `canfield_env.cards`. They are renumbered in place, so
    that their ranks count from the base rank.
    """
    deal.base_rank = deal.cards[BASE_AT] // SUITS
    shift = SUITS * deal.base_rank
    for index in range(CARDS):
        card = deal.cards[index] - shift
        deal.cards[index] = card + CARDS if card < 0 else card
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
    """Fill in `deal.stock_index` and `deal.stock_cards` from `deal.cards`."""
    deal.stock_cards = 0
    for index in range(STOCK_SIZE):
        card = card_in_stock(deal, index)
        deal.stock_index[np.uint64(card)] = index
        deal.stock_cards |= 1 << card


@inline
def card_in_stock(deal: Deal, index: int) -> int:
    return int(deal.cards[STOCK_AT + index])


@inline
def tableau(position: Position) -> int:
    """Return the set of all cards in the columns."""
    columns = position.columns
    return int(columns[0] | columns[1] | columns[2] | columns[3])


@inline
def outline_of(position: Position) -> Outline:
    return Outline(tableau(position), position.tops, position.bottoms, position.home)


@inline
def column_of(position: Position, card: int) -> int:
    """Return the index of the column that holds `card`, which must be in one."""
    columns = position.columns
    return has(columns[1], card) + 2 * has(columns[2], card) + 3 * has(columns[3], card)


@inline
def way_of(position: Position, card: int) -> int:
    """Return STRAIGHT or CROSSED: which of its hosts `card` lies on."""
    return CROSSED if has(position.crossed, card) else STRAIGHT


@inline
def card_on(position: Position, card: int) -> int:
    """Return the card that lies on `card`, which must be a covered column card."""
    crossed_guest = guest(card, CROSSED)
    return crossed_guest if has(position.crossed, crossed_guest) else guest(card, STRAIGHT)


@inline
def cards_under(position: Position, cards: int) -> int:
    """Return the set of column cards that lie directly under one of `cards`."""
    lying = cards & tableau(position) & ~position.bottoms
    return rank_above(straight(lying & ~position.crossed) | crossed(lying & position.crossed))


@inline
def cards_on(position: Position, cards: int) -> int:
    """Return the set of column cards that lie directly on one of `cards`."""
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
    """Return the reserve's top card as a set, which is empty if the reserve is."""
    return 1 << int(deal.cards[np.uint64(position.reserve - 1)]) if position.reserve else 0


@inline
def talon_cards(position: Position, deal: Deal) -> int:
    """Return the set of cards in the waste and the stock."""
    return deal.stock_cards & ~(position.home | tableau(position))


@inline
def talon_place(position: Position, deal: Deal, card: int) -> int:
    """Return a talon card's place. It is on top of the waste when that equals `position.waste`."""
    return count(position.talon & below(int(deal.stock_index[np.uint64(card)]))) + 1


@inline
def is_won(position: Position) -> bool:
    return position.home == ALL_CARDS


@inline
def position_key(position: Position) -> tuple[int, int]:
    """Return two words that identify a position of one deal, ignoring the order of the columns.

    The key is exact, and not a hash. From the high bits to the low, with their widths:

        first    | passes_left 4 | talon 34 | reserve 4 | cards home 4 x 4 | waste 6 |
        second   | unused 12 | which host each pair of twins lies on 28 | bottoms 4 x 6 |

    The cards in the columns are those that are nowhere else, so they need no bits.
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
