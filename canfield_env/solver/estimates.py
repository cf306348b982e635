"""How unpromising a position looks. This decides only which paused position goes on next."""

import math
from typing import NamedTuple

from canfield_env.engine.pack import BASE_RANK, CARDS
from canfield_env.engine.state import Position, RuleFlags, tableau
from canfield_env.jit.bits import count, mix
from canfield_env.jit.compiler import inline
from canfield_env.jit.structs import Array

VISIT_COUNTERS = 4096
_POINTS_PER_COST = 32


class _Points(NamedTuple):
    """What a best-first search counts against a position, for each of these."""

    column_card: int
    talon_card: int
    column: int
    covered_base_card: int  # the cards on it may have to come off one by one
    detour: int
    waste_card: int
    spent_pass: int
    doubled_visits: int  # of its talon and reserve, so that others get their turn
    patience: int  # a dive is paused at a step that adds more points than this


# Tuned on validation deals.
_UNLIMITED = _Points(10, 0, 0, 20, 120, 0, 0, 8, patience=100)
_UNLIMITED_ENDGAME = _Points(0, 24, 30, 160, 8, 0, 0, 8, patience=400)
_LIMITED = _Points(7, 23, 0, 30, 9, 9, 245, 18, patience=11)
_LIMITED_ENDGAME = _Points(1, 36, 8, 30, 6, 6, 228, 10, patience=360)


@inline
def is_best_first(rules: RuleFlags) -> bool:
    """Under these rules most lines are lost long before they end, so long dives are wasted."""
    return rules.top_or_whole or rules.passes > 0


@inline
def _points_for(position: Position) -> _Points:
    if position.passes_left:
        return _LIMITED if position.reserve else _LIMITED_ENDGAME
    return _UNLIMITED if position.reserve else _UNLIMITED_ENDGAME


@inline
def _points_against(position: Position, detours: int, rules: RuleFlags) -> int:
    points, in_columns = _points_for(position), tableau(position)
    return (
        points.column_card * count(in_columns)
        + points.talon_card * count(position.talon)
        + points.column * count(position.tops)
        + points.covered_base_card * count(in_columns & ~position.tops & BASE_RANK)
        + points.detour * detours
        + points.waste_card * position.waste
        + points.spent_pass * (rules.passes - position.passes_left)
    )


@inline
def is_setback(before: Position, after: Position, detours: int, rules: RuleFlags) -> bool:
    """Whether a step that added so many `detours` should pause a best-first dive."""
    added = _points_against(after, detours, rules) - _points_against(before, 0, rules)
    return added > _points_for(after).patience


@inline
def count_visit(visits: Array, position: Position) -> int:
    """About how many positions have now been met with this talon and this reserve."""
    counter = mix(position.talon << 4 | position.reserve) & VISIT_COUNTERS - 1
    visits[counter] += 1
    return int(visits[counter])


@inline
def cost_of(position: Position, detours: int, visits: int, rules: RuleFlags, noise: int) -> int:
    if is_best_first(rules):
        crowding = int(_points_for(position).doubled_visits * math.log2(visits))
        points = _points_against(position, detours, rules) + crowding
        return (points + (noise & _POINTS_PER_COST - 1)) // _POINTS_PER_COST
    # While the reserve lasts, short columns keep the most choices open. Then, home is the aim.
    in_the_way = count(tableau(position)) if position.reserve else CARDS - count(position.home)
    return in_the_way + 2 * detours + (noise & 3)
