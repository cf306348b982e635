"""The memory of a search, and how a cap on it is shared out."""

from typing import Annotated, NamedTuple

import numpy as np

from canfield_env.engine.actions import DESTINATIONS
from canfield_env.engine.state import Position
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver.deadline import Sweep
from canfield_env.solver.estimates import VISIT_COUNTERS
from canfield_env.solver.frontier import Frontier
from canfield_env.solver.limits import DEFAULT_MEMORY_MB
from canfield_env.solver.lines import Replay
from canfield_env.solver.relaxation.search import STACK_SIZE, RelaxedSearch
from canfield_env.solver.relaxation.state import RelaxedState
from canfield_env.solver.steps import MOST_FORCED_MOVES, MOST_MOVES_PER_STEP, StepContext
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
    """A position on the way from the start to the one being searched, or to a paused one."""

    position: Position
    untried: Annotated[Array, np.int64, DESTINATIONS]  # the cards still to move, by destination
    draw_untried: bool
    hopeful: bool  # when paused: whether the relaxation had failed to prove it lost
    detours: int  # steps backwards or sideways since a card left the reserve or the talon
    visits: int  # in a best-first search: `count_visit` when it was met
    parent: int
    action: int  # the step from its parent
    entered: int  # the search's count of nodes at that time
    next: int  # when paused: the next node in its queue


class Search(Struct):
    """The nodes from `floor` to `top` are the path of the present dive. Those below are paused."""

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
    style: int  # the present dive's order of moves
    level: int  # the size of the reserve in the queue that it draws on
    pause_at: int
    nodes: int  # how many positions have been met, in the real game and in the relaxation
    max_nodes: int
    most_home: int  # the most cards home in any position met
    passed_over: bool  # whether moves were left out where twins may have been unable to swap
    verdict: int


class Workspace(NamedTuple):
    """Room for one search at a time. It needs no clearing between them."""

    search: Array
    buckets: Array
    nodes: Array
    relaxed_stack: Array
    relaxed_buckets: Array
    line: Array


_FIXED_BYTES = (
    Search.dtype.itemsize
    + STACK_SIZE * RelaxedState.dtype.itemsize
    + MOST_FORCED_MOVES
    + 2 * buckets_for(0) * BYTES_PER_BUCKET
)
_BYTES_PER_NODE = SearchNode.dtype.itemsize + MOST_MOVES_PER_STEP
_BYTES_PER_POSITION = 2 * BUCKETS_PER_KEY * BYTES_PER_BUCKET  # a key in each table


def _room(max_nodes: int, memory_mb: int) -> tuple[int, int]:
    """How many positions and nodes to make room for."""
    memory = memory_mb * 10**6 - _FIXED_BYTES
    fitting = memory // (_BYTES_PER_POSITION + _BYTES_PER_NODE // _POSITIONS_PER_NODE)
    positions = min(max_nodes, fitting)
    nodes = (memory - positions * _BYTES_PER_POSITION) // _BYTES_PER_NODE
    return positions, min(nodes, positions + _SPARE_NODES)


def workspace_bytes(max_nodes: int, memory_mb: int) -> int:
    positions, nodes = _room(max_nodes, memory_mb)
    return _FIXED_BYTES + positions * _BYTES_PER_POSITION + nodes * _BYTES_PER_NODE


def new_workspace(max_nodes: int, memory_mb: int = DEFAULT_MEMORY_MB) -> Workspace:
    """Room for `max_nodes` positions, or for as many as the memory holds."""
    positions, nodes = _room(max_nodes, memory_mb)
    return Workspace(
        search=Search.array(1),
        buckets=np.empty((buckets_for(positions), 2), np.int64),
        nodes=np.empty(nodes, SearchNode.dtype),
        relaxed_stack=np.empty(STACK_SIZE, RelaxedState.dtype),
        relaxed_buckets=np.empty((buckets_for(positions), 2), np.int64),
        line=np.empty(nodes * MOST_MOVES_PER_STEP + MOST_FORCED_MOVES, np.uint8),
    )
