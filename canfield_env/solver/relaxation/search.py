"""Proofs of loss: a position is lost if it is lost even in the relaxation of `state`.

There a talon card is played only at the moment that another card needs it, so a search that would
take millions of positions in the real game takes hundreds.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.pack import BASE_RANK, twins
from canfield_env.engine.state import COLUMNS, Deal, RuleFlags
from canfield_env.jit.bits import mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver.relaxation.locks import unlock_talon
from canfield_env.solver.relaxation.state import (
    RelaxedState,
    build_down_to,
    can_go_home,
    guests_of,
    holder,
    in_cells,
    in_two_columns,
    is_knotted,
    lay_from_reserve,
    lay_from_talon,
    lift,
    merge,
    reserve_card,
    send_home,
    with_twins,
)
from canfield_env.solver.shortcuts import can_knot, columns_split, safe_at_home
from canfield_env.solver.transpositions import (
    TranspositionTable,
    capacity,
    forget_all,
    look_up,
    notes_of,
    set_notes,
)

STACK_SIZE = 2048
_MOST_MOVES = 128  # from one state
_HOPEFUL = 1  # the notes of a state that was on the way to a win; others are lost


class RelaxedSearch(Struct):
    transpositions: TranspositionTable  # kept from one proof to the next
    relaxed: RelaxedState  # the one whose moves are being listed
    guests: Annotated[Array, np.int64, COLUMNS]  # of each of its columns
    scratch: RelaxedState
    waiting: int  # how many states are on the stack
    searched: int  # how many the last proof met


@kernel
def is_hopeless(
    state: RelaxedSearch, stack: Array, buckets: Array, deal: Deal, rules: RuleFlags, limit: int
) -> bool:
    """Whether `stack[0]` is proved lost within `limit` states. The buckets must hold so many."""
    if state.transpositions.filled + limit > capacity(buckets):
        forget_all(state.transpositions, buckets)
    state.waiting, state.searched = 1, 0
    while state.waiting:
        relaxed = stack[state.waiting - 1]
        if relaxed.expanded:
            state.waiting -= 1
            continue
        if state.searched >= limit or state.waiting + _MOST_MOVES > len(stack):
            break
        unlock_talon(relaxed, deal, rules)
        bucket, is_new = _look_up(state, buckets, relaxed, rules)
        if notes_of(buckets, bucket) == _HOPEFUL:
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
        if _is_free(relaxed):
            break
        if not _stack_forced_move(state, stack, deal, rules):
            _stack_moves(state, stack, deal, rules)
    if state.waiting and rules.worry_back:
        # Moves can go round in circles, so a state left behind may lead back to a hopeful one.
        forget_all(state.transpositions, buckets)
        return False
    for index in range(state.waiting):
        if stack[index].expanded:
            set_notes(buckets, _look_up(state, buckets, stack[index], rules)[0], _HOPEFUL)
    return state.waiting == 0


@inline
def _is_free(relaxed: RelaxedState) -> bool:
    """The relaxation is won once the reserve is gone, and the locks are or a space has come."""
    tops = relaxed.tops
    return relaxed.reserve == 0 and not (relaxed.locked and min(tops[0], tops[1], tops[2], tops[3]))


@kernel
def _look_up(
    state: RelaxedSearch, buckets: Array, relaxed: RelaxedState, rules: RuleFlags
) -> tuple[int, bool]:
    """A state is too large for a key, so it is hashed, whatever the order of its columns."""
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
def _copy(state: RelaxedSearch, stack: Array) -> RelaxedState:
    stack[state.waiting] = state.relaxed
    state.waiting += 1
    return stack[state.waiting - 1]  # type: ignore[no-any-return]


@inline
def _on_top(relaxed: RelaxedState, column: int, rules: RuleFlags) -> int:
    """The cards that may be the top of a column."""
    cards = int(relaxed.tops[column] & relaxed.columns[holder(column, rules)])
    if not columns_split(rules) and relaxed.columns[column] != relaxed.bottoms[column]:
        cards &= ~relaxed.bottoms[column]
    return cards


@inline
def _stack_forced_move(state: RelaxedSearch, stack: Array, deal: Deal, rules: RuleFlags) -> bool:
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
        _stack_reserve_home(state, stack, from_reserve, rules)
        return True
    safe &= ~in_two_columns(relaxed)
    for column in range(COLUMNS):
        cards = safe & _on_top(relaxed, column, rules)
        if cards:
            _go_home(_copy(state, stack), column, cards & -cards, deal, rules)
            return True
    return False


@inline
def _stack_moves(state: RelaxedSearch, stack: Array, deal: Deal, rules: RuleFlags) -> None:
    """The most promising go last."""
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
            after = _copy(state, stack)
            if not card & after.tops[column]:
                build_down_to(after, column, card, rules)
                lay_from_talon(after, column, with_twins(card), rules)
                if not card & can_go_home(after.home | after.talon):
                    state.waiting -= 1
                    continue
            _go_home(after, column, card, deal, rules)
    for column in range(COLUMNS):
        if from_reserve & guests[column]:
            after = _copy(state, stack)
            build_down_to(after, column, from_reserve, rules)
            lay_from_reserve(after, column, from_reserve, rules)
    for column in range(COLUMNS):
        for source in range(COLUMNS):
            if relaxed.bottoms[source] & guests[column] and (
                source != column or columns_split(rules)
            ):
                after = _copy(state, stack)
                build_down_to(after, column, relaxed.bottoms[source], rules)
                merge(after, source, column, deal, rules)
    if from_reserve & ready:
        _stack_reserve_home(state, stack, from_reserve, rules)


@kernel
def _go_home(relaxed: RelaxedState, column: int, card: int, deal: Deal, rules: RuleFlags) -> None:
    lift(relaxed, column, card, deal, rules)
    send_home(relaxed, card, rules)


@inline
def _stack_reserve_home(state: RelaxedSearch, stack: Array, card: int, rules: RuleFlags) -> None:
    after = _copy(state, stack)
    after.reserve -= 1
    send_home(after, card, rules)
