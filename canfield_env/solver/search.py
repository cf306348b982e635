"""The solver's main loop: many short depth-first searches, called *dives*.

A dive tries moves in a heuristic order for a few hundred positions. Its path then goes into the
`frontier`, and the next dive resumes from a node there. A position is dropped only if it has been
seen before or is proved lost, so the game is lost when no node is left.
"""

from typing import Annotated, NamedTuple

import numpy as np

from canfield_env.engine.actions import DESTINATIONS, DRAW, HOME, SPACE, action_for, movable
from canfield_env.engine.legal import can_draw, fits_home
from canfield_env.engine.pack import (
    ALL_CARDS,
    BASE_RANK,
    CROSSED,
    STRAIGHT,
    other_colour,
    rank_above,
)
from canfield_env.engine.play import automatic_home_card
from canfield_env.engine.state import (
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    cards_on,
    is_won,
    reserve_top,
    tableau,
    talon_cards,
    talon_place,
)
from canfield_env.engine.stock import cards_at, last_in_talon
from canfield_env.jit.bits import count, has, lowest, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver import DEFAULT_MEMORY_MB
from canfield_env.solver.frontier import (
    VISIT_COUNTERS,
    Frontier,
    clear_frontier,
    cost_of,
    count_visit,
    is_best_first,
    is_setback,
    next_level,
    pop,
    push,
)
from canfield_env.solver.lines import Replay, shorten
from canfield_env.solver.relaxation import (
    STACK_SIZE,
    RelaxedSearch,
    RelaxedState,
    is_lost_in_relaxation,
    lock_talon,
    relax,
)
from canfield_env.solver.shortcuts import (
    BEST_SCORE,
    DEADLINE,
    KNOTS,
    LATE_SPLIT,
    LOCKS,
    MAX_FORCED_MOVES,
    MAX_MOVES_PER_STEP,
    REACH,
    RELAXATION,
    TWINS,
    StepContext,
    Sweep,
    is_one_long_column,
    knotted_cards,
    make_forced_moves,
    make_move,
    runs_out_of_passes,
    take_step,
    useful_moves,
)
from canfield_env.solver.transpositions import (
    BUCKETS_PER_KEY,
    BYTES_PER_BUCKET,
    EVERY_PLACE,
    TranspositionTable,
    buckets_for,
    capacity,
    clear_table,
    record_visit,
)

# --- The memory of a search ---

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


# --- The main loop ---

# The first three are indexes into `solving.VERDICTS`.
UNKNOWN, WON, LOST, UNFINISHED, NOT_STARTED = range(5)

_NODES_PER_CALL = 200_000  # Python handles Ctrl-C only between kernel calls
_NODES_PER_DIVE = 500
_FREE_DETOURS = 2  # a dive is paused only for detours beyond these


@kernel
def search_each(
    positions: Array,
    deals: Array,
    rules: RuleFlags,
    shortcuts: int,
    max_nodes: int,
    verdicts: Array,
    node_counts: Array,
    workspace: Workspace,
) -> bool:
    """Search each game whose verdict is NOT_STARTED. Return False if it must be called again.

    The arrays have one row for each game. A search adds the positions that it visits to its
    game's `node_counts`, and stops when that reaches `max_nodes`.
    """
    state: Search = workspace.search[0]
    visited = 0
    for row in range(len(positions)):
        resume = verdicts[row] == UNFINISHED
        if resume or verdicts[row] == NOT_STARTED:
            if visited >= _NODES_PER_CALL:
                return False
            limit = max_nodes - node_counts[row]
            verdicts[row] = search(
                positions[row], deals[row], rules, shortcuts, limit, resume, workspace
            )
            if verdicts[row] == UNFINISHED:
                return False
            node_counts[row] += state.node_count
            visited += state.node_count
    return True


@kernel
def search(
    position: Position,
    deal: Deal,
    rules: RuleFlags,
    shortcuts: int,
    max_nodes: int,
    resume: bool,
    workspace: Workspace,
) -> int:
    """Search `position` for a win, and return WON, LOST, UNKNOWN or UNFINISHED.

    UNKNOWN means that `max_nodes` or the memory ran out. UNFINISHED means that the call has used
    its share of time: call again with `resume` to continue.
    """
    state: Search = workspace.search[0]
    if not resume:
        state.start, state.context.deal, state.context.rules = position, deal, rules
        state.context.shortcuts, state.node_count, state.max_nodes = shortcuts, 0, max_nodes
        state.context.any_group_rules = rules
        state.context.any_group_rules.any_group = True
        state.most_home = 0
        _restart(state, workspace)
    until = state.node_count + _NODES_PER_CALL
    nodes, context = workspace.nodes, state.context
    while state.verdict == UNKNOWN:
        if state.top < state.floor and not (state.frontier.levels or state.skipped_moves):
            state.verdict = LOST  # nothing is left on the path or in the frontier
        elif state.top >= state.floor and not _has_untried(nodes[state.top]):
            state.top -= 1  # backtrack
            state.unchecked = min(state.unchecked, state.top + 1)
        elif _is_at_limit(workspace):
            break
        elif state.node_count >= until:
            return UNFINISHED
        elif state.top >= state.floor:  # a dive is in progress
            if (
                _try_a_move(state, nodes, workspace.buckets, workspace.line)
                and state.verdict != WON
            ):
                pausing = _should_pause(state, nodes)
                if _is_worth_a_proof(state, nodes):
                    _drop_lost_nodes(state, workspace)
                if pausing:
                    _pause(state, nodes)
        elif state.frontier.levels:
            _resume(state, nodes)
        else:  # TWINS skipped moves that it may not cover, so the loss is not yet proved
            context.shortcuts &= ~(TWINS | LATE_SPLIT)
            _restart(state, workspace)
    return state.verdict


@inline
def _is_at_limit(workspace: Workspace) -> bool:
    """Return whether `max_nodes` is reached, or one more position would not fit in memory."""
    state: Search = workspace.search[0]
    room = min(
        capacity(workspace.buckets) - state.transpositions.filled,
        len(workspace.nodes) - state.top - 2,
    )
    return state.node_count >= state.max_nodes or room <= 0


@kernel
def write_line(workspace: Workspace) -> int:
    """Write the win just found to `workspace.line`, shortened, and return its length."""
    state: Search = workspace.search[0]
    context, line, position = state.context, workspace.line, state.replay.now
    # Collect the steps at the end of `line`, and then replay them into its start as moves.
    first, node = len(line), workspace.nodes[state.top]
    while node.parent != NO_PARENT:
        first -= 1
        line[first] = node.action
        node = workspace.nodes[node.parent]
    state.replay.now = state.start
    _make_opening_moves(position, context, line)
    for index in range(first, len(line)):
        take_step(position, context, np.int64(line[index]), line)  # type: ignore[arg-type]
    return shorten(state.start, context.deal, context.rules, line, context.written, state.replay)


@kernel
def _restart(state: Search, workspace: Workspace) -> None:
    """Clear the tables and the frontier, and make the start position the root node."""
    clear_table(state.transpositions, workspace.buckets)
    clear_table(state.relaxation.transpositions, workspace.relaxed_buckets)
    clear_frontier(state.frontier)
    if is_best_first(state.context.rules):
        for counter in range(VISIT_COUNTERS):
            state.visits[counter] = 0
    state.verdict, state.skipped_moves = UNKNOWN, False
    state.floor = state.unchecked = state.style = state.level = 0
    state.top = -1
    state.pause_at = state.node_count + _NODES_PER_DIVE
    root: SearchNode = workspace.nodes[0]
    root.position, root.parent, root.detours = state.start, NO_PARENT, 0
    _make_opening_moves(root.position, state.context, workspace.line)
    _enter(state, workspace.buckets, root)


@kernel
def _make_opening_moves(position: Position, context: StepContext, line: Array) -> None:
    context.written = 0
    # Only at the deal can an automatic move be waiting, and the first draw would set it off.
    if context.shortcuts & REACH and automatic_home_card(position, context.rules):
        make_move(position, context, np.int64(DRAW), line)  # type: ignore[arg-type]
    make_forced_moves(position, context, line)


@inline
def _try_a_move(state: Search, nodes: Array, buckets: Array, line: Array) -> bool:
    """Take the best untried step from the top node. Return whether it led to a new node."""
    node, child, context = nodes[state.top], nodes[state.top + 1], state.context
    child.action = _take_untried(node, context.deal, context.rules, state.style)
    child.position, child.parent = node.position, state.top
    context.written = 0
    take_step(child.position, context, child.action, line)
    child.detours = _detours(node, child)
    return _enter(state, buckets, child)


@inline
def _should_pause(state: Search, nodes: Array) -> bool:
    """Return whether the dive is used up, or its last step made the position worse.

    Without the second test, wins would come at the end of very long, wandering lines.
    """
    node, rules = nodes[state.top], state.context.rules
    parent, is_over = nodes[node.parent], state.node_count >= state.pause_at
    if is_best_first(rules):
        detours = node.detours - parent.detours
        return _has_untried(node) and (
            is_over or is_setback(parent.position, node.position, detours, rules)
        )
    return bool(is_over or node.detours > max(parent.detours, _FREE_DETOURS))


@inline
def _detours(parent: SearchNode, child: SearchNode) -> int:
    before, after = parent.position, child.position
    if before.talon != after.talon or before.reserve != after.reserve:
        return 0
    forwards = after.home > before.home or count(after.tops) < count(before.tops)
    return parent.detours + (not forwards and child.action != DRAW)


@kernel
def _enter(state: Search, buckets: Array, node: SearchNode) -> bool:
    """Push `node` onto the path and list its moves. Return False if it is a repeat."""
    position, context = node.position, state.context
    places = record_visit(
        state.transpositions, buckets, position, context.rules.draw, context.shortcuts
    )
    if not places:
        return False
    state.top += 1
    state.node_count += 1
    node.entered = state.node_count
    state.most_home = max(state.most_home, count(position.home))
    if is_won(position):
        state.verdict = WON

    moves = useful_moves(position, context)
    node.draw_untried = not context.shortcuts & REACH and can_draw(position)
    skipped = 0
    if places != EVERY_PLACE:
        from_talon = talon_cards(position, context.deal) & movable(moves)
        skipped = from_talon & ~cards_at(position, context.deal, places, from_talon)
    if context.shortcuts & TWINS and is_one_long_column(position):
        skipped |= tableau(position) & ~position.tops
        state.skipped_moves = True
    if _is_plainly_lost(state, position):
        skipped, node.draw_untried = ALL_CARDS, False
    elif is_best_first(context.rules):
        node.visits = count_visit(state.visits, position)
    for destination in range(DESTINATIONS):
        node.untried[destination] = moves[destination] & ~skipped
    return True


@inline
def _pause(state: Search, nodes: Array) -> None:
    """Move every node of the dive's path that has untried moves to the frontier."""
    for index in range(state.floor, state.top + 1):
        node: SearchNode = nodes[index]
        state.level = node.position.reserve
        if _has_untried(node):
            node.checked = index < state.unchecked
            cost = cost_of(
                node.position, node.detours, node.visits, state.context.rules, mix(index)
            )
            push(state.frontier, nodes, index, state.level, cost)
    state.floor = state.top + 1


@inline
def _resume(state: Search, nodes: Array) -> None:
    """Continue from the cheapest paused node of this level or, for a new dive, of the next."""
    frontier = state.frontier
    if state.node_count >= state.pause_at or not has(frontier.levels, state.level):
        state.level = next_level(frontier)
        state.style = mix(state.node_count)
        state.pause_at = state.node_count + _NODES_PER_DIVE
    state.top = state.floor
    nodes[state.top] = nodes[pop(frontier, nodes, state.level)]
    nodes[state.top].entered = state.node_count
    state.unchecked = state.top + nodes[state.top].checked


# --- Move ordering, which affects only how soon a win is found ---

# The bits of `Search.style`. Each dive gets random ones, so no bad ordering spoils them all.
_TALON_HOME_FIRST = 1
_LOW_RANK_FIRST = 2


@inline
def _has_untried(node: SearchNode) -> bool:
    untried = node.untried
    return bool(untried[0] | untried[1] | untried[2] | untried[3]) or node.draw_untried


@inline
def _take_untried(node: SearchNode, deal: Deal, rules: RuleFlags, style: int) -> int:
    """Remove and return the node's most promising untried move. There must be one."""
    position, untried = node.position, node.untried
    to_host = untried[STRAIGHT] | untried[CROSSED]
    not_to_space = untried[HOME] | to_host
    movable = not_to_space | untried[SPACE]
    if not movable:
        node.draw_untried = False
        return DRAW
    from_reserve, talon = reserve_top(position, deal), talon_cards(position, deal)
    destination = HOME
    # First choice: empty a column, play the reserve's top, or go home from outside the talon.
    cards = not_to_space & position.bottoms or movable & from_reserve or untried[HOME] & ~talon
    if not cards and rules.top_or_whole:  # uncover a card that fits home
        cards = movable & cards_on(position, fits_home(position.home))
    if not cards:  # lay a host for the reserve's top or a bottom card, or else any talon card
        hosts_wanted = other_colour(rank_above(from_reserve | position.bottoms))
        cards = to_host & hosts_wanted & (talon | position.home)
        if cards:
            destination = STRAIGHT
        else:
            to_home = untried[HOME] if style & _TALON_HOME_FIRST else 0
            cards = to_home or not_to_space & talon or movable & talon
            if position.passes_left:
                cards = _soonest(not_to_space & talon or cards, position, deal)
            elif not style & _LOW_RANK_FIRST:
                cards = last_in_talon(cards, deal)
    card = lowest(cards or movable)
    while not has(untried[destination], card):
        destination += 1
    untried[destination] &= ~(1 << card)
    return action_for(card, destination)


@inline
def _soonest(cards: int, position: Position, deal: Deal) -> int:
    """Return the one of these talon cards that draws bring up first, as a set."""
    soonest, least = 0, 2 * STOCK_SIZE
    while cards:
        ahead = talon_place(position, deal, lowest(cards)) - position.waste
        ahead += STOCK_SIZE if ahead < 0 else 0
        if ahead < least:
            soonest, least = cards & -cards, ahead
        cards &= cards - 1
    return soonest


# --- Pruning: when to try to prove a position lost ---

_MAX_STATES_PER_PROOF = 200_000
_NODES_OF_AN_EASY_SEARCH = 1000


@inline
def _is_plainly_lost(state: Search, position: Position) -> bool:
    """Run the proofs of loss that are cheap enough for every position: knots and the deadline."""
    context = state.context
    covered_bases = tableau(position) & ~position.tops & BASE_RANK
    if context.shortcuts & KNOTS and covered_bases and knotted_cards(position):
        return True
    if not context.shortcuts & DEADLINE:
        return False
    return runs_out_of_passes(state.sweep, position, context.deal, context.rules) and not (
        context.shortcuts & BEST_SCORE and count(state.sweep.home) > state.most_home
    )


@inline
def _is_worth_a_proof(state: Search, nodes: Array) -> bool:
    """Return whether a node on the path has been searched long enough to try the relaxation."""
    waited = state.node_count - nodes[state.unchecked].entered
    return bool(state.context.shortcuts & RELAXATION and waited >= 2 * _nodes_before_proof(state))


@inline
def _nodes_before_proof(state: Search) -> int:
    """Return how many positions to search under a node before trying to prove it lost."""
    return 32 if state.node_count < _NODES_OF_AN_EASY_SEARCH else 3


@kernel
def _drop_lost_nodes(state: Search, workspace: Workspace) -> None:
    """Cut the path at the first node that the relaxation proves lost.

    Every node after a lost one is lost too, so the first is found by bisection.
    """
    probe = state.top
    while state.node_count - workspace.nodes[probe].entered < _nodes_before_proof(state):
        probe -= 1
    context, stack, buckets = state.context, workspace.relaxed_stack, workspace.relaxed_buckets
    first_lost, before = probe + 1, state.node_count
    while state.unchecked < first_lost:
        position = workspace.nodes[probe].position
        relax(stack[0], position, context.deal, context.rules)
        if context.shortcuts & LOCKS:
            lock_talon(stack[0], position, context.deal, context.rules)
        limit = min(_MAX_STATES_PER_PROOF, capacity(buckets), state.max_nodes - state.node_count)
        if is_lost_in_relaxation(
            state.relaxation, stack, buckets, context.deal, context.rules, limit
        ):
            first_lost, state.top = probe, probe - 1
        else:
            state.unchecked = probe + 1
        state.node_count += state.relaxation.searched
        probe = (state.unchecked + first_lost) // 2
    # Proofs count towards the limit, but not as time spent in this dive or under these nodes.
    state.pause_at += state.node_count - before
    for index in range(state.unchecked, state.top + 1):
        workspace.nodes[index].entered += state.node_count - before
