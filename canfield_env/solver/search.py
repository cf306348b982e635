"""The search: short depth-first dives, each going on from a position where another was paused.

No position is dropped unless it is proved lost, so the game is lost when none is left.
"""

import numpy as np

from canfield_env.engine.actions import DESTINATIONS, DRAW, movable
from canfield_env.engine.legal import can_draw
from canfield_env.engine.pack import ALL_CARDS
from canfield_env.engine.play import due_home
from canfield_env.engine.state import Deal, Position, RuleFlags, is_won, tableau, talon_cards
from canfield_env.engine.stock import wanted_at
from canfield_env.jit.bits import count, has, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.solver.estimates import (
    VISIT_COUNTERS,
    cost_of,
    count_visit,
    is_best_first,
    is_setback,
)
from canfield_env.solver.frontier import empty, next_turn, pop, push
from canfield_env.solver.lines import shorten
from canfield_env.solver.ordering import has_untried, take_untried
from canfield_env.solver.pruning import drop_hopeless, is_plainly_lost, is_worth_a_proof
from canfield_env.solver.shortcuts import LATE_SPLIT, REACH, TWINS
from canfield_env.solver.steps import (
    StepContext,
    is_lone_ring,
    make_forced_moves,
    make_move,
    take_step,
    useful_moves,
)
from canfield_env.solver.transpositions import EVERY_PLACE, capacity, forget_all, meet
from canfield_env.solver.workspace import NO_PARENT, Search, SearchNode, Workspace

UNKNOWN, WON, LOST, UNFINISHED = range(4)  # the first three are indexes of `solving.VERDICTS`

_NODES_PER_CALL = 200_000  # Python hears Ctrl-C only between calls
_NODES_PER_DIVE = 500
_FREE_DETOURS = 2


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
    """WON, LOST, UNKNOWN at the limit, or UNFINISHED if it must be called again to `resume`."""
    state: Search = workspace.search[0]
    if not resume:
        state.start, state.context.deal, state.context.rules = position, deal, rules
        state.context.shortcuts, state.nodes, state.max_nodes = shortcuts, 0, max_nodes
        state.context.any_group_rules = rules
        state.context.any_group_rules.any_group = True
        state.most_home = 0
        _start_afresh(state, workspace)
    until = state.nodes + _NODES_PER_CALL
    nodes, context = workspace.nodes, state.context
    while state.verdict == UNKNOWN:
        if state.top < state.floor and not (state.frontier.levels or state.passed_over):
            state.verdict = LOST
        elif state.top >= state.floor and not has_untried(nodes[state.top]):
            state.top -= 1
            state.unchecked = min(state.unchecked, state.top + 1)
        elif _is_at_limit(workspace):
            break
        elif state.nodes >= until:
            return UNFINISHED
        elif state.top >= state.floor:
            if (
                _try_a_move(state, nodes, workspace.buckets, workspace.line)
                and state.verdict != WON
            ):
                pausing = _should_pause(state, nodes)
                if is_worth_a_proof(state, nodes):
                    drop_hopeless(state, workspace)
                if pausing:
                    _pause(state, nodes)
        elif state.frontier.levels:
            _resume(state, nodes)
        else:
            context.shortcuts &= ~(TWINS | LATE_SPLIT)
            _start_afresh(state, workspace)
    return state.verdict


@inline
def _is_at_limit(workspace: Workspace) -> bool:
    """Whether the limit of positions is reached, or one more would not fit in memory."""
    state: Search = workspace.search[0]
    room = min(
        capacity(workspace.buckets) - state.transpositions.filled,
        len(workspace.nodes) - state.top - 2,
    )
    return state.nodes >= state.max_nodes or room <= 0


@kernel
def write_line(workspace: Workspace) -> int:
    """Put the shortened actions of the win just found in `workspace.line`. Returns their number."""
    state: Search = workspace.search[0]
    context, line, position = state.context, workspace.line, state.replay.now
    # The steps wait at the end of the line, which has room for them and for what they become.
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
def _start_afresh(state: Search, workspace: Workspace) -> None:
    forget_all(state.transpositions, workspace.buckets)
    forget_all(state.relaxation.transpositions, workspace.relaxed_buckets)
    empty(state.frontier)
    if is_best_first(state.context.rules):
        for counter in range(VISIT_COUNTERS):
            state.visits[counter] = 0
    state.verdict, state.passed_over = UNKNOWN, False
    state.floor = state.unchecked = state.style = state.level = 0
    state.top = -1
    state.pause_at = state.nodes + _NODES_PER_DIVE
    root: SearchNode = workspace.nodes[0]
    root.position, root.parent, root.detours = state.start, NO_PARENT, 0
    _make_opening_moves(root.position, state.context, workspace.line)
    _enter(state, workspace.buckets, root)


@kernel
def _make_opening_moves(position: Position, context: StepContext, line: Array) -> None:
    context.written = 0
    # Only at the deal can an automatic move be waiting, and the first press would set it off.
    if context.shortcuts & REACH and due_home(position, context.rules):
        make_move(position, context, np.int64(DRAW), line)  # type: ignore[arg-type]
    make_forced_moves(position, context, line)


@inline
def _try_a_move(state: Search, nodes: Array, buckets: Array, line: Array) -> bool:
    """Whether the move has led to a new node."""
    node, child, context = nodes[state.top], nodes[state.top + 1], state.context
    child.action = take_untried(node, context.deal, context.rules, state.style)
    child.position, child.parent = node.position, state.top
    context.written = 0
    take_step(child.position, context, child.action, line)
    child.detours = _detours(node, child)
    return _enter(state, buckets, child)


@inline
def _should_pause(state: Search, nodes: Array) -> bool:
    """A dive that wanders is paused too, or its wins would come at the end of very long lines."""
    node, rules = nodes[state.top], state.context.rules
    parent, is_over = nodes[node.parent], state.nodes >= state.pause_at
    if is_best_first(rules):
        detours = node.detours - parent.detours
        return has_untried(node) and (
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
    """Add the node after the top one to the path, unless nothing about its position is new."""
    position, context = node.position, state.context
    places = meet(state.transpositions, buckets, position, context.rules.draw, context.shortcuts)
    if not places:
        return False
    state.top += 1
    state.nodes += 1
    node.entered = state.nodes
    state.most_home = max(state.most_home, count(position.home))
    if is_won(position):
        state.verdict = WON

    moves = useful_moves(position, context)
    node.draw_untried = not context.shortcuts & REACH and can_draw(position)
    left_out = 0
    if places != EVERY_PLACE:
        from_talon = talon_cards(position, context.deal) & movable(moves)
        left_out = from_talon & ~wanted_at(position, context.deal, places, from_talon)
    if context.shortcuts & TWINS and is_lone_ring(position):
        left_out |= tableau(position) & ~position.tops
        state.passed_over = True
    if is_plainly_lost(state, position):
        left_out, node.draw_untried = ALL_CARDS, False
    elif is_best_first(context.rules):
        node.visits = count_visit(state.visits, position)
    for destination in range(DESTINATIONS):
        node.untried[destination] = moves[destination] & ~left_out
    return True


@inline
def _pause(state: Search, nodes: Array) -> None:
    """Queue the whole path."""
    for index in range(state.floor, state.top + 1):
        node: SearchNode = nodes[index]
        state.level = node.position.reserve
        if has_untried(node):
            node.hopeful = index < state.unchecked
            cost = cost_of(
                node.position, node.detours, node.visits, state.context.rules, mix(index)
            )
            push(state.frontier, nodes, index, state.level, cost)
    state.floor = state.top + 1


@inline
def _resume(state: Search, nodes: Array) -> None:
    """Go on at the level where the dive is, or start a dive at the next level in turn."""
    frontier = state.frontier
    if state.nodes >= state.pause_at or not has(frontier.levels, state.level):
        state.level = next_turn(frontier)
        state.style = mix(state.nodes)
        state.pause_at = state.nodes + _NODES_PER_DIVE
    state.top = state.floor
    nodes[state.top] = nodes[pop(frontier, nodes, state.level)]
    nodes[state.top].entered = state.nodes
    state.unchecked = state.top + nodes[state.top].hopeful
