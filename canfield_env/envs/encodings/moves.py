"""The `moves` encoding: facts of the position, and how each legal move would change them.

The unmasked moves are listed in a fixed order. A place in that list is a *slot*, and is the action:

    action   0       1         2         3    ...   58   59
    move     AS-2H   4H-home   2C-3D     -          -    draw
    mask     1       1         1         0          0    1 if the player may draw

The observation looks one move ahead and no further, and uses only the cards that the view can
place. `move_features.py` has its layout.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from canfield_env.engine.actions import (
    DRAW,
    HOME,
    MAX_CARD_MOVES,
    SPACE,
    action_for,
    card_of,
    destination_of,
)
from canfield_env.engine.counts import among
from canfield_env.engine.knowledge import ORACLE, unknown_cards
from canfield_env.engine.legal import can_detect_dead_end, fits_home, fits_on, is_dead_end
from canfield_env.engine.pack import (
    CARDS,
    CROSSED,
    STRAIGHT,
    SUITS,
    other_colour,
    rank_above,
    straight,
    twins,
)
from canfield_env.engine.play import may_need_automatic_move, outline_after, play
from canfield_env.engine.state import (
    COLUMNS,
    RESERVE_SIZE,
    STOCK_SIZE,
    Outline,
    Position,
    RuleFlags,
    cards_on,
    outline_of,
    reserve_top,
    tableau,
    talon_cards,
    talon_place,
    way_of,
)
from canfield_env.engine.stock import last_in_talon, places_after_taking, playable_places
from canfield_env.envs.encodings.cards import talon_places, write_extras
from canfield_env.envs.encodings.extras import EXTRAS
from canfield_env.envs.encodings.move_features import (
    DRAW_SLOT,
    FACTS,
    GAINS,
    ROW_SIZE,
    ROWS,
    ROWS_AT,
    SLOTS,
    STALL_SHOWN,
    MoveGlobal,
    MoveRow,
)
from canfield_env.envs.encodings.simd import flag_at, stack_array
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.bits import below, count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.simd import operation, shuffle_vectors
from canfield_env.jit.structs import Array

# Part 1: which move is in which slot.

_new_slots = stack_array(np.uint8, MAX_CARD_MOVES + 1)  # `_add` writes one past the last
_CACHED_SLOTS = 7


@inline
def _count_moves(episode: EpisodeState) -> int:
    """Count the unmasked moves, without `draw`."""
    unmasked = episode.unmasked
    return count(unmasked[0]) + count(unmasked[1]) + count(unmasked[2]) + count(unmasked[3])


@kernel
def _list_moves(episode: EpisodeState, slots: Array) -> None:
    """Write the unmasked moves into `slots`, in the order that docs/encodings.md gives.

    The order is part of the released action space. `slots` needs room for one more than the moves.
    """
    position, deal, unmasked = episode.position, episode.deal, episode.unmasked
    talon, heads = talon_cards(position, deal), position.bottoms
    on_hosts = tableau(position) & ~heads
    freeing = on_hosts & cards_on(position, fits_home(position.home))  # they cover a card for home
    hosting = rank_above(other_colour(heads))  # a whole column could move onto these
    to_host, to_space = talon & (unmasked[STRAIGHT] | unmasked[CROSSED]), talon & unmasked[SPACE]

    filled = _add(episode, slots, 0, reserve_top(position, deal), HOME, SPACE)
    filled = _add(episode, slots, filled, heads, HOME, CROSSED)
    filled = _add(episode, slots, filled, on_hosts, HOME, HOME)
    filled = _add_from_talon(episode, slots, filled, talon & unmasked[HOME], HOME, HOME)
    filled = _add(episode, slots, filled, freeing, STRAIGHT, SPACE)
    filled = _add_from_talon(episode, slots, filled, to_host, STRAIGHT, CROSSED)
    filled = _add_from_talon(episode, slots, filled, to_space & hosting, SPACE, SPACE)
    filled = _add(episode, slots, filled, on_hosts & ~freeing, STRAIGHT, CROSSED)
    filled = _add(episode, slots, filled, position.home, STRAIGHT, CROSSED)
    filled = _add_from_talon(episode, slots, filled, to_space & ~hosting, SPACE, SPACE)
    _add(episode, slots, filled, on_hosts & ~freeing | position.home, SPACE, SPACE)


@inline
def _add(
    episode: EpisodeState, slots: Array, filled: int, cards: int, first: int, last: int
) -> int:
    """Append the moves of `cards` to the destinations from `first` to `last`, inclusive.

    `filled` is how many slots are in use, and the new count is returned.
    """
    for destination in range(first, last + 1):
        moving = cards & episode.unmasked[destination]
        # The first move is written even if there is none, to save a branch that is hard to predict.
        slots[np.uint64(filled)] = action_for(lowest(moving), destination)
        filled += moving != 0
        moving &= moving - 1
        while moving:
            slots[np.uint64(filled)] = action_for(lowest(moving), destination)
            filled += 1
            moving &= moving - 1
    return filled


@inline
def _add_from_talon(
    episode: EpisodeState, slots: Array, filled: int, cards: int, first: int, last: int
) -> int:
    """Append the moves of talon cards, the latest card first, as it shifts the fewest others."""
    while cards:
        card = last_in_talon(cards, episode.deal)
        filled = _add(episode, slots, filled, card, first, last)
        cards ^= card
    return filled


@inline
def _cache_first_slots(episode: EpisodeState, slots: Array) -> None:
    """Pack the first slots into the episode, so that `move_of` seldom lists the moves again."""
    cached = 0
    for slot in range(_CACHED_SLOTS):
        cached |= int(np.int64(slots[slot])) << 8 * slot
    episode.first_slots = cached & below(8 * min(_count_moves(episode), _CACHED_SLOTS))


@inline
def move_of(episode: EpisodeState, action: int) -> int:
    """Return the move in a slot. For a masked action, return the complement of the first move."""
    filled = _count_moves(episode)
    if action == DRAW_SLOT and episode.draw_unmasked:
        return DRAW
    if filled == 0:
        return ~DRAW
    slot = action if action < filled else 0
    if episode.first_slots and slot < _CACHED_SLOTS:
        move = episode.first_slots >> 8 * slot & 255
    else:
        slots = _new_slots()
        _list_moves(episode, slots)
        move = int(np.int64(slots[np.uint64(slot)]))
    return move if action < filled else ~move


def action_of(episode: EpisodeState, move: int) -> int:
    """Return the slot that holds a move, or -1 if the move is masked."""
    if move == DRAW:
        return DRAW_SLOT if episode.draw_unmasked else -1
    slots = np.empty(MAX_CARD_MOVES + 1, np.uint8)
    _list_moves(episode, slots)
    listed = slots[: sum(cards.bit_count() for cards in episode.unmasked.tolist())].tolist()
    return listed.index(move) if move in listed else -1


# Part 2: the facts of a position. No code here branches on a card, so that LLVM can compute the
# facts of several positions with one vector instruction.

# A card's nearness, in sixteenths, is the sum of these weights from its cost (0 to 5) onward.
_WEIGHTS = (5, 4, 3, 2, 1, 1)
_NEAR = 1 / sum(_WEIGHTS)
# What one unit of each fact is in the observation.
_UNITS = np.array([*[_NEAR] * 5, _NEAR / 4, _NEAR / 4, 1 / 2, 1, 1, 1 / 4, 1, 1], np.float32)

_Facts = tuple[int, int, int, int]
"""The facts as whole numbers of `_UNITS`, four to a word. The last word is `DEAD_END` alone."""
_ByCost = tuple[int, int, int, int, int, int]
"""For each cost from 0 to 5, the set of cards that cost no more than that."""


@inline
def _facts_of(outline: Outline, rules: RuleFlags, talon: int, reach: int, top: int) -> _Facts:
    """Compute the features that `MoveGlobal` and `MoveRow` share, for one position.

    The last three arguments are sets: the known cards of the talon, those of them that are in
    reach, and the reserve's top card. Here `DEAD_END` says only that the position may be one.
    """
    column, home = _costs(outline, rules, talon, reach)
    heads, lone_heads = outline.bottoms, outline.bottoms & outline.tops
    top_near_column = top_near_home = nearest_goal = stock_near = 0
    for cost, weight in enumerate(_WEIGHTS):
        top_near_column += weight * (column[cost] & top != 0)
        top_near_home += weight * (home[cost] & top != 0)
        nearest_goal += weight * (
            column[cost] & (top | heads) | home[cost] & (top | lone_heads) != 0
        )
        stock_near += weight * count((column[cost] | home[cost]) & talon)
    plays, spaces = count(reach & (column[0] | home[0])), COLUMNS - count(outline.tops)
    # Up to a cost of 2, every card that is needed can be picked up now, so this is no dead end.
    has_hope = column[2] & (reach | top | heads) | home[2] & (reach | top | lone_heads) | spaces
    return (
        _packed(top_near_column, top_near_home, _nearness(column, heads), _nearness(home, heads)),
        _packed(nearest_goal, stock_near, _nearness(home, outline.columns), min(plays, 4)),
        _packed(plays == 0, outline.tops & home[0] != 0, count(column[0]), spaces),
        int(has_hope == 0),
    )


@inline
def _packed(first: int, second: int, third: int, fourth: int) -> int:
    return first | second << 16 | third << 32 | fourth << 48


@inline
def _costs(outline: Outline, rules: RuleFlags, talon: int, reach: int) -> tuple[_ByCost, _ByCost]:
    """Return the cards within each cost of a column, and those within each cost of home.

    Each card is counted as if playing it changed nothing else.
    """
    tops, in_columns = outline.tops, outline.columns
    # A `near` card costs 1 and a `far` card 3: to build with, and to send home.
    near = reach | (outline.home & ~(outline.home >> SUITS) if rules.worry_back else 0)
    far = talon | (outline.home if rules.worry_back else 0)
    near_home = reach | tops | (in_columns & twins(tops) if rules.any_group else 0)
    far_home = talon | in_columns

    home0 = fits_home(outline.home)
    home1 = home0 | (home0 & near_home) << SUITS
    home2 = home1 | (home1 & near_home) << SUITS
    home3 = home2 | (home2 & near_home | home0 & far_home) << SUITS
    home4 = home3 | (home3 & near_home | home1 & far_home) << SUITS
    home5 = home4 | (home4 & near_home | home2 & far_home) << SUITS
    covering = tops & ~outline.bottoms
    column0 = fits_on(tops, rules)
    column1 = column0 | fits_on(column0 & near | _hosts(home0 & covering), rules)
    column2 = column1 | fits_on(column1 & near | _hosts(home1 & covering), rules)
    column3 = column2 | fits_on(column2 & near | column0 & far, rules)
    column4 = column3 | fits_on(column3 & near | column1 & far, rules)
    column5 = column4 | fits_on(column4 & near | column2 & far, rules)
    to_column = column0, column1, column2, column3, column4, column5
    return to_column, (home0, home1, home2, home3, home4, home5)


@inline
def _hosts(cards: int) -> int:
    """Return the cards that `cards` lie on, or their twins, which take the same guests."""
    return rank_above(straight(cards))


@inline
def _nearness(within: _ByCost, cards: int) -> int:
    """Sum the nearness of a set of cards, in sixteenths."""
    total = 0
    for cost, weight in enumerate(_WEIGHTS):
        total += weight * count(within[cost] & cards)
    return total


def _writer(units: Any) -> Any:
    """Return a function for kernels that writes `(facts - base) * units` at an array's start."""

    @operation(numba.none, numba.float32[::1], *[numba.types.UniTuple(numba.int64, 4)] * 2)
    def write(builder: Any, array: Any, facts: Any, base: Any) -> None:
        changes = builder.sub(_unpacked(builder, facts), _unpacked(builder, base))
        floats = ir.Constant(ir.VectorType(ir.FloatType(), FACTS), units.tolist())
        changes = builder.sitofp(
            shuffle_vectors(builder, changes, changes, range(FACTS)), floats.type
        )
        start = builder.bitcast(array.data, floats.type.as_pointer())
        builder.store(builder.fmul(changes, floats), start, align=4)

    return write


def _unpacked(builder: Any, facts: Any) -> Any:
    """Turn the four words of `_Facts` into a vector of 16-bit numbers."""
    words = ir.Constant(ir.VectorType(ir.IntType(64), 4), None)
    for index in range(4):
        word = builder.extract_value(facts, index)
        words = builder.insert_element(words, word, ir.IntType(32)(index))
    return builder.bitcast(words, ir.VectorType(ir.IntType(16), 16))


_write_facts = _writer(_UNITS)
_write_changes = _writer(_UNITS * np.array(GAINS, np.float32))


# Part 3: the observation.

# A *lane* is a column of an array that holds one position: lane 0 the present one, and the next
# lanes those that moves lead to. Rows 0 to 3 hold its `Outline`, and then come these.
_TOP, _REACH, _SLOT = 4, 5, 6  # the reserve's top, the stock cards in reach, the move's slot
_WIDTH = 4  # lanes that a vector instruction takes at once
_new_lanes = stack_array(np.int64, _SLOT + 1, ROWS + _WIDTH)
_new_facts = stack_array(np.int64, 4, ROWS + _WIDTH)
_new_position = stack_array(Position.dtype, 1)
_AS_FLOAT = np.array([0, 1], np.float32)  # faster than converting
_MASKS = np.tri(SLOTS, k=-1, dtype=np.int8)  # by the number of moves; faster than comparing


@kernel
def observe(episode: EpisodeState, observation: Array, mask: Array) -> None:
    """Write an episode's observation, float32 (257,) or longer, and its mask, int8 (60,)."""
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    slots = _new_slots()
    _list_moves(episode, slots)
    _cache_first_slots(episode, slots)
    slots = slots[: min(_count_moves(episode), ROWS)]
    unplaced = unknown_cards(position, deal, rules, episode.options.view_index)
    known = talon_cards(position, deal) & ~unplaced
    _write_all_but_the_facts(episode, observation, mask)
    rows = observation[len(observation) - ROWS * ROW_SIZE :]

    lanes, facts = _new_lanes(), _new_facts()
    used = _look_ahead(episode, known, slots, lanes, rows)
    for lane in range((used + _WIDTH - 1) & -_WIDTH):  # rounded up to whole vectors
        outline = Outline(lanes[0, lane], lanes[1, lane], lanes[2, lane], lanes[3, lane])
        talon = known & ~(outline.columns | outline.home)
        found = _facts_of(outline, rules, talon, lanes[_REACH, lane], lanes[_TOP, lane])
        facts[0, lane], facts[1, lane], facts[2, lane], facts[3, lane] = found

    # Only the positions that may be dead ends get the slower, exact test.
    now = _facts_in(facts, 0, facts[3, 0] and _is_dead_end(episode, position, unplaced))
    _write_facts(observation, now, (0, 0, 0, 0))
    for lane in range(1, used):
        slot, is_dead = np.uint64(lanes[_SLOT, lane]), False
        if facts[3, lane]:
            after = _position_after(episode, np.int64(slots[slot]), _new_position())  # type: ignore[arg-type]
            is_dead = _is_dead_end(episode, after, unplaced)
        _write_changes(rows[slot * np.uint64(ROW_SIZE) :], _facts_in(facts, lane, is_dead), now)


@inline
def _write_all_but_the_facts(episode: EpisodeState, observation: Array, mask: Array) -> None:
    """Write the mask, the last features of `MoveGlobal` and the extras, and zero the rows."""
    position, filled = episode.position, _MASKS[np.uint64(_count_moves(episode))]
    for slot in range(SLOTS):
        mask[slot] = filled[slot]
    mask[DRAW_SLOT] = episode.draw_unmasked
    observation[MoveGlobal.RESERVE.value] = _share(position.reserve, RESERVE_SIZE)
    observation[MoveGlobal.STOCK.value] = _share(count(position.talon), STOCK_SIZE)
    observation[MoveGlobal.HOME.value] = _share(count(position.home), CARDS)
    observation[MoveGlobal.STALL.value] = _share(min(episode.stall, STALL_SHOWN), STALL_SHOWN)
    rows_at = len(observation) - ROWS * ROW_SIZE
    if rows_at > ROWS_AT:
        write_extras(episode, observation[ROWS_AT:])
        for flag in range(rows_at - ROWS_AT - EXTRAS):  # only under extended="all"
            observation[ROWS_AT + EXTRAS + flag] = flag_at(episode.options.rules, flag)
    rows = observation[rows_at:]
    for index in range(ROWS * ROW_SIZE):
        rows[index] = 0


@inline
def _share(part: int, whole: int) -> np.float32:
    return np.float32(part) / np.float32(whole)


@inline
def _look_ahead(episode: EpisodeState, known: int, slots: Array, lanes: Array, rows: Array) -> int:
    """Write each move's kind into its row, and its position into a lane. Return the lanes used.

    A move that would turn up a reserve card gets no lane, as its facts would give that card away.
    A waste card that a move uncovers is not among the `known` cards, and so tells nothing.
    """
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    is_open = deal.open_reserve or episode.options.view_index == ORACLE
    face_down = position.reserve > 1 and not is_open
    places, top = talon_places(position, deal, known), reserve_top(position, deal)
    # Without each `& known`, LLVM would carry these sets through the loop as 64 separate bits.
    reach = among(places, playable_places(position, True, rules.draw)) & known
    now, used = outline_of(position), 1
    _fill_lane(lanes, 0, now, top, reach, 0)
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
        top_after, reach_after = top, reach
        if has(known, card):
            place = talon_place(position, deal, card)
            row[MoveRow.FROM_STOCK.value] = 1
            row[MoveRow.LATENESS.value] = _share(place, count(position.talon))
            reach_after = among(places, places_after_taking(position, place, rules.draw)) & known
        if has(top, card) or may_need_automatic_move(outline, position.reserve, rules):
            after = _position_after(episode, move, _new_position())
            row[MoveRow.DIGS.value] = digs = after.reserve != position.reserve
            if digs and face_down:
                continue
            outline, top_after = outline_of(after), reserve_top(after, deal)
        _fill_lane(lanes, used, outline, top_after, reach_after, slot)
        used += 1
    return used


@inline
def _fill_lane(lanes: Array, lane: int, outline: Outline, top: int, reach: int, slot: int) -> None:
    at = np.uint64(lane)
    lanes[0, at], lanes[1, at], lanes[2, at], lanes[3, at] = outline
    lanes[_TOP, at], lanes[_REACH, at], lanes[_SLOT, at] = top, reach, slot


@inline
def _facts_in(facts: Array, lane: int, is_dead: int) -> _Facts:
    return facts[0, lane], facts[1, lane], facts[2, lane], int(is_dead)


@kernel
def _position_after(episode: EpisodeState, move: int, room: Array) -> Position:
    """Play a move on a copy of the episode's position, which is made in `room[0]`."""
    room[0] = episode.position
    after: Position = room[0]
    play(after, episode.deal, episode.options.rules, move)
    return after


@kernel
def _is_dead_end(episode: EpisodeState, position: Position, unplaced: int) -> bool:
    """Whether the episode would end as a dead end in `position`, now or after one move."""
    if not can_detect_dead_end(position, episode.deal, episode.options.rules, unplaced):
        return False
    now = episode.position
    has_progressed = position.talon != now.talon or position.reserve != now.reserve
    home_high = max(0 if has_progressed else episode.home_high, count(position.home))
    return is_dead_end(position, episode.deal, episode.options.rules, home_high)
