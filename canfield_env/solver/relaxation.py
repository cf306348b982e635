"""A relaxation of the game, in which any talon card may be played at any time.

Every real win is a win here too, so a position that is lost here is lost. A talon card is played
only at the moment when another card needs it, so a proof takes hundreds of states where the real
game would take millions. docs/proofs.md shows that it is sound.

A *cell* is a position in a column. Where either of two twins in the talon could fill a cell, the
choice is left open: both stay in the talon's set and both join the column's, until one of them goes
home. In this module a `card` is a set of one card, and a `pair` is a set of two twins.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.legal import fits_on
from canfield_env.engine.pack import (
    ALL_CARDS,
    BASE_RANK,
    CLUBS,
    SUITS,
    other_colour,
    rank_above,
    twins,
)
from canfield_env.engine.state import COLUMNS, Deal, Position, RuleFlags, card_in_stock, talon_cards
from canfield_env.engine.stock import playable_places
from canfield_env.jit.bits import below, has, lowest, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver.shortcuts import can_knot, columns_split, later_in_suit, safe_at_home
from canfield_env.solver.transpositions import (
    TranspositionTable,
    capacity,
    clear_table,
    look_up,
    set_value,
    value_of,
)


class RelaxedState(Struct):
    """A position of the relaxation. If columns can split, all their cards are in `columns[0]`."""

    columns: Annotated[Array, np.int64, COLUMNS]  # the cards that may be in each
    tops: Annotated[Array, np.int64, COLUMNS]  # both twins of each top card's rank and colour
    bottoms: Annotated[Array, np.int64, COLUMNS]  # each bottom card, as a set
    talon: int  # the cards that may be in it; with worrying back, the cards at home too
    home: int
    reserve: int
    locked: int  # the set of stock indexes that `lock_talon` withholds
    openers: int  # the set of stock indexes whose play could unlock one
    expanded: bool  # whether its successors have been pushed


@inline
def with_twins(cards: int) -> int:
    return cards | twins(cards)


@inline
def holder(column: int, rules: RuleFlags) -> int:
    """Return the index in `RelaxedState.columns` of the set that holds `column`'s cards."""
    return 0 if columns_split(rules) else column


@inline
def in_cells(relaxed: RelaxedState) -> int:
    """Return the cards that may be in some column."""
    columns = relaxed.columns
    return int(columns[0] | columns[1] | columns[2] | columns[3])


@inline
def in_two_columns(relaxed: RelaxedState) -> int:
    """Return the cards that may be in more than one column."""
    columns = relaxed.columns
    left, right = columns[0] | columns[1], columns[2] | columns[3]
    return int(columns[0] & columns[1] | columns[2] & columns[3] | left & right)


@inline
def _settled(relaxed: RelaxedState) -> int:
    """Return the cards whose column is certain."""
    return in_cells(relaxed) & ~(relaxed.talon | in_two_columns(relaxed))


@inline
def can_go_home(out_of_the_way: int) -> int:
    """Return the cards for which every earlier card of the suit is in `out_of_the_way`."""
    return ALL_CARDS & ~later_in_suit(ALL_CARDS & ~out_of_the_way)


@inline
def guests_of(relaxed: RelaxedState, column: int, fillers: int, rules: RuleFlags) -> int:
    """Return the cards that fit `column`, without a knot, once some `fillers` are laid on it."""
    may_knot = can_knot(rules)
    knotting = later_in_suit(relaxed.columns[column] & _settled(relaxed)) if may_knot else 0
    guests, pair = 0, fits_on(relaxed.tops[column], rules)
    while not pair & guests:
        guests |= pair & ~knotting
        laid = pair & fillers & ~knotting
        if not laid:
            break
        if may_knot and laid != pair:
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
    """Return the reserve's top card as a set, which is empty if the reserve is."""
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
    """Lay one of `pair` on `column`. If both are free, leave open which."""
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
    """Move all of column `source` onto column `target`, and refill `source`."""
    if not columns_split(rules):
        relaxed.columns[target] |= relaxed.columns[source]
        relaxed.columns[source] = 0
    relaxed.tops[target] = relaxed.tops[source]
    _refill(relaxed, source, deal, rules)


@inline
def send_home(relaxed: RelaxedState, card: int, rules: RuleFlags) -> None:
    """Send home `card`, already lifted, after the talon cards that precede it in its suit."""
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
    """Return whether the columns could not go home even if all else could. Destroys `relaxed`."""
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


# --- Locks ---


@kernel
def lock_talon(relaxed: RelaxedState, position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Remove the cards that are out of reach from the relaxed talon, and mark them *locked*.

    Such a card stays out of reach until a card before it, or the one just after it, is played. That
    is all that the relaxation keeps of the talon's order.
    """
    places, talon = playable_places(position, True, rules.draw), position.talon
    relaxed.openers = talon
    while talon:
        places >>= 1
        if not places & 1:
            relaxed.locked |= talon & -talon
            relaxed.talon &= ~(1 << card_in_stock(deal, lowest(talon)))
        talon &= talon - 1


@inline
def unlock_talon(relaxed: RelaxedState, deal: Deal, rules: RuleFlags) -> None:
    """Unlock the cards that playing a talon card could now bring in reach."""
    while relaxed.locked:
        playable = can_go_home(relaxed.home | relaxed.talon)
        for column in range(COLUMNS):
            playable |= guests_of(relaxed, column, relaxed.talon, rules)
        playable &= relaxed.talon
        later, before = relaxed.openers, 0
        while later and not has(playable, card_in_stock(deal, lowest(later))):
            before = later & -later
            later ^= before
        opened = relaxed.locked & (later | before) if later else 0
        if not opened:
            return
        relaxed.locked ^= opened
        # With no lock after it, an opener is of no more use; dropping it makes more states equal.
        relaxed.openers &= below(lowest(later) + 1) if relaxed.locked else 0
        while opened:
            relaxed.talon |= 1 << card_in_stock(deal, lowest(opened))
            opened &= opened - 1


# --- The search ---

STACK_SIZE = 2048
_MAX_SUCCESSORS = 128  # of one state
_NOT_LOST = 1  # the table's value for a state whose proof failed; other states are lost


class RelaxedSearch(Struct):
    """The state of a depth-first search of the relaxation, apart from its stack and buckets."""

    transpositions: TranspositionTable  # kept from one proof to the next
    relaxed: RelaxedState  # the one whose moves are being listed
    guests: Annotated[Array, np.int64, COLUMNS]  # of each of its columns
    scratch: RelaxedState
    waiting: int  # how many states are on the stack
    searched: int  # how many states the last proof visited


@kernel
def is_lost_in_relaxation(
    state: RelaxedSearch, stack: Array, buckets: Array, deal: Deal, rules: RuleFlags, limit: int
) -> bool:
    """Return whether `stack[0]` is proved lost within `limit` states.

    `buckets` must have a capacity of at least `limit`.
    """
    if state.transpositions.filled + limit > capacity(buckets):
        clear_table(state.transpositions, buckets)
    state.waiting, state.searched = 1, 0
    while state.waiting:
        relaxed = stack[state.waiting - 1]
        if relaxed.expanded:
            state.waiting -= 1
            continue
        if state.searched >= limit or state.waiting + _MAX_SUCCESSORS > len(stack):
            break
        unlock_talon(relaxed, deal, rules)
        bucket, is_new = _look_up(state, buckets, relaxed, rules)
        if value_of(buckets, bucket) == _NOT_LOST:
            break
        state.relaxed = relaxed
        relaxed.expanded = True
        if not is_new:
            continue
        state.searched += 1
        if can_knot(rules) and in_cells(relaxed) & BASE_RANK:
            state.scratch = relaxed
            if is_knotted(state.scratch):
                continue
        if _is_won(relaxed):
            break
        if not _push_forced_move(state, stack, deal, rules):
            _push_moves(state, stack, deal, rules)
    if state.waiting and rules.worry_back:
        # Moves can go round in circles, so a state left behind may lead back to an open one.
        clear_table(state.transpositions, buckets)
        return False
    for index in range(state.waiting):
        if stack[index].expanded:
            set_value(buckets, _look_up(state, buckets, stack[index], rules)[0], _NOT_LOST)
    return state.waiting == 0


@inline
def _is_won(relaxed: RelaxedState) -> bool:
    """Return whether the reserve is gone, and either nothing is locked or there is a space."""
    tops = relaxed.tops
    return relaxed.reserve == 0 and not (relaxed.locked and min(tops[0], tops[1], tops[2], tops[3]))


@kernel
def _look_up(
    state: RelaxedSearch, buckets: Array, relaxed: RelaxedState, rules: RuleFlags
) -> tuple[int, bool]:
    """Find or insert a state. It is too large for a key, so it is hashed, in any column order."""
    piles = relaxed.talon << 4 | relaxed.reserve
    first = mix(piles + mix(relaxed.locked + mix(relaxed.openers)))
    second = mix(relaxed.openers + mix(relaxed.locked + mix(piles)))
    for column in range(COLUMNS):
        cards, bottom = relaxed.columns[column], relaxed.bottoms[column]
        if columns_split(rules):
            cards = relaxed.columns[0]
        word = mix(cards + 1) + bottom
        first += mix(word)
        second += mix(word ^ cards << 8)
    return look_up(state.transpositions, buckets, first, second)


@inline
def _push_copy(state: RelaxedSearch, stack: Array) -> RelaxedState:
    """Push a copy of the state being expanded, and return the copy."""
    stack[state.waiting] = state.relaxed
    state.waiting += 1
    return stack[state.waiting - 1]  # type: ignore[no-any-return]


@inline
def _on_top(relaxed: RelaxedState, column: int, rules: RuleFlags) -> int:
    """Return the cards that may be the top of `column`."""
    cards = int(relaxed.tops[column] & relaxed.columns[holder(column, rules)])
    if not columns_split(rules) and relaxed.columns[column] != relaxed.bottoms[column]:
        cards &= ~relaxed.bottoms[column]
    return cards


@inline
def _push_forced_move(state: RelaxedSearch, stack: Array, deal: Deal, rules: RuleFlags) -> bool:
    """If a card can safely go home, push only that successor. Return whether one could."""
    relaxed = state.relaxed
    safe = can_go_home(relaxed.home | relaxed.talon & ~in_cells(relaxed)) & ~relaxed.home
    if rules.worry_back:
        # Only a card that lies on a host can come back. The reserve's may yet head a column.
        bottoms = relaxed.bottoms
        safe &= in_cells(relaxed) & ~(bottoms[0] | bottoms[1] | bottoms[2] | bottoms[3])
    else:
        safe = safe_at_home(safe, relaxed.home, rules)
    from_reserve = safe & reserve_card(relaxed, deal)
    if from_reserve:
        _push_reserve_home(state, stack, from_reserve, rules)
        return True
    safe &= ~in_two_columns(relaxed)
    for column in range(COLUMNS):
        cards = safe & _on_top(relaxed, column, rules)
        if cards:
            _go_home(_push_copy(state, stack), column, cards & -cards, deal, rules)
            return True
    return False


@inline
def _push_moves(state: RelaxedSearch, stack: Array, deal: Deal, rules: RuleFlags) -> None:
    """Push every successor. The most promising go last, so that they are searched first."""
    relaxed = state.relaxed
    ready = can_go_home(relaxed.home | relaxed.talon)
    from_reserve = reserve_card(relaxed, deal)
    tops = relaxed.tops[0] | relaxed.tops[1] | relaxed.tops[2] | relaxed.tops[3]
    # Where runs move freely, a second top of the same rank and colour is never needed first.
    fillers = relaxed.talon & ~tops if columns_split(rules) else relaxed.talon
    guests = state.guests
    for column in range(COLUMNS):
        guests[column] = guests_of(relaxed, column, fillers, rules)
    for column in range(COLUMNS):
        cards = ready & _on_top(relaxed, column, rules)
        if columns_split(rules):
            cards |= ready & guests[column] & twins(fillers) & relaxed.columns[0] & ~relaxed.talon
        while cards:
            card = cards & -cards
            cards ^= card
            after = _push_copy(state, stack)
            if not card & after.tops[column]:
                build_down_to(after, column, card, rules)
                lay_from_talon(after, column, with_twins(card), rules)
                if not card & can_go_home(after.home | after.talon):
                    state.waiting -= 1
                    continue
            _go_home(after, column, card, deal, rules)
    for column in range(COLUMNS):
        if from_reserve & guests[column]:
            after = _push_copy(state, stack)
            build_down_to(after, column, from_reserve, rules)
            lay_from_reserve(after, column, from_reserve, rules)
    for column in range(COLUMNS):
        for source in range(COLUMNS):
            if relaxed.bottoms[source] & guests[column] and (
                source != column or columns_split(rules)
            ):
                after = _push_copy(state, stack)
                build_down_to(after, column, relaxed.bottoms[source], rules)
                merge(after, source, column, deal, rules)
    if from_reserve & ready:
        _push_reserve_home(state, stack, from_reserve, rules)


@kernel
def _go_home(relaxed: RelaxedState, column: int, card: int, deal: Deal, rules: RuleFlags) -> None:
    lift(relaxed, column, card, deal, rules)
    send_home(relaxed, card, rules)


@inline
def _push_reserve_home(state: RelaxedSearch, stack: Array, card: int, rules: RuleFlags) -> None:
    after = _push_copy(state, stack)
    after.reserve -= 1
    send_home(after, card, rules)
