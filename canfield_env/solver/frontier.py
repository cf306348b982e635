"""Paused parts of the search: a queue for each size of the reserve, cheapest first.

The queues take turns, so a large part of the game with no win in it cannot hold up the rest.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.state import RESERVE_SIZE
from canfield_env.jit.bits import below, has, lowest
from canfield_env.jit.compiler import inline
from canfield_env.jit.structs import Array, Struct

LEVELS = RESERVE_SIZE + 1
COSTS = 63
_NONE = -1


class Frontier(Struct):
    """A stack of nodes for each level and cost, linked by their field `next`."""

    stacks: Annotated[Array, np.int32, LEVELS * COSTS]
    costs: Annotated[Array, np.int64, LEVELS]  # the set of stacks in use, by level
    levels: int  # the set of levels in use
    turn: int


@inline
def empty(frontier: Frontier) -> None:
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
    """The cheapest node of a level that is in use."""
    cost = lowest(frontier.costs[level])
    node = int(frontier.stacks[level * COSTS + cost])
    frontier.stacks[level * COSTS + cost] = nodes[node].next
    if nodes[node].next == _NONE:
        frontier.costs[level] &= ~(1 << cost)
        if not frontier.costs[level]:
            frontier.levels &= ~(1 << level)
    return node


@inline
def next_turn(frontier: Frontier) -> int:
    """The next level in use, going round; there must be one."""
    frontier.turn = lowest(frontier.levels & ~below(frontier.turn + 1) or frontier.levels)
    return frontier.turn
