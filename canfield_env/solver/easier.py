"""Proofs of loss: a position is lost if it is lost even in the easier game of `sketch`.

There a talon card is played only at the moment that another card needs it, so a search that would
take millions of positions in the real game takes hundreds.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.bits import mix
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.pack import BASE_RANK, twins
from canfield_env.engine.state import COLUMNS, Deal, RuleFlags
from canfield_env.engine.structs import Array, Struct
from canfield_env.solver.locks import unlock_talon
from canfield_env.solver.safety import safe_at_home
from canfield_env.solver.seen import Seen, capacity, forget_all, look_up, notes_of, set_notes
from canfield_env.solver.shortcuts import can_knot
from canfield_env.solver.sketch import (
    Sketch,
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

STACK_SIZE = 2048
_MOST_MOVES = 128  # from one sketch
_HOPEFUL = 1  # the notes of a sketch that was on the way to a win; others are lost


class Easier(Struct):
    seen: Seen  # kept from one proof to the next
    sketch: Sketch  # the one whose moves are being listed
    guests: Annotated[Array, np.int64, COLUMNS]  # of each of its columns
    scratch: Sketch
    waiting: int  # how many sketches are on the stack
    searched: int  # how many the last proof met


@kernel
def is_hopeless(
    state: Easier, stack: Array, slots: Array, deal: Deal, rules: RuleFlags, limit: int
) -> bool:
    """Whether `stack[0]` is proved lost within `limit` sketches. The slots must hold so many."""
    if state.seen.filled + limit > capacity(slots):
        forget_all(state.seen, slots)
    state.waiting, state.searched = 1, 0
    while state.waiting:
        sketch = stack[state.waiting - 1]
        if sketch.opened:
            state.waiting -= 1
            continue
        if state.searched >= limit or state.waiting + _MOST_MOVES > len(stack):
            break
        unlock_talon(sketch, deal, rules)
        slot, is_new = _look_up(state, slots, sketch, rules)
        if notes_of(slots, slot) == _HOPEFUL:
            break
        state.sketch = sketch
        sketch.opened = True
        if not is_new:
            continue
        state.searched += 1
        if can_knot(rules) and in_cells(sketch) & BASE_RANK:
            state.scratch = sketch
            if is_knotted(state.scratch):
                continue
        if _is_free(sketch):
            break
        if not _stack_forced_move(state, stack, deal, rules):
            _stack_moves(state, stack, deal, rules)
    if state.waiting and rules.worry_back:
        # Moves can go round in circles, so a sketch left behind may lead back to a hopeful one.
        forget_all(state.seen, slots)
        return False
    for index in range(state.waiting):
        if stack[index].opened:
            set_notes(slots, _look_up(state, slots, stack[index], rules)[0], _HOPEFUL)
    return state.waiting == 0


@inline
def _is_free(sketch: Sketch) -> bool:
    """The easier game is won once the reserve is gone, and the locks are or a space has come."""
    tops = sketch.tops
    return sketch.reserve == 0 and not (sketch.locked and min(tops[0], tops[1], tops[2], tops[3]))


@kernel
def _look_up(state: Easier, slots: Array, sketch: Sketch, rules: RuleFlags) -> tuple[int, bool]:
    """A sketch is too large for a key, so it is hashed, whatever the order of its columns."""
    piles = sketch.talon << 4 | sketch.reserve
    first = mix(piles + mix(sketch.locked + mix(sketch.keys)))
    second = mix(sketch.keys + mix(sketch.locked + mix(piles)))
    for column in range(COLUMNS):
        cards, bottom = sketch.columns[column], sketch.bottoms[column]
        if rules.any_group:
            cards = sketch.columns[0]
        word = mix(cards + 1) + bottom
        first += mix(word)
        second += mix(word ^ cards << 8)
    return look_up(state.seen, slots, first, second)


@inline
def _copy(state: Easier, stack: Array) -> Sketch:
    stack[state.waiting] = state.sketch
    state.waiting += 1
    return stack[state.waiting - 1]  # type: ignore[no-any-return]


@inline
def _on_top(sketch: Sketch, column: int, rules: RuleFlags) -> int:
    """The cards that may be the top of a column."""
    cards = int(sketch.tops[column] & sketch.columns[holder(column, rules)])
    if not rules.any_group and sketch.columns[column] != sketch.bottoms[column]:
        cards &= ~sketch.bottoms[column]
    return cards


@inline
def _stack_forced_move(state: Easier, stack: Array, deal: Deal, rules: RuleFlags) -> bool:
    sketch = state.sketch
    safe = can_go_home(sketch.home | sketch.talon & ~in_cells(sketch)) & ~sketch.home
    if rules.worry_back:
        # Only a card that lies on a host can come back. The reserve's may yet head a column.
        bottoms = sketch.bottoms
        safe &= in_cells(sketch) & ~(bottoms[0] | bottoms[1] | bottoms[2] | bottoms[3])
    else:
        safe = safe_at_home(safe, sketch.home, rules)
    from_reserve = safe & reserve_card(sketch, deal)
    if from_reserve:
        _stack_reserve_home(state, stack, from_reserve, rules)
        return True
    safe &= ~in_two_columns(sketch)
    for column in range(COLUMNS):
        cards = safe & _on_top(sketch, column, rules)
        if cards:
            _go_home(_copy(state, stack), column, cards & -cards, deal, rules)
            return True
    return False


@inline
def _stack_moves(state: Easier, stack: Array, deal: Deal, rules: RuleFlags) -> None:
    """The most promising go last."""
    sketch = state.sketch
    ready = can_go_home(sketch.home | sketch.talon)
    from_reserve = reserve_card(sketch, deal)
    tops = sketch.tops[0] | sketch.tops[1] | sketch.tops[2] | sketch.tops[3]
    # Where runs move freely, a second top of the same rank and colour is never needed first.
    fillers = sketch.talon & ~tops if rules.any_group else sketch.talon
    guests = state.guests
    for column in range(COLUMNS):
        guests[column] = guests_of(sketch, column, fillers, rules)
    for column in range(COLUMNS):
        cards = ready & _on_top(sketch, column, rules)
        if rules.any_group:
            cards |= ready & guests[column] & twins(fillers) & sketch.columns[0] & ~sketch.talon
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
            if sketch.bottoms[source] & guests[column] and (source != column or rules.any_group):
                after = _copy(state, stack)
                build_down_to(after, column, sketch.bottoms[source], rules)
                merge(after, source, column, deal, rules)
    if from_reserve & ready:
        _stack_reserve_home(state, stack, from_reserve, rules)


@kernel
def _go_home(sketch: Sketch, column: int, card: int, deal: Deal, rules: RuleFlags) -> None:
    lift(sketch, column, card, deal, rules)
    send_home(sketch, card, rules)


@inline
def _stack_reserve_home(state: Easier, stack: Array, card: int, rules: RuleFlags) -> None:
    after = _copy(state, stack)
    after.reserve -= 1
    send_home(after, card, rules)
