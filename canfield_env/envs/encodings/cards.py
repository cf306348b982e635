"""The `cards` encoding: a row of features for each card, and an action for each card and place.

An action is the engine's own move, `4 * card + destination`. `card_features.py` has the layout.
"""

import numpy as np

from canfield_env.engine import counts
from canfield_env.engine.actions import DRAW
from canfield_env.engine.knowledge import ORACLE, reserve_cards, unknown_cards
from canfield_env.engine.legal import can_host, fits_home, fits_on
from canfield_env.engine.pack import BASE_RANK, CARDS, CYCLE, STEP_IN_CYCLE, SUITS, count_in_suit
from canfield_env.engine.state import (
    COLUMNS,
    Deal,
    Position,
    RuleFlags,
    cards_on,
    cards_under,
    foundation_tops,
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import multiples_of, playable_places
from canfield_env.envs.encodings import simd
from canfield_env.envs.encodings.card_features import (
    GLOBALS_AT,
    MAX_COLUMN_GAP,
    MAX_STALL_SHOWN,
    OBSERVATION_SIZE,
    Global,
)
from canfield_env.envs.encodings.extras import (
    EXTRAS,
    FLAGS_IN_GLOBAL,
    HIGHEST_EXTRAS,
    STANDARD_EXTRAS,
)
from canfield_env.envs.episode import EpisodeState, playable_cards
from canfield_env.jit.bits import WORD_BITS, count, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

_NO_TOP = WORD_BITS  # what `lowest` gives for an empty column


def _distances_from_tops() -> tuple[Array, Array]:
    """Tabulate each card's `DEPTH` and `COLUMN_GAP` for each possible top card of a column.

    A column's cards follow the cycle of ranks and colours, so both depend only on its top card.

    Returns:
        steps: int8 (top, card). How far along the cycle the card lies under the top.
        gaps: int8 (2, top, card). First for rules under which nothing is built on the base rank,
            and then for the others.
    """
    steps = np.zeros((_NO_TOP + 1, counts.LENGTH), np.int8)
    gaps = np.full((2, *steps.shape), MAX_COLUMN_GAP, np.int8)
    steps[:CARDS, :CARDS] = np.subtract.outer(STEP_IN_CYCLE, STEP_IN_CYCLE).T % CYCLE
    between = CYCLE - 1 - steps[:CARDS]
    ranks = np.arange(CARDS)[:, None] // SUITS
    for may_wrap, room in enumerate((ranks, np.full_like(ranks, MAX_COLUMN_GAP))):
        gaps[may_wrap, :CARDS] = np.where(between < room, between, MAX_COLUMN_GAP)
    return steps, gaps


_STEPS_FROM, _GAPS_FROM = _distances_from_tops()


@inline
def move_of(episode: EpisodeState, action: int) -> int:
    """Return the move of an action, which is the same number."""
    return action


def action_of(episode: EpisodeState, move: int) -> int:
    """Return the action of a move, which is the same number."""
    return move


@kernel
def observe(episode: EpisodeState, observation: Array, mask: Array) -> None:
    """Write an episode's observation, uint8 (1105,) or (1111,), and its mask, int8 (209,).

    Each feature is computed for all cards at once, as a set of cards or as `counts.Counts`.
    """
    position, deal, playable = episode.position, episode.deal, playable_cards(episode)
    rules = episode.options.rules
    depths, column_gaps = _depths_and_column_gaps(episode)
    unplaced = unknown_cards(position, deal, rules, episode.options.view_index)
    talon = talon_cards(position, deal) & ~unplaced
    places = talon_places(position, deal, talon)
    stock, multiples = counts.above(places, position.waste), multiples_of(rules.draw)
    third_0 = counts.among(places, multiples & ~1)
    third_1 = counts.among(places, multiples << 1) & ~third_0
    waste_top = counts.above(places, position.waste - 1) & talon & ~stock
    sets = (
        position.home,  # HOME
        tableau(position),  # COLUMN
        reserve_cards(position, deal) & ~unplaced,  # RESERVE
        stock,  # STOCK
        talon & ~stock,  # WASTE
        unplaced,  # UNKNOWN
        position.tops | foundation_tops(position) | reserve_top(position, deal) | waste_top,  # TOP
        position.bottoms,  # BOTTOM
        position.crossed,  # CROSSED
        counts.among(places, playable_places(position, True, rules.draw)),  # IN_REACH
        fits_home(position.home),  # FITS_HOME
        fits_on(position.tops, rules),  # FITS_COLUMN
        playable,  # PLAYABLE
        cards_under(position, playable),  # COVER_PLAYABLE
        third_0,  # THIRD_0
        third_1,  # THIRD_1
        talon & ~(third_0 | third_1),  # THIRD_2
    )
    numbers = (
        places,  # PLACE
        depths,  # DEPTH
        _home_gaps(position.home),  # HOME_GAP
        column_gaps,  # COLUMN_GAP
    )
    simd.write_rows(observation, sets, numbers)
    _write_globals(episode, observation)
    unmasked = episode.unmasked
    simd.write_flags(mask, (unmasked[0], unmasked[1], unmasked[2], unmasked[3]))
    mask[DRAW] = episode.draw_unmasked


@inline
def talon_places(position: Position, deal: Deal, cards: int) -> counts.Counts:
    """Return the place of each of `cards` in the talon, from 1, and 0 for every other card."""
    earlier = counts.members_below(counts.read(deal.stock_index[:]), position.talon)
    return counts.only(counts.plus(earlier, cards, 1), cards)


@inline
def _depths_and_column_gaps(episode: EpisodeState) -> tuple[counts.Counts, counts.Counts]:
    """Return the features `DEPTH` and `COLUMN_GAP` of every card."""
    position, long_column = episode.position, 0
    gaps_from = _GAPS_FROM[int(can_host(BASE_RANK, episode.options.rules) != 0)]
    depths, gaps = _reserve_depths(episode), counts.read(gaps_from[_NO_TOP])
    for index in range(COLUMNS):
        column = position.columns[index]
        top = np.uint64(lowest(position.tops & column))
        depths = counts.added(depths, counts.only(counts.read(_STEPS_FROM[top]), column))
        gaps = counts.least(gaps, counts.read(gaps_from[top]))
        long_column = column if count(column) > CYCLE else long_column
    if long_column:
        depths = counts.plus(depths, _past_first_lap(position, long_column), CYCLE)
    return depths, gaps


@inline
def _reserve_depths(episode: EpisodeState) -> counts.Counts:
    """Return how many cards lie on each reserve card, or zeros if its order is not known."""
    depths, reserve = counts.zeros(), episode.position.reserve
    if episode.options.view_index == ORACLE or episode.deal.open_reserve:
        for depth in range(1, reserve):
            depths = counts.plus(depths, 1 << int(episode.deal.cards[reserve - 1 - depth]), depth)
    return depths


@inline
def _past_first_lap(position: Position, column: int) -> int:
    """Return the set of cards in a long column that have a whole cycle of 26 cards on them."""
    cards, layer = 0, position.bottoms & column
    for _ in range(count(column) - CYCLE):
        cards, layer = cards | layer, cards_on(position, layer)
    return cards


@inline
def _home_gaps(home: int) -> counts.Counts:
    """Return the feature `HOME_GAP` of every card."""
    heights = 0
    for suit in range(SUITS):
        heights |= count_in_suit(home, suit) << 8 * suit
    return counts.ranks_past(heights)


@inline
def _write_globals(episode: EpisodeState, observation: Array) -> None:
    """Write `Global`, and `ExtraGlobal` if the observation is long enough to have it."""
    position, game = episode.position, observation[GLOBALS_AT:]
    game[Global.RESERVE.value] = position.reserve
    game[Global.STOCK.value] = count(position.talon) - position.waste
    game[Global.WASTE.value] = position.waste
    game[Global.HOME.value] = count(position.home)
    game[Global.SPACES.value] = COLUMNS - count(position.tops)
    game[Global.STALL.value] = min(episode.stall, MAX_STALL_SHOWN)
    game[Global.HOME_HIGH.value] = episode.home_high
    for flag in range(FLAGS_IN_GLOBAL):
        game[Global.ANY_GROUP.value + flag] = simd.flag_at(episode.options.rules, flag)
    if len(observation) > OBSERVATION_SIZE:
        write_extras(episode, observation[OBSERVATION_SIZE:])


@inline
def write_extras(episode: EpisodeState, extras: Array) -> None:
    """Write `ExtraGlobal` at the start of `extras`."""
    extras[0] = episode.position.passes_left
    for extra in range(1, EXTRAS):
        extras[extra] = simd.flag_at(episode.options.rules, FLAGS_IN_GLOBAL + extra - 1)


@inline
def read_rules(observation: Array, position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Read the rules back from an observation, into `position`, `deal` and `rules`.

    Values are clipped to their bounds, so that no bytes can make a kernel read out of bounds.
    """
    for flag in range(FLAGS_IN_GLOBAL):
        simd.set_flag(rules, flag, observation[GLOBALS_AT + Global.ANY_GROUP.value + flag] > 0)
    position.passes_left = _read_extra(observation, 0)
    for extra in range(1, EXTRAS):
        simd.set_flag(rules, FLAGS_IN_GLOBAL + extra - 1, _read_extra(observation, extra))
    rules.draw = max(rules.draw, 1)
    deal.open_reserve = rules.open_reserve


@inline
def _read_extra(observation: Array, extra: int) -> int:
    """Return one feature of `ExtraGlobal`, or its standard value if there are no extras."""
    if len(observation) <= OBSERVATION_SIZE + extra:
        return STANDARD_EXTRAS[extra]
    return min(max(int(observation[OBSERVATION_SIZE + extra]), 0), int(HIGHEST_EXTRAS[extra]))
