"""The `cards` encoding: a row of bytes for each card, which `card_features` names."""

import numpy as np

from canfield_env.engine.actions import DRAW
from canfield_env.engine.knowledge import ORACLE, reserve_cards, unplaced_cards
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
from canfield_env.engine.stock import multiples_of, places_on_offer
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
    flag_at,
    set_flag,
    write_extras,
)
from canfield_env.envs.encodings.simd_bytes import (
    LENGTH,
    Counts,
    above,
    added,
    among,
    least,
    members_below,
    only,
    plus,
    ranks_past,
    read,
    zeros,
)
from canfield_env.envs.encodings.simd_transpose import write_flags, write_rows
from canfield_env.envs.episode import EpisodeState, offered_cards
from canfield_env.jit.bits import WORD_BITS, count, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

_NO_TOP = WORD_BITS  # what `lowest` gives for an empty column


def _distances_from_tops() -> tuple[Array, Array]:
    """A column winds along the cycle, so a card's depth and gap follow from the column's top.

    The gaps are for runs that must end at rank 0, and then for those that may go on past it.
    """
    steps = np.zeros((_NO_TOP + 1, LENGTH), np.int8)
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
    return action


def action_of(episode: EpisodeState, move: int) -> int:
    return move


@kernel
def observe(episode: EpisodeState, observation: Array, mask: Array) -> None:
    position, deal, playable = episode.position, episode.deal, offered_cards(episode)
    rules = episode.options.rules
    unplaced = unplaced_cards(position, deal, rules, episode.options.view_index)
    talon = talon_cards(position, deal) & ~unplaced
    places = talon_places(position, deal, talon)
    stock, multiples = above(places, position.waste), multiples_of(rules.draw)
    third_0 = among(places, multiples & ~1)
    third_1 = among(places, multiples << 1) & ~third_0
    waste_top = above(places, position.waste - 1) & talon & ~stock
    depths, column_gaps = _depths_and_column_gaps(episode)
    flags = (
        position.home,  # HOME
        tableau(position),  # COLUMN
        reserve_cards(position, deal) & ~unplaced,  # RESERVE
        stock,  # STOCK
        talon & ~stock,  # WASTE
        unplaced,  # UNKNOWN
        position.tops | foundation_tops(position) | reserve_top(position, deal) | waste_top,  # TOP
        position.bottoms,  # BOTTOM
        position.crossed,  # CROSSED
        among(places, places_on_offer(position, True, rules.draw)),  # IN_REACH
        fits_home(position.home),  # FITS_HOME
        fits_on(position.tops, rules),  # FITS_COLUMN
        playable,  # PLAYABLE
        cards_under(position, playable),  # COVER_PLAYABLE
        third_0,  # THIRD_0
        third_1,  # THIRD_1
        talon & ~(third_0 | third_1),  # THIRD_2
    )
    counts = (
        places,  # PLACE
        depths,  # DEPTH
        _home_gaps(position.home),  # HOME_GAP
        column_gaps,  # COLUMN_GAP
    )
    write_rows(observation, flags, counts)
    _write_globals(episode, observation)
    offered = episode.offered
    write_flags(mask, (offered[0], offered[1], offered[2], offered[3]))
    mask[DRAW] = episode.draw_offered


@inline
def talon_places(position: Position, deal: Deal, cards: int) -> Counts:
    """The place in the talon of each of `cards`, from 1, and 0 for every other card."""
    earlier = members_below(read(deal.stock_index[:]), position.talon)
    return only(plus(earlier, cards, 1), cards)


@inline
def _depths_and_column_gaps(episode: EpisodeState) -> tuple[Counts, Counts]:
    position, lapping = episode.position, 0
    gaps_from = _GAPS_FROM[int(can_host(BASE_RANK, episode.options.rules) != 0)]
    depths, gaps = _reserve_depths(episode), read(gaps_from[_NO_TOP])
    for index in range(COLUMNS):
        column = position.columns[index]
        top = np.uint64(lowest(position.tops & column))
        depths = added(depths, only(read(_STEPS_FROM[top]), column))
        gaps = least(gaps, read(gaps_from[top]))
        lapping = column if count(column) > CYCLE else lapping
    if lapping:
        depths = plus(depths, _past_first_lap(position, lapping), CYCLE)
    return depths, gaps


@inline
def _reserve_depths(episode: EpisodeState) -> Counts:
    depths, reserve = zeros(), episode.position.reserve
    if episode.options.view_index == ORACLE or episode.deal.open_reserve:
        for depth in range(1, reserve):
            depths = plus(depths, 1 << int(episode.deal.cards[reserve - 1 - depth]), depth)
    return depths


@inline
def _past_first_lap(position: Position, column: int) -> int:
    """The cards of a column that have a whole cycle of cards on them."""
    cards, layer = 0, position.bottoms & column
    for _ in range(count(column) - CYCLE):
        cards, layer = cards | layer, cards_on(position, layer)
    return cards


@inline
def _home_gaps(home: int) -> Counts:
    heights = 0
    for suit in range(SUITS):
        heights |= count_in_suit(home, suit) << 8 * suit
    return ranks_past(heights)


@inline
def _write_globals(episode: EpisodeState, observation: Array) -> None:
    position, whole = episode.position, observation[GLOBALS_AT:]
    whole[Global.RESERVE.value] = position.reserve
    whole[Global.STOCK.value] = count(position.talon) - position.waste
    whole[Global.WASTE.value] = position.waste
    whole[Global.HOME.value] = count(position.home)
    whole[Global.SPACES.value] = COLUMNS - count(position.tops)
    whole[Global.STALL.value] = min(episode.stall, MAX_STALL_SHOWN)
    whole[Global.HOME_HIGH.value] = episode.home_high
    for flag in range(FLAGS_IN_GLOBAL):
        whole[Global.ANY_GROUP.value + flag] = flag_at(episode.options.rules, flag)
    if len(observation) > OBSERVATION_SIZE:
        write_extras(episode, observation[OBSERVATION_SIZE:])


@inline
def read_rules(observation: Array, position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Fill in all that an observation of either length says of the rules. Any bytes are safe."""
    for flag in range(FLAGS_IN_GLOBAL):
        set_flag(rules, flag, observation[GLOBALS_AT + Global.ANY_GROUP.value + flag] > 0)
    position.passes_left = _extra(observation, 0)
    for extra in range(1, EXTRAS):
        set_flag(rules, FLAGS_IN_GLOBAL + extra - 1, _extra(observation, extra))
    rules.draw = max(rules.draw, 1)
    deal.open_reserve = rules.open_reserve


@inline
def _extra(observation: Array, extra: int) -> int:
    if len(observation) <= OBSERVATION_SIZE + extra:
        return STANDARD_EXTRAS[extra]
    return min(max(int(observation[OBSERVATION_SIZE + extra]), 0), int(HIGHEST_EXTRAS[extra]))
