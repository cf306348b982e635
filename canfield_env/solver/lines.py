"""Turning the search's winning steps into a short *line*: a uint8 array of legal actions."""

from typing import Annotated

import numpy as np

from canfield_env.engine.actions import ACTIONS, DESTINATIONS, SPACE, action_for, card_of
from canfield_env.engine.legal import card_moves, group_leaders
from canfield_env.engine.pack import CARDS, host
from canfield_env.engine.play import play
from canfield_env.engine.state import (
    Deal,
    Position,
    RuleFlags,
    column_of,
    position_key,
    tableau,
    way_of,
)
from canfield_env.jit.bits import has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

MAX_MOVES_PER_RUN = 2 * CARDS


class Replay(Struct):
    """Scratch space for replaying a line."""

    now: Position
    ahead: Position
    actions: Annotated[Array, np.int64, ACTIONS]  # the moves from `now`
    piles: Annotated[Array, np.int64, ACTIONS]  # the first word of the key after each move
    columns: Annotated[Array, np.int64, ACTIONS]  # the second word


@kernel
def shorten(
    start: Position, deal: Deal, rules: RuleFlags, line: Array, length: int, replay: Replay
) -> int:
    """Shorten the first `length` actions of `line` in place, and return the new length.

    Each move is replaced by the one that skips furthest along the line, so no position repeats.
    """
    replay.now = start
    read = kept = 0
    while read < length:
        choices = _list_successors(replay, deal, rules)
        now, ahead = replay.now, replay.ahead
        replay.ahead = now
        best, reached = np.int64(line[read]), read
        for index in range(read, length):
            play(ahead, deal, rules, np.int64(line[index]))  # type: ignore[arg-type]
            piles, columns = position_key(ahead)
            for choice in range(choices if index > read else 0):
                if replay.piles[choice] == piles and replay.columns[choice] == columns:
                    best, reached = replay.actions[choice], index
            if ahead.talon != now.talon or ahead.reserve < now.reserve - 1:
                break
        play(now, deal, rules, best)  # type: ignore[arg-type]
        line[kept] = best
        read, kept = reached + 1, kept + 1
    return kept


@inline
def _list_successors(replay: Replay, deal: Deal, rules: RuleFlags) -> int:
    """List the card moves from `replay.now` and the keys that they lead to. Return how many."""
    moves = card_moves(replay.now, deal, rules, np.bool_(True))  # type: ignore[arg-type]
    found = 0
    for destination in range(DESTINATIONS):
        cards = moves[destination]
        while cards:
            replay.actions[found] = action_for(lowest(cards), destination)
            replay.ahead = replay.now
            play(replay.ahead, deal, rules, replay.actions[found])
            replay.piles[found], replay.columns[found] = position_key(replay.ahead)
            found += 1
            cards &= cards - 1
    return found


@kernel
def expand_runs(
    start: Position, deal: Deal, rules: RuleFlags, line: Array, expanded: Array, replay: Replay
) -> int:
    """Write `line` to `expanded` in legal moves, shorten that, and return its length.

    The `RUNS` shortcut moves a run in one step where the rules need several. Here it moves from the
    top down: each card goes to a space, and the cards that lay on it then join it there.
    """
    replay.now = start
    position, length = replay.now, 0
    for index in range(len(line)):
        action = line[index] + 0
        leader = card = card_of(action)
        if has(tableau(position) & ~group_leaders(position, rules), leader):
            card = lowest(position.tops & position.columns[column_of(position, leader)])
        rejoining = -1
        while True:
            expanded[length] = action if card == leader else action_for(card, SPACE)
            length += 1
            if rejoining >= 0:
                expanded[length] = rejoining
                length += 1
            if card == leader:
                break
            rejoining = action_for(card, way_of(position, card))
            card = host(card, way_of(position, card))
        play(position, deal, rules, action)
    return shorten(start, deal, rules, expanded, length, replay)
