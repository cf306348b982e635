"""Winning lines: making them short, and writing out their runs and their presses."""

from typing import Annotated

import numpy as np

from canfield_env.engine.actions import ACTIONS, DESTINATIONS, DRAW, SPACE, action_for, card_of
from canfield_env.engine.legal import card_moves, group_leaders
from canfield_env.engine.pack import CARDS, host
from canfield_env.engine.play import play
from canfield_env.engine.presses import needs_press
from canfield_env.engine.state import (
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    column_of,
    position_key,
    tableau,
    way_of,
)
from canfield_env.engine.stock import look_presses
from canfield_env.jit.bits import has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

MOST_PRESSES = 2 * look_presses(1) * STOCK_SIZE  # twice through the stock for each of its cards
MOST_MOVES_PER_RUN = 2 * CARDS


class Replay(Struct):
    """Scratch for going along a line."""

    now: Position
    ahead: Position
    actions: Annotated[Array, np.int64, ACTIONS]  # the moves from `now`...
    piles: Annotated[Array, np.int64, ACTIONS]  # ...and the keys of where they lead
    columns: Annotated[Array, np.int64, ACTIONS]


@kernel
def shorten(
    start: Position, deal: Deal, rules: RuleFlags, line: Array, length: int, replay: Replay
) -> int:
    """Rewrite `line` so that each move skips as far ahead as one move can. Returns its length.

    No position is then met twice.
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
def spell_out_runs(
    start: Position, deal: Deal, rules: RuleFlags, line: Array, spelled: Array, replay: Replay
) -> int:
    """Write `line` to `spelled` in legal moves, and shorten that. Returns its length.

    A run goes top first: each card goes to a space, and the cards that lay on it join it there.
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
            spelled[length] = action if card == leader else action_for(card, SPACE)
            length += 1
            if rejoining >= 0:
                spelled[length] = rejoining
                length += 1
            if card == leader:
                break
            rejoining = action_for(card, way_of(position, card))
            card = host(card, way_of(position, card))
        play(position, deal, rules, action)
    return shorten(start, deal, rules, spelled, length, replay)


@kernel
def add_presses(
    position: Position, deal: Deal, rules: RuleFlags, line: Array, pressed: Array
) -> int:
    """Play `line`, and write it to `pressed` as a person would play it. Returns that length."""
    length = 0
    for index in range(len(line)):
        action, wanted = -1, np.int64(line[index])
        while action != wanted:
            action = DRAW if needs_press(position, deal, wanted) else wanted  # type: ignore[arg-type,assignment]
            play(position, deal, rules, action)
            pressed[length] = action
            length += 1
    return length
