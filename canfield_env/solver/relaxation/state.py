"""Positions of the relaxation, in which any talon card may be played at any time.

A *cell* is a place in a column. Where either of two twins in the talon could fill one, the choice
is left open: both stay in the talon's set and both join the column's, until one of them goes home.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.legal import fits_on
from canfield_env.engine.pack import ALL_CARDS, CLUBS, SUITS, other_colour, rank_above, twins
from canfield_env.engine.state import COLUMNS, Deal, Position, RuleFlags, talon_cards
from canfield_env.jit.bits import lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver.shortcuts import can_knot, columns_split, later_in_suit


class RelaxedState(Struct):
    """Where runs move freely, no card belongs to a column: all are in `columns[0]`."""

    columns: Annotated[Array, np.int64, COLUMNS]  # the cards that may be in each
    tops: Annotated[Array, np.int64, COLUMNS]  # both twins of each top card's rank and colour
    bottoms: Annotated[Array, np.int64, COLUMNS]  # each bottom card, as a set
    talon: int  # the cards that may be in it; with worrying back, the cards at home too
    home: int
    reserve: int
    locked: int  # indexes in the stock; see `locks`
    openers: int  # the talon, as far as it bears on the locks
    expanded: bool  # whether its moves are above it on the stack


@inline
def with_twins(cards: int) -> int:
    return cards | twins(cards)


@inline
def holder(column: int, rules: RuleFlags) -> int:
    return 0 if columns_split(rules) else column


@inline
def in_cells(relaxed: RelaxedState) -> int:
    columns = relaxed.columns
    return int(columns[0] | columns[1] | columns[2] | columns[3])


@inline
def in_two_columns(relaxed: RelaxedState) -> int:
    columns = relaxed.columns
    left, right = columns[0] | columns[1], columns[2] | columns[3]
    return int(columns[0] & columns[1] | columns[2] & columns[3] | left & right)


@inline
def _settled(relaxed: RelaxedState) -> int:
    """The cards whose column is certain."""
    return in_cells(relaxed) & ~(relaxed.talon | in_two_columns(relaxed))


@inline
def can_go_home(out_of_the_way: int) -> int:
    """The cards whose whole suit below them is `out_of_the_way`."""
    return ALL_CARDS & ~later_in_suit(ALL_CARDS & ~out_of_the_way)


@inline
def guests_of(relaxed: RelaxedState, column: int, fillers: int, rules: RuleFlags) -> int:
    """The cards that fit a column, without a knot, once some of the `fillers` are laid on it."""
    knotty = can_knot(rules)
    knotting = later_in_suit(relaxed.columns[column] & _settled(relaxed)) if knotty else 0
    guests, pair = 0, fits_on(relaxed.tops[column], rules)
    while not pair & guests:
        guests |= pair & ~knotting
        laid = pair & fillers & ~knotting
        if not laid:
            break
        if knotty and laid != pair:
            knotting |= later_in_suit(laid)
        pair = fits_on(pair, rules)
    return guests


@kernel
def relax(relaxed: RelaxedState, position: Position, deal: Deal, rules: RuleFlags) -> None:
    relaxed.talon, relaxed.home = talon_cards(position, deal), position.home
    if rules.worry_back:
        relaxed.talon, relaxed.home = relaxed.talon | position.home, 0
    relaxed.reserve, relaxed.expanded = position.reserve, False
    relaxed.locked = relaxed.openers = 0
    for column in range(COLUMNS):
        cards = position.columns[column]
        relaxed.columns[column] = 0
        relaxed.columns[holder(column, rules)] |= cards
        relaxed.tops[column] = with_twins(cards & position.tops)
        relaxed.bottoms[column] = cards & position.bottoms
        if not cards:
            _refill(relaxed, column, deal, rules)


@inline
def reserve_card(relaxed: RelaxedState, deal: Deal) -> int:
    return 1 << int(deal.cards[relaxed.reserve - 1]) if relaxed.reserve else 0


@inline
def _refill(relaxed: RelaxedState, column: int, deal: Deal, rules: RuleFlags) -> None:
    if not rules.reserve_first:  # a space that takes any card wins the relaxation
        relaxed.reserve = 0
    card = reserve_card(relaxed, deal)
    relaxed.reserve -= card != 0
    relaxed.columns[holder(column, rules)] |= card
    relaxed.tops[column], relaxed.bottoms[column] = with_twins(card), card


@inline
def build_down_to(relaxed: RelaxedState, column: int, card: int, rules: RuleFlags) -> None:
    """Lay talon cards on a column until `card` fits it."""
    while True:
        pair = fits_on(relaxed.tops[column], rules)
        if pair & card:
            return
        lay_from_talon(relaxed, column, pair, rules)


@inline
def lay_from_talon(relaxed: RelaxedState, column: int, pair: int, rules: RuleFlags) -> None:
    cards = pair & relaxed.talon
    if cards != pair or pair & in_cells(relaxed):
        relaxed.talon &= ~pair
    relaxed.columns[holder(column, rules)] |= cards
    relaxed.tops[column] = pair


@inline
def lay_from_reserve(relaxed: RelaxedState, column: int, card: int, rules: RuleFlags) -> None:
    relaxed.reserve -= 1
    relaxed.columns[holder(column, rules)] |= card
    relaxed.tops[column] = with_twins(card)


@inline
def merge(relaxed: RelaxedState, source: int, target: int, deal: Deal, rules: RuleFlags) -> None:
    if not columns_split(rules):
        relaxed.columns[target] |= relaxed.columns[source]
        relaxed.columns[source] = 0
    relaxed.tops[target] = relaxed.tops[source]
    _refill(relaxed, source, deal, rules)


@inline
def send_home(relaxed: RelaxedState, card: int, rules: RuleFlags) -> None:
    """`card`, taken from its place, goes home after the talon cards below it in its suit."""
    earlier = CLUBS << lowest(card) % SUITS & card - 1
    relaxed.talon &= ~twins(earlier & in_cells(relaxed))
    going = earlier | card
    for column in range(COLUMNS):
        relaxed.columns[column] &= ~going
    if rules.worry_back:
        relaxed.talon |= going
    else:
        relaxed.talon &= ~going
        relaxed.home |= going


@inline
def lift(relaxed: RelaxedState, column: int, card: int, deal: Deal, rules: RuleFlags) -> None:
    """Take `card` from the top of a column."""
    open_choice = twins(card) & (relaxed.talon | in_two_columns(relaxed))
    relaxed.columns[holder(column, rules)] &= ~(card | open_choice)
    for source in range(COLUMNS):
        if relaxed.bottoms[source] == card:
            relaxed.tops[column] = relaxed.tops[source]
            _refill(relaxed, source, deal, rules)
            return
    relaxed.tops[column] = other_colour(rank_above(relaxed.tops[column]))


@kernel
def is_knotted(relaxed: RelaxedState) -> bool:
    """Whether the columns could not go home even if every other card could. Spoils the state."""
    buried = _settled(relaxed)
    while buried:
        waiting, moved = later_in_suit(buried), False
        for column in range(COLUMNS):
            cards, top = relaxed.columns[column], relaxed.tops[column]
            while cards and (not cards & top or cards & top & ~waiting):
                buried &= ~(cards & top)
                cards, top, moved = cards & ~top, other_colour(rank_above(top)), True
            relaxed.columns[column], relaxed.tops[column] = cards, top
        if not moved:
            return True
    return False
