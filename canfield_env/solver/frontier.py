"""The positions that wait to be searched: a queue for each size of the reserve, cheapest first.

The queues take turns, so a large part of the game with no win in it cannot hold up the rest.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.bits import below, has, lowest
from canfield_env.engine.jit import inline
from canfield_env.engine.state import RESERVE_SIZE, Position
from canfield_env.engine.structs import Array, Struct

LEVELS = RESERVE_SIZE + 1
COSTS = 63
_NONE = -1


class Node(Struct):
    position: Position
    places: int  # the talon places still to be tried from here
    number: int  # its row of the trail
    next: int  # the node after it, in its stack or among the free ones


class Frontier(Struct):
    """A stack of nodes for each level and cost."""

    stacks: Annotated[Array, np.int32, LEVELS * COSTS]
    costs: Annotated[Array, np.int64, LEVELS]  # the set of stacks in use, by level
    levels: int  # the set of levels in use
    turn: int
    free: int
    never_used: int


@inline
def empty(frontier: Frontier) -> None:
    for level in range(LEVELS):
        frontier.costs[level] = 0
    frontier.levels = frontier.turn = frontier.never_used = 0
    frontier.free = _NONE


@inline
def claim(frontier: Frontier, nodes: Array) -> int:
    """A node that is not in use. The last one released comes first, as it is still in the cache."""
    node = frontier.free
    if node == _NONE:
        frontier.never_used += 1
        return frontier.never_used - 1
    frontier.free = nodes[node].next
    return node


@inline
def release(frontier: Frontier, nodes: Array, node: int) -> None:
    nodes[node].next, frontier.free = frontier.free, node


@inline
def push(frontier: Frontier, nodes: Array, node: int, level: int, cost: int) -> None:
    stack = level * COSTS + cost
    nodes[node].next = frontier.stacks[stack] if has(frontier.costs[level], cost) else _NONE
    frontier.stacks[stack] = node
    frontier.costs[level] |= 1 << cost
    frontier.levels |= 1 << level


@inline
def pop(frontier: Frontier, nodes: Array, level: int) -> int:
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
    """The next level that has a node; there must be one."""
    frontier.turn = lowest(frontier.levels & ~below(frontier.turn + 1) or frontier.levels)
    return frontier.turn
