"""The frontier: the nodes at which a dive was paused, and the order in which they are resumed.

There is one priority queue for each *level*, which is the size of the reserve. The levels take
turns, so a large part of the game with no win in it cannot starve the rest. Within a level, the
node of lowest heuristic cost goes first. Nothing here affects a verdict, only how soon it comes.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from canfield_env.engine.pack import BASE_RANK, CARDS
from canfield_env.engine.state import RESERVE_SIZE, Position, RuleFlags, tableau
from canfield_env.jit.bits import below, count, has, lowest, mix
from canfield_env.jit.compiler import inline
from canfield_env.jit.structs import Array, Struct

LEVELS = RESERVE_SIZE + 1
COSTS = 63
_NONE = -1


class Frontier(Struct):
    """Bucket queues: a stack of nodes for each level and cost, linked by `SearchNode.next`."""

    stacks: Annotated[Array, np.int32, LEVELS * COSTS]
    costs: Annotated[Array, np.int64, LEVELS]  # for each level, the set of costs that have a node
    levels: int  # the set of levels that have a node
    turn: int  # the level whose turn came last


@inline
def clear_frontier(frontier: Frontier) -> None:
    for level in range(LEVELS):
        frontier.costs[level] = 0
    frontier.levels = frontier.turn = 0


@inline
def push(frontier: Frontier, nodes: Array, node: int, level: int, cost: int) -> None:
    cost = min(cost, COSTS - 1)
    stack = level * COSTS + cost
    nodes[node].next = frontier.stacks[stack] if has(frontier.costs[level], cost) else _NONE
    frontier.stacks[stack] = node
    frontier.costs[level] |= 1 << cost
    frontier.levels |= 1 << level


@inline
def pop(frontier: Frontier, nodes: Array, level: int) -> int:
    """Remove and return the cheapest node of `level`, which must not be empty."""
    cost = lowest(frontier.costs[level])
    node = int(frontier.stacks[level * COSTS + cost])
    frontier.stacks[level * COSTS + cost] = nodes[node].next
    if nodes[node].next == _NONE:
        frontier.costs[level] &= ~(1 << cost)
        if not frontier.costs[level]:
            frontier.levels &= ~(1 << level)
    return node


@inline
def next_level(frontier: Frontier) -> int:
    """Advance to the next level that has a node, in round-robin order. There must be one."""
    frontier.turn = lowest(frontier.levels & ~below(frontier.turn + 1) or frontier.levels)
    return frontier.turn


# --- The cost of a position ---

VISIT_COUNTERS = 4096
_PENALTY_PER_COST = 32


class _Weights(NamedTuple):
    """The penalty that a best-first search gives a position for each of these features."""

    column_card: int
    talon_card: int
    column: int
    covered_base_card: int  # the cards on it may have to come off one by one
    detour: int
    waste_card: int
    spent_pass: int
    doubled_visits: int  # for each doubling of `count_visit`, to encourage exploration
    max_increase: int  # not a weight: a step that adds more penalty than this pauses a dive


# For unlimited or limited passes, before and after the reserve is gone. Tuned on validation deals.
_UNLIMITED = _Weights(10, 0, 0, 20, 120, 0, 0, 8, max_increase=100)
_UNLIMITED_ENDGAME = _Weights(0, 24, 30, 160, 8, 0, 0, 8, max_increase=400)
_LIMITED = _Weights(7, 23, 0, 30, 9, 9, 245, 18, max_increase=11)
_LIMITED_ENDGAME = _Weights(1, 36, 8, 30, 6, 6, 228, 10, max_increase=360)


@inline
def is_best_first(rules: RuleFlags) -> bool:
    """Return whether dives should pause as soon as their position gets worse.

    Under these rules most lines are lost long before they end, so long dives are wasted.
    """
    return rules.top_or_whole or rules.passes > 0


@inline
def _weights_for(position: Position) -> _Weights:
    if position.passes_left:
        return _LIMITED if position.reserve else _LIMITED_ENDGAME
    return _UNLIMITED if position.reserve else _UNLIMITED_ENDGAME


@inline
def _penalty(position: Position, detours: int, rules: RuleFlags) -> int:
    """Return how unpromising a position looks: a weighted sum of its features."""
    weights, in_columns = _weights_for(position), tableau(position)
    return (
        weights.column_card * count(in_columns)
        + weights.talon_card * count(position.talon)
        + weights.column * count(position.tops)
        + weights.covered_base_card * count(in_columns & ~position.tops & BASE_RANK)
        + weights.detour * detours
        + weights.waste_card * position.waste
        + weights.spent_pass * (rules.passes - position.passes_left)
    )


@inline
def is_setback(before: Position, after: Position, detours: int, rules: RuleFlags) -> bool:
    """Return whether a step that added `detours` is bad enough to pause a best-first dive."""
    added = _penalty(after, detours, rules) - _penalty(before, 0, rules)
    return added > _weights_for(after).max_increase


@inline
def count_visit(visits: Array, position: Position) -> int:
    """Count a visit to this talon and reserve, and return their total. Hashes may collide."""
    counter = mix(position.talon << 4 | position.reserve) & VISIT_COUNTERS - 1
    visits[counter] += 1
    return int(visits[counter])


@inline
def cost_of(position: Position, detours: int, visits: int, rules: RuleFlags, noise: int) -> int:
    """Return the priority of a paused node, lowest first. `noise` breaks ties at random."""
    if is_best_first(rules):
        crowding = int(_weights_for(position).doubled_visits * math.log2(visits))
        penalty = _penalty(position, detours, rules) + crowding
        return (penalty + (noise & _PENALTY_PER_COST - 1)) // _PENALTY_PER_COST
    # While the reserve lasts, short columns keep the most choices open. After it, cards home count.
    in_the_way = count(tableau(position)) if position.reserve else CARDS - count(position.home)
    return in_the_way + 2 * detours + (noise & 3)
