"""Positions of the easier game, in which any talon card may be played at any time.

A *cell* is a place in a column. Where either of two twins in the talon could fill one, the choice
is left open: both stay in the talon's set and both join the column's, until one of them goes home.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.bits import lowest
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.legal import fits_on
from canfield_env.engine.pack import ALL_CARDS, CLUBS, SUITS, other_colour, rank_above, twins
from canfield_env.engine.state import COLUMNS, Deal, Position, RuleFlags, talon_cards
from canfield_env.engine.structs import Array, Struct
from canfield_env.solver.safety import later_in_suit
from canfield_env.solver.shortcuts import can_knot


class Sketch(Struct):
    """Where runs move freely, no card belongs to a column: all are in `columns[0]`."""

    columns: Annotated[Array, np.int64, COLUMNS]  # the cards that may be in each
    tops: Annotated[Array, np.int64, COLUMNS]  # both twins of each top card's rank and colour
    bottoms: Annotated[Array, np.int64, COLUMNS]  # each bottom card, as a set
    talon: int  # the cards that may be in it; with worrying back, the cards at home too
    home: int
    reserve: int
    locked: int  # stock slots; see `locks`
    keys: int  # the slots of the talon, as far as they bear on the locks
    opened: bool  # whether its moves are above it on the stack


@inline
def with_twins(cards: int) -> int:
    return cards | twins(cards)


@inline
def holder(column: int, rules: RuleFlags) -> int:
    return 0 if rules.any_group else column


@inline
def in_cells(sketch: Sketch) -> int:
    columns = sketch.columns
    return int(columns[0] | columns[1] | columns[2] | columns[3])


@inline
def in_two_columns(sketch: Sketch) -> int:
    columns = sketch.columns
    left, right = columns[0] | columns[1], columns[2] | columns[3]
    return int(columns[0] & columns[1] | columns[2] & columns[3] | left & right)


@inline
def _settled(sketch: Sketch) -> int:
    """The cards whose column is certain."""
    return in_cells(sketch) & ~(sketch.talon | in_two_columns(sketch))


@inline
def can_go_home(out_of_the_way: int) -> int:
    """The cards whose whole suit below them is `out_of_the_way`."""
    return ALL_CARDS & ~later_in_suit(ALL_CARDS & ~out_of_the_way)


@inline
def guests_of(sketch: Sketch, column: int, fillers: int, rules: RuleFlags) -> int:
    """The cards that fit a column, without a knot, once some of the `fillers` are laid on it."""
    knotty = can_knot(rules)
    knotting = later_in_suit(sketch.columns[column] & _settled(sketch)) if knotty else 0
    guests, pair = 0, fits_on(sketch.tops[column], rules)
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
def draw_sketch(sketch: Sketch, position: Position, deal: Deal, rules: RuleFlags) -> None:
    sketch.talon, sketch.home = talon_cards(position, deal), position.home
    if rules.worry_back:
        sketch.talon, sketch.home = sketch.talon | position.home, 0
    sketch.reserve, sketch.locked, sketch.keys, sketch.opened = position.reserve, 0, 0, False
    for column in range(COLUMNS):
        cards = position.columns[column]
        sketch.columns[column] = 0
        sketch.columns[holder(column, rules)] |= cards
        sketch.tops[column] = with_twins(cards & position.tops)
        sketch.bottoms[column] = cards & position.bottoms
        if not cards:
            _refill(sketch, column, deal, rules)


@inline
def reserve_card(sketch: Sketch, deal: Deal) -> int:
    return 1 << int(deal.cards[sketch.reserve - 1]) if sketch.reserve else 0


@inline
def _refill(sketch: Sketch, column: int, deal: Deal, rules: RuleFlags) -> None:
    card = reserve_card(sketch, deal)
    sketch.reserve -= card != 0
    sketch.columns[holder(column, rules)] |= card
    sketch.tops[column], sketch.bottoms[column] = with_twins(card), card


@inline
def build_down_to(sketch: Sketch, column: int, card: int, rules: RuleFlags) -> None:
    """Lay talon cards on a column until `card` fits it."""
    while True:
        pair = fits_on(sketch.tops[column], rules)
        if pair & card:
            return
        lay_from_talon(sketch, column, pair, rules)


@inline
def lay_from_talon(sketch: Sketch, column: int, pair: int, rules: RuleFlags) -> None:
    cards = pair & sketch.talon
    if cards != pair or pair & in_cells(sketch):
        sketch.talon &= ~pair
    sketch.columns[holder(column, rules)] |= cards
    sketch.tops[column] = pair


@inline
def lay_from_reserve(sketch: Sketch, column: int, card: int, rules: RuleFlags) -> None:
    sketch.reserve -= 1
    sketch.columns[holder(column, rules)] |= card
    sketch.tops[column] = with_twins(card)


@inline
def merge(sketch: Sketch, source: int, target: int, deal: Deal, rules: RuleFlags) -> None:
    if not rules.any_group:
        sketch.columns[target] |= sketch.columns[source]
        sketch.columns[source] = 0
    sketch.tops[target] = sketch.tops[source]
    _refill(sketch, source, deal, rules)


@inline
def send_home(sketch: Sketch, card: int, rules: RuleFlags) -> None:
    """`card`, taken from its place, goes home after the talon cards below it in its suit."""
    earlier = CLUBS << lowest(card) % SUITS & card - 1
    sketch.talon &= ~twins(earlier & in_cells(sketch))
    going = earlier | card
    for column in range(COLUMNS):
        sketch.columns[column] &= ~going
    if rules.worry_back:
        sketch.talon |= going
    else:
        sketch.talon &= ~going
        sketch.home |= going


@inline
def lift(sketch: Sketch, column: int, card: int, deal: Deal, rules: RuleFlags) -> None:
    """Take `card` from the top of a column."""
    open_choice = twins(card) & (sketch.talon | in_two_columns(sketch))
    sketch.columns[holder(column, rules)] &= ~(card | open_choice)
    for source in range(COLUMNS):
        if sketch.bottoms[source] == card:
            sketch.tops[column] = sketch.tops[source]
            _refill(sketch, source, deal, rules)
            return
    sketch.tops[column] = other_colour(rank_above(sketch.tops[column]))


@kernel
def is_knotted(sketch: Sketch) -> bool:
    """Whether the columns could not go home even if every other card could. Spoils the sketch."""
    buried = _settled(sketch)
    while buried:
        waiting, moved = later_in_suit(buried), False
        for column in range(COLUMNS):
            cards, top = sketch.columns[column], sketch.tops[column]
            while cards and (not cards & top or cards & top & ~waiting):
                buried &= ~(cards & top)
                cards, top, moved = cards & ~top, other_colour(rank_above(top)), True
            sketch.columns[column], sketch.tops[column] = cards, top
        if not moved:
            return True
    return False
