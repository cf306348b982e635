"""The search: best first, and complete, as every position that it meets is searched in the end."""

from typing import Annotated, NamedTuple

import numpy as np

from canfield_env.engine.actions import ACTIONS, DESTINATIONS, DRAW, action_for
from canfield_env.engine.bits import below, count, has, lowest, mix
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.legal import can_draw
from canfield_env.engine.play import due_home
from canfield_env.engine.state import (
    Deal,
    Position,
    RuleFlags,
    is_won,
    position_key,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import wanted_at
from canfield_env.engine.structs import Array, Struct
from canfield_env.solver.frontier import (
    COSTS,
    LEVELS,
    Frontier,
    Node,
    claim,
    empty,
    next_turn,
    pop,
    push,
    release,
)
from canfield_env.solver.lines import Replay, shorten
from canfield_env.solver.seen import EVERY_PLACE, Seen, forget_all, meet, slots_for
from canfield_env.solver.shortcuts import ALL_SHORTCUTS, REACH, TWINS, sound_shortcuts
from canfield_env.solver.steps import (
    MOST_FORCED_MOVES,
    MOST_MOVES_A_STEP,
    Player,
    is_lone_ring,
    make_forced_moves,
    make_move,
    take_step,
    useful_moves,
)

UNKNOWN, WON, LOST = range(3)  # indexes of `verdicts.VERDICTS`

_BYTES_A_POSITION = 2 * 16 + 8 + MOST_MOVES_A_STEP  # two slots, the trail and the line
_ACTION_BITS = 8
_BOTTOMS_BITS = 24  # the low bits of a key's second word; the rest say which twin lies where
_WASTE_BITS = 6  # the low bits of a key's first word


class Search(Struct):
    player: Player
    start: Position
    trial: Position
    replay: Replay
    seen: Seen
    frontier: Frontier
    level: int  # where the next node comes from, or LEVELS for the next in turn
    nodes: int  # how many positions have been queued
    passed_over: bool  # whether a position was left out, as twins could not be swapped in it
    verdict: int
    tune: Annotated[Array, np.int64, 8]


class Workspace(NamedTuple):
    """The memory of one search at a time. It needs no clearing between them."""

    search: Array
    slots: Array
    nodes: Array
    trail: Array  # for each position queued, the one before it and the step from there
    line: Array


def new_workspace(max_nodes: int, memory_mb: int = 1000) -> Workspace:
    """Room for searches of up to `max_nodes` positions, or of as many as the memory holds."""
    memory = memory_mb * 10**6 - Search.dtype.itemsize - MOST_FORCED_MOVES
    room = min(max_nodes + 2 * ACTIONS, memory // (_BYTES_A_POSITION + Node.dtype.itemsize // 3))
    waiting = min(room, (memory - room * _BYTES_A_POSITION) // Node.dtype.itemsize)
    state = Search.array(1)
    state["tune"][0] = 6, 4, -60, 0, 13, 6, 4, 0
    return Workspace(
        search=state,
        slots=np.empty((slots_for(room), 2), np.int64),
        nodes=np.empty(waiting, Node.dtype),
        trail=np.empty(room, np.int64),
        line=np.empty(room * MOST_MOVES_A_STEP + MOST_FORCED_MOVES, np.uint8),
    )


@kernel
def search(
    position: Position, deal: Deal, rules: RuleFlags, max_nodes: int, workspace: Workspace
) -> int:
    """WON, LOST, or UNKNOWN at the limit. After WON, `write_line` gives the moves."""
    begin(position, deal, rules, np.int64(ALL_SHORTCUTS), workspace)  # type: ignore[arg-type]
    return advance(max_nodes, workspace)


@kernel
def begin(
    position: Position, deal: Deal, rules: RuleFlags, shortcuts: int, workspace: Workspace
) -> None:
    state = workspace.search[0]
    state.start, state.player.deal, state.player.rules = position, deal, rules
    state.player.shortcuts = sound_shortcuts(rules, shortcuts)
    state.nodes = 0
    _queue_start(state, workspace)


@kernel
def advance(max_nodes: int, workspace: Workspace) -> int:
    """Go on until the verdict is known, `max_nodes` positions are queued or the memory is full."""
    state: Search = workspace.search[0]
    frontier = state.frontier
    while state.verdict == UNKNOWN:
        if frontier.levels:
            if state.nodes >= max_nodes or is_full(workspace):
                break
            level = state.level if state.level < LEVELS else next_turn(frontier)
            _expand(state, workspace, pop(frontier, workspace.nodes, level))
        elif not state.passed_over:
            state.verdict = LOST
        elif is_full(workspace):
            break
        else:
            shortcuts = state.player.shortcuts & ~TWINS
            state.player.shortcuts = sound_shortcuts(state.player.rules, shortcuts)
            _queue_start(state, workspace)
    return state.verdict


@inline
def is_full(workspace: Workspace) -> bool:
    """Whether the steps from one more position might not fit."""
    state = workspace.search[0]
    room = min(len(workspace.trail) - state.nodes, len(workspace.nodes) - state.frontier.never_used)
    return bool(room <= ACTIONS)


@kernel
def write_line(workspace: Workspace) -> int:
    """Put the actions of the win just found in `workspace.line`, and return their number."""
    state, trail = workspace.search[0], workspace.trail
    # The last position queued is the won one. Its steps go to the end of the line, last first.
    first, link = len(workspace.line), trail[state.nodes - 1]
    while link >= 0:
        first -= 1
        workspace.line[first] = link & below(_ACTION_BITS)
        link = trail[link >> _ACTION_BITS]
    _open(state, state.trial, workspace.line)
    for index in range(first, len(workspace.line)):
        take_step(state.trial, state.player, np.int64(workspace.line[index]), workspace.line)  # type: ignore[arg-type]
    player = state.player
    return shorten(
        state.start, player.deal, player.rules, workspace.line, player.written, state.replay
    )


@kernel
def _open(state: Search, position: Position, line: Array) -> None:
    """Put the start in `position`, and make the moves that need no search."""
    player = state.player
    state.trial = state.start
    player.written = 0
    # Only at the deal can an automatic move be due, and the first press would set it off.
    if player.shortcuts & REACH and due_home(position, player.rules):
        make_move(position, player, np.int64(DRAW), line)  # type: ignore[arg-type]
    make_forced_moves(position, player, line)


@kernel
def _queue_start(state: Search, workspace: Workspace) -> None:
    forget_all(state.seen, workspace.slots)
    empty(state.frontier)
    state.verdict, state.passed_over, state.level = UNKNOWN, False, LEVELS
    _open(state, state.trial, workspace.line)
    _queue_trial(state, workspace, -1)


@inline
def _expand(state: Search, workspace: Workspace, index: int) -> None:
    node, player = workspace.nodes[index], state.player
    position = node.position
    state.level = LEVELS
    moves = useful_moves(position, player)
    tried = 0
    if node.places != EVERY_PLACE:
        from_talon = talon_cards(position, player.deal) & (
            moves[0] | moves[1] | moves[2] | moves[3]
        )
        tried = from_talon & ~wanted_at(position, player.deal, node.places, from_talon)
    if player.shortcuts & TWINS and is_lone_ring(position):
        tried |= tableau(position) & ~position.tops
        moves = useful_moves(position, player)
        state.passed_over = True
    for destination in range(DESTINATIONS, -1, -1):
        if destination == DESTINATIONS:
            cards = int(not player.shortcuts & REACH and can_draw(position))
        else:
            cards = moves[destination] & ~tried
        while cards and state.verdict == UNKNOWN:
            action = DRAW if destination == DESTINATIONS else action_for(lowest(cards), destination)
            cards &= cards - 1
            state.trial = position
            player.written = 0
            take_step(state.trial, player, action, workspace.line)
            _queue_trial(state, workspace, node.number << _ACTION_BITS | action)
    release(state.frontier, workspace.nodes, index)


@inline
def _queue_trial(state: Search, workspace: Workspace, link: int) -> None:
    position, shortcuts = state.trial, state.player.shortcuts
    piles, columns = position_key(position)
    waste = 0
    if shortcuts & REACH:
        piles, waste = piles >> _WASTE_BITS, position.waste
    if shortcuts & TWINS:
        columns &= below(_BOTTOMS_BITS)
    places = meet(state.seen, workspace.slots, piles, columns, count(position.talon), waste)
    if not places:
        return
    index = claim(state.frontier, workspace.nodes)
    node = workspace.nodes[index]
    node.position, node.places, node.number = position, places, state.nodes
    workspace.trail[state.nodes] = link
    state.nodes += 1
    push(state.frontier, workspace.nodes, index, position.reserve, _cost(state, position))
    if position.reserve <= state.tune[4]:
        state.level = min(state.level, position.reserve)
    if is_won(position):
        state.verdict = WON


@inline
def _cost(state: Search, position: Position) -> int:
    t = state.tune
    if position.reserve == 0:
        cost = (
            t[5] * count(position.talon)
            + t[6] * count(tableau(position))
            + t[7] * count(position.tops)
        ) >> 2
    else:
        cost = (
            t[0] * count(position.talon)
            + t[1] * count(tableau(position))
            + t[2]
            + (mix(state.nodes) & t[3])
        ) >> 2
    return max(0, min(cost, COSTS - 1))
