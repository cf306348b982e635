"""The `moves` encoding: facts of the position, and how each move on offer would change them.

It looks one move ahead and no further, and uses only the cards that the view can place.
"""

import numpy as np

from canfield_env.engine.actions import HOME, card_of, destination_of
from canfield_env.engine.dead_ends import can_judge, is_dead_end
from canfield_env.engine.knowledge import ORACLE, unplaced_cards
from canfield_env.engine.legal import fits_home, fits_on
from canfield_env.engine.pack import CARDS, SUITS, twins
from canfield_env.engine.play import play
from canfield_env.engine.state import (
    COLUMNS,
    RESERVE_SIZE,
    STOCK_SIZE,
    Position,
    RuleFlags,
    cards_under,
    foundation_tops,
    is_won,
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import places_on_offer
from canfield_env.envs.encodings.cards import talon_places
from canfield_env.envs.encodings.extras import write_extras
from canfield_env.envs.encodings.move_features import (
    DRAW_SLOT,
    FACTS,
    GAINS,
    ROW_SIZE,
    ROWS,
    ROWS_AT,
    STALL_SHOWN,
    MoveGlobal,
    MoveRow,
)
from canfield_env.envs.encodings.scratch import Scratch, new_scratch
from canfield_env.envs.encodings.simd_bytes import among
from canfield_env.envs.encodings.slots import list_moves
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.bits import count, has
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

# Nearness, in sixteenths, is the sum of these over the costs that a card is within: 0, 1, 2...
_STEPS = (5, 4, 3, 2, 1, 1)
_NEAR = 1 / sum(_STEPS)
# What one unit of each of `_facts` is in the observation, and in a change.
_UNITS = np.array([*[_NEAR] * 5, _NEAR / 4, _NEAR / 4, 1 / 2, 1, 1, 1 / 4, 1, 1], np.float32)
_CHANGE_UNITS = _UNITS * np.array(GAINS, np.float32)

_ByCost = tuple[int, int, int, int, int, int]
"""For each cost from 0, the set of cards that are within it."""


@kernel
def observe(episode: EpisodeState, observation: Array, mask: Array) -> None:
    position, rules, scratch = episode.position, episode.options.rules, new_scratch()
    filled = list_moves(episode, scratch)
    for slot in range(DRAW_SLOT):
        mask[slot] = slot < filled
    mask[DRAW_SLOT] = episode.draw_offered
    for index in range(len(observation)):
        observation[index] = 0

    unplaced = unplaced_cards(position, episode.deal, rules, episode.options.view_index)
    reach = _in_reach(episode, position, unplaced)
    now = _facts(episode, position, unplaced, reach)
    for fact in range(FACTS):
        observation[fact] = np.float32(now[fact]) * _UNITS[fact]
    observation[MoveGlobal.RESERVE.value] = position.reserve / RESERVE_SIZE
    observation[MoveGlobal.STOCK.value] = count(position.talon) / STOCK_SIZE
    observation[MoveGlobal.HOME.value] = count(position.home) / CARDS
    observation[MoveGlobal.STALL.value] = min(episode.stall / STALL_SHOWN, 1)
    rows_at = len(observation) - ROWS * ROW_SIZE
    if rows_at > ROWS_AT:
        write_extras(episode, observation[ROWS_AT:])

    for slot in range(min(filled, ROWS)):
        row, ahead = observation[rows_at + slot * ROW_SIZE :], scratch.ahead
        _look_ahead(episode, scratch, np.int64(scratch.slots[slot]), row)  # type: ignore[arg-type]
        if not _could_show_a_card(episode, ahead):
            shifted = ahead.talon != position.talon
            reach_then = _in_reach(episode, ahead, unplaced) if shifted else reach
            then = _facts(episode, ahead, unplaced, reach_then)
            for fact in range(FACTS):
                row[fact] = np.float32(then[fact] - now[fact]) * _CHANGE_UNITS[fact]


@inline
def _look_ahead(episode: EpisodeState, scratch: Scratch, move: int, row: Array) -> None:
    """Make the move in `scratch.ahead`, and write what kind of move it is."""
    position, ahead, card = episode.position, scratch.ahead, card_of(move)
    scratch.ahead = position
    play(ahead, episode.deal, episode.options.rules, move)
    goes_home, lying = destination_of(move) == HOME, tableau(position) & ~position.bottoms
    row[MoveRow.FILLED.value] = 1
    row[MoveRow.DIGS.value] = ahead.reserve != position.reserve
    row[MoveRow.FROM_HOME.value] = has(position.home, card)
    row[MoveRow.SPLITS_A_RUN.value] = has(lying, card) and not goes_home
    row[MoveRow.TO_HOME.value] = goes_home
    if ahead.talon != position.talon:
        row[MoveRow.FROM_STOCK.value] = 1
        row[MoveRow.LATENESS.value] = (ahead.waste + 1) / count(position.talon)


@inline
def _could_show_a_card(episode: EpisodeState, ahead: Position) -> bool:
    """A waste card that a move brings into sight stays unplaced, so only the reserve can tell."""
    position = episode.position
    face_down = position.reserve > 1 and not episode.deal.open_reserve
    return ahead.reserve != position.reserve and face_down and episode.options.view_index != ORACLE


@inline
def _in_reach(episode: EpisodeState, position: Position, unplaced: int) -> int:
    deal, draw = episode.deal, episode.options.rules.draw
    places = talon_places(position, deal, talon_cards(position, deal) & ~unplaced)
    cards: int = among(places, places_on_offer(position, True, draw))
    return cards


@kernel
def _facts(episode: EpisodeState, position: Position, unplaced: int, reach: int) -> tuple[int, ...]:
    """The first fields of `MoveGlobal`, as whole numbers of `_UNITS`."""
    talon = talon_cards(position, episode.deal)
    column, home = _costs(position, episode.options.rules, talon & ~unplaced, reach)
    top, heads = reserve_top(position, episode.deal), position.bottoms
    nearest_goal = stock_near = 0
    for cost, step in enumerate(_STEPS):
        goals = column[cost] & (top | heads) | home[cost] & (top | heads & position.tops)
        nearest_goal += step * (goals != 0)
        stock_near += step * count((column[cost] | home[cost]) & talon & ~unplaced)
    fitting = column[0] | home[0]
    may_be_dead = not ((reach | top) & fitting or is_won(position))
    return (
        _nearness(column, top),
        _nearness(home, top),
        _nearness(column, heads),
        _nearness(home, heads),
        nearest_goal,
        stock_near,
        _nearness(home, tableau(position)),
        min(count(reach & fitting), 4),
        int(reach & fitting == 0),
        int(position.tops & home[0] != 0),
        count(column[0]),
        COLUMNS - count(position.tops),
        int(may_be_dead and _is_dead_end(episode, position, unplaced)),
    )


@inline
def _costs(position: Position, rules: RuleFlags, talon: int, reach: int) -> tuple[_ByCost, _ByCost]:
    """To a column, and home. Each card is counted as if playing it changed nothing else."""
    tops, in_columns = position.tops, tableau(position)
    # The cards at hand and those further off: to build with, and to send home.
    near = reach | (foundation_tops(position) if rules.worry_back else 0)
    far = talon | (position.home if rules.worry_back else 0)
    near_home = reach | tops | (in_columns & twins(tops) if rules.any_group else 0)
    far_home = talon | in_columns

    home0 = fits_home(position.home)
    home1 = home0 | (home0 & near_home) << SUITS
    home2 = home1 | (home1 & near_home) << SUITS
    home3 = home2 | (home2 & near_home | home0 & far_home) << SUITS
    home4 = home3 | (home3 & near_home | home1 & far_home) << SUITS
    home5 = home4 | (home4 & near_home | home2 & far_home) << SUITS
    column0 = fits_on(tops, rules)
    column1 = column0 | fits_on(column0 & near | cards_under(position, home0 & tops), rules)
    column2 = column1 | fits_on(column1 & near | cards_under(position, home1 & tops), rules)
    column3 = column2 | fits_on(column2 & near | column0 & far, rules)
    column4 = column3 | fits_on(column3 & near | column1 & far, rules)
    column5 = column4 | fits_on(column4 & near | column2 & far, rules)
    to_column = column0, column1, column2, column3, column4, column5
    return to_column, (home0, home1, home2, home3, home4, home5)


@inline
def _nearness(within: _ByCost, cards: int) -> int:
    total = 0
    for cost, step in enumerate(_STEPS):
        total += step * count(within[cost] & cards)
    return total


@inline
def _is_dead_end(episode: EpisodeState, position: Position, unplaced: int) -> bool:
    if not can_judge(position, episode.deal, episode.options.rules, unplaced):
        return False
    now = episode.position
    has_progressed = position.talon != now.talon or position.reserve != now.reserve
    home_high = max(0 if has_progressed else episode.home_high, count(position.home))
    return is_dead_end(position, episode.deal, episode.options.rules, home_high)
