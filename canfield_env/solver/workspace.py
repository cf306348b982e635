"""The data structures of a search, and how they share a memory limit."""

from typing import Annotated, NamedTuple

import numpy as np

from canfield_env.engine.actions import DESTINATIONS
from canfield_env.engine.state import Position
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver import DEFAULT_MEMORY_MB
from canfield_env.solver.frontier import VISIT_COUNTERS, Frontier
from canfield_env.solver.lines import Replay
from canfield_env.solver.relaxation import STACK_SIZE, RelaxedSearch, RelaxedState
from canfield_env.solver.shortcuts import Sweep
from canfield_env.solver.steps import MAX_FORCED_MOVES, MAX_MOVES_PER_STEP, StepContext
from canfield_env.solver.transpositions import (
    BUCKETS_PER_KEY,
    BYTES_PER_BUCKET,
    TranspositionTable,
    buckets_for,
)

NO_PARENT = -1

_SPARE_NODES = 8  # so that the smallest limits are reached before the memory is full
_POSITIONS_PER_NODE = 8  # where memory is short; a search keeps about one node for 30 positions


class SearchNode(Struct):
    """A position in the search tree, with the moves that have not been tried from it."""

    position: Position
    untried: Annotated[Array, np.int64, DESTINATIONS]  # the cards still to move, by destination
    draw_untried: bool
    checked: bool  # when paused: whether the relaxation has already failed to prove it lost
    detours: int  # steps backwards or sideways since a card left the reserve or the talon
    visits: int  # in a best-first search: `count_visit` when it was created
    parent: int
    action: int  # the step from its parent
    entered: int  # `Search.node_count` when it was created or resumed
    next: int  # when paused: the next node in its queue


class Search(Struct):
    """The state of a search, apart from its large arrays. It indexes `Workspace.nodes` like this:

    0              floor          unchecked          top
    | paused dives | the path of the current dive ---- | free
    """

    context: StepContext
    start: Position
    transpositions: TranspositionTable
    frontier: Frontier
    relaxation: RelaxedSearch
    sweep: Sweep
    visits: Annotated[Array, np.int32, VISIT_COUNTERS]
    replay: Replay
    floor: int
    top: int
    unchecked: int  # the first node of the path that the relaxation may still prove lost
    style: int  # random bits that vary the current dive's move ordering
    level: int  # the frontier level that the current dive resumes from
    pause_at: int  # the `node_count` at which it ends
    node_count: int  # positions visited, in the real game and in the relaxation
    max_nodes: int
    most_home: int  # the most cards home in any position visited
    skipped_moves: bool  # whether moves were skipped where twins may have been unable to swap
    verdict: int


class Workspace(NamedTuple):
    """All the memory for one search at a time. It need not be cleared between searches."""

    search: Array  # one Search
    buckets: Array  # the transposition table
    nodes: Array  # of SearchNode
    relaxed_stack: Array  # of RelaxedState
    relaxed_buckets: Array  # the relaxation's transposition table
    line: Array  # uint8 actions


_FIXED_BYTES = (
    Search.dtype.itemsize
    + STACK_SIZE * RelaxedState.dtype.itemsize
    + MAX_FORCED_MOVES
    + 2 * buckets_for(0) * BYTES_PER_BUCKET
)
_BYTES_PER_NODE = SearchNode.dtype.itemsize + MAX_MOVES_PER_STEP
_BYTES_PER_POSITION = 2 * BUCKETS_PER_KEY * BYTES_PER_BUCKET  # a key in each table


def _capacities(max_nodes: int, memory_mb: int) -> tuple[int, int]:
    """Return how many (table keys, tree nodes) to allocate."""
    memory = memory_mb * 10**6 - _FIXED_BYTES
    fitting = memory // (_BYTES_PER_POSITION + _BYTES_PER_NODE // _POSITIONS_PER_NODE)
    positions = min(max_nodes, fitting)
    nodes = (memory - positions * _BYTES_PER_POSITION) // _BYTES_PER_NODE
    return positions, min(nodes, positions + _SPARE_NODES)


def workspace_bytes(max_nodes: int, memory_mb: int) -> int:
    """Return the size of the workspace that `new_workspace` would allocate."""
    positions, nodes = _capacities(max_nodes, memory_mb)
    return _FIXED_BYTES + positions * _BYTES_PER_POSITION + nodes * _BYTES_PER_NODE


def new_workspace(max_nodes: int, memory_mb: int = DEFAULT_MEMORY_MB) -> Workspace:
    """Allocate for `max_nodes` positions, or for as many as fit in `memory_mb`."""
    positions, nodes = _capacities(max_nodes, memory_mb)
    return Workspace(
        search=Search.array(1),
        buckets=np.empty((buckets_for(positions), 2), np.int64),
        nodes=np.empty(nodes, SearchNode.dtype),
        relaxed_stack=np.empty(STACK_SIZE, RelaxedState.dtype),
        relaxed_buckets=np.empty((buckets_for(positions), 2), np.int64),
        line=np.empty(nodes * MAX_MOVES_PER_STEP + MAX_FORCED_MOVES, np.uint8),
    )
