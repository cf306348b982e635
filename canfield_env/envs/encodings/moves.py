"""The `moves` encoding: facts of the position, and how each move on offer would change them.

It looks one move ahead and no further, and uses only the cards that the view can place.
"""

import numpy as np

from canfield_env.engine.actions import HOME, card_of, destination_of
from canfield_env.engine.dead_ends import can_judge, is_dead_end
from canfield_env.engine.knowledge import ORACLE, unplaced_cards
from canfield_env.engine.pack import CARDS
from canfield_env.engine.play import may_move_unasked, outline_after, play
from canfield_env.engine.state import (
    RESERVE_SIZE,
    STOCK_SIZE,
    Outline,
    Position,
    outline_of,
    reserve_top,
    talon_cards,
    talon_place,
    way_of,
)
from canfield_env.engine.stock import places_after_taking, places_on_offer
from canfield_env.envs.encodings.cards import talon_places
from canfield_env.envs.encodings.extras import write_extras
from canfield_env.envs.encodings.move_facts import Facts, facts_of, write_changes, write_facts
from canfield_env.envs.encodings.move_features import (
    DRAW_SLOT,
    ROW_SIZE,
    ROWS,
    ROWS_AT,
    SLOTS,
    STALL_SHOWN,
    MoveGlobal,
    MoveRow,
)
from canfield_env.envs.encodings.scratch import stack_array
from canfield_env.envs.encodings.simd_bytes import among
from canfield_env.envs.encodings.slots import count_moves, keep_first_slots, list_moves, new_slots
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.bits import count, has
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

# Each position to describe has a lane: first the one at hand, then those that moves lead to.
# A lane has its `Outline` in the first four rows of an array, and then these.
_TOP, _REACH, _SLOT = 4, 5, 6
_WIDTH = 4  # lanes that a vector instruction takes at once
_new_lanes = stack_array(np.int64, _SLOT + 1, ROWS + _WIDTH)
_new_facts = stack_array(np.int64, 4, ROWS + _WIDTH)
_new_position = stack_array(Position.dtype, 1)
_AS_FLOAT = np.array([0, 1], np.float32)  # faster than converting
_MASKS = np.tri(SLOTS, k=-1, dtype=np.int8)  # by the number of moves; faster than comparing


@kernel
def observe(episode: EpisodeState, observation: Array, mask: Array) -> None:
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    slots = new_slots()
    list_moves(episode, slots)
    keep_first_slots(episode, slots)
    slots = slots[: min(count_moves(episode), ROWS)]
    unplaced = unplaced_cards(position, deal, rules, episode.options.view_index)
    known = talon_cards(position, deal) & ~unplaced
    _write_all_but_the_facts(episode, observation, mask)
    rows = observation[len(observation) - ROWS * ROW_SIZE :]

    lanes, facts = _new_lanes(), _new_facts()
    used = _look_ahead(episode, known, slots, lanes, rows)
    for lane in range((used + _WIDTH - 1) & -_WIDTH):
        outline = Outline(lanes[0, lane], lanes[1, lane], lanes[2, lane], lanes[3, lane])
        talon = known & ~(outline.columns | outline.home)
        found = facts_of(outline, rules, talon, lanes[_REACH, lane], lanes[_TOP, lane])
        facts[0, lane], facts[1, lane], facts[2, lane], facts[3, lane] = found

    now = _facts_in(facts, 0, facts[3, 0] and _is_dead_end(episode, position, unplaced))
    write_facts(observation, now, (0, 0, 0, 0))
    for lane in range(1, used):
        slot, is_dead = np.uint64(lanes[_SLOT, lane]), False
        if facts[3, lane]:
            ahead = _played(episode, np.int64(slots[slot]), _new_position())  # type: ignore[arg-type]
            is_dead = _is_dead_end(episode, ahead, unplaced)
        write_changes(rows[slot * np.uint64(ROW_SIZE) :], _facts_in(facts, lane, is_dead), now)


@inline
def _write_all_but_the_facts(episode: EpisodeState, observation: Array, mask: Array) -> None:
    position, filled = episode.position, _MASKS[np.uint64(count_moves(episode))]
    for slot in range(SLOTS):
        mask[slot] = filled[slot]
    mask[DRAW_SLOT] = episode.draw_offered
    observation[MoveGlobal.RESERVE.value] = _share(position.reserve, RESERVE_SIZE)
    observation[MoveGlobal.STOCK.value] = _share(count(position.talon), STOCK_SIZE)
    observation[MoveGlobal.HOME.value] = _share(count(position.home), CARDS)
    observation[MoveGlobal.STALL.value] = _share(min(episode.stall, STALL_SHOWN), STALL_SHOWN)
    rows_at = len(observation) - ROWS * ROW_SIZE
    if rows_at > ROWS_AT:
        write_extras(episode, observation[ROWS_AT:])
    rows = observation[rows_at:]
    for index in range(ROWS * ROW_SIZE):
        rows[index] = 0


@inline
def _share(part: int, whole: int) -> np.float32:
    return np.float32(part) / np.float32(whole)


@inline
def _look_ahead(episode: EpisodeState, known: int, slots: Array, lanes: Array, rows: Array) -> int:
    """Write what kind each move is, and fill the lanes. Returns how many are in use.

    A move that would turn up a reserve card gets no lane. A waste card that a move brings into
    sight is not among the `known`, and so tells nothing.
    """
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    is_open = deal.open_reserve or episode.options.view_index == ORACLE
    face_down = position.reserve > 1 and not is_open
    places, top = talon_places(position, deal, known), reserve_top(position, deal)
    # Without each `& known`, LLVM would carry these sets through the loop as 64 separate bits.
    reach = among(places, places_on_offer(position, True, rules.draw)) & known
    now, used = outline_of(position), 1
    _fill(lanes, 0, now, top, reach, 0)
    for slot in range(len(slots)):
        move, row = int(np.int64(slots[slot])), rows[slot * ROW_SIZE :]
        card, goes_home = card_of(move), destination_of(move) == HOME
        row[MoveRow.FILLED.value] = 1
        row[MoveRow.FROM_HOME.value] = _AS_FLOAT[now.home >> card & 1]
        row[MoveRow.SPLITS_A_RUN.value] = _AS_FLOAT[
            (now.columns & ~now.bottoms) >> card & (not goes_home)
        ]
        row[MoveRow.TO_HOME.value] = _AS_FLOAT[int(goes_home)]
        if face_down and has(top, card):
            row[MoveRow.DIGS.value] = 1
            continue
        outline = outline_after(now, card, way_of(position, card), destination_of(move))
        top_then, reach_then = top, reach
        if has(known, card):
            place = talon_place(position, deal, card)
            row[MoveRow.FROM_STOCK.value] = 1
            row[MoveRow.LATENESS.value] = _share(place, count(position.talon))
            reach_then = among(places, places_after_taking(position, place, rules.draw)) & known
        if has(top, card) or may_move_unasked(outline, position.reserve, rules):
            ahead = _played(episode, move, _new_position())
            row[MoveRow.DIGS.value] = digs = ahead.reserve != position.reserve
            if digs and face_down:
                continue
            outline, top_then = outline_of(ahead), reserve_top(ahead, deal)
        _fill(lanes, used, outline, top_then, reach_then, slot)
        used += 1
    return used


@inline
def _fill(lanes: Array, lane: int, outline: Outline, top: int, reach: int, slot: int) -> None:
    at = np.uint64(lane)
    lanes[0, at], lanes[1, at], lanes[2, at], lanes[3, at] = outline
    lanes[_TOP, at], lanes[_REACH, at], lanes[_SLOT, at] = top, reach, slot


@inline
def _facts_in(facts: Array, lane: int, is_dead: int) -> Facts:
    return facts[0, lane], facts[1, lane], facts[2, lane], int(is_dead)


@kernel
def _played(episode: EpisodeState, move: int, room: Array) -> Position:
    room[0] = episode.position
    ahead: Position = room[0]
    play(ahead, episode.deal, episode.options.rules, move)
    return ahead


@kernel
def _is_dead_end(episode: EpisodeState, position: Position, unplaced: int) -> bool:
    if not can_judge(position, episode.deal, episode.options.rules, unplaced):
        return False
    now = episode.position
    has_progressed = position.talon != now.talon or position.reserve != now.reserve
    home_high = max(0 if has_progressed else episode.home_high, count(position.home))
    return is_dead_end(position, episode.deal, episode.options.rules, home_high)
