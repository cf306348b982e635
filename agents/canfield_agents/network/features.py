"""The network's inputs. A card starts as the sum of one learned vector for each fact about it."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.graph import Graph
from canfield_env.engine.pack import CARDS, RANKS, SUITS
from canfield_env.engine.state import COLUMNS, RESERVE_SIZE, STOCK_SIZE
from canfield_env.envs.encodings.card_features import (
    CARD_FEATURES,
    GLOBALS_AT,
    MAX_COLUMN_GAP,
    CardRow,
    Global,
)
from canfield_env.jit.compiler import inline, kernel
from canfield_env.rules import MAX_DRAW

Observation = NDArray[np.uint8]

FLAGS = int(CardRow.THIRD_2) + 1
# The network may be told who lies on whom, but not which suit is which.
UNUSED_FLAG = int(CardRow.CROSSED)
# One vector for each mark that the stall count has passed. Those that training never reached
# stay zero, so an agent can play under a longer stall limit than it learned with.
STALL_MARKS = (1, 2, 3, 5, 8, 12, 16, 24, 32, 48)


class Facts(NamedTuple):
    """A number for each kind of fact: first those about a card, then those about the game.

    A *phase* is a place or a count, modulo the size of a draw.
    """

    flag: int = FLAGS
    rank: int = RANKS
    home_gap: int = RANKS
    column_gap: int = MAX_COLUMN_GAP + 1
    depth: int = RESERVE_SIZE
    place: int = STOCK_SIZE + 1
    places_after: int = 6
    phase_from_waste: int = MAX_DRAW
    playable_before: int = 4
    playable_in_phase_before: int = MAX_DRAW
    fitting_in_phase_after: int = MAX_DRAW
    reserve: int = RESERVE_SIZE + 1
    undealt: int = STOCK_SIZE + 1
    undealt_phase: int = MAX_DRAW
    stock: int = STOCK_SIZE // MAX_DRAW + 2  # in threes
    waste_phase: int = MAX_DRAW
    spaces: int = COLUMNS + 1
    home: int = RANKS + 1
    below_high: int = 4
    stall: int = len(STALL_MARKS)


SIZE = Facts()
*_starts, EMBEDDINGS = accumulate(SIZE, initial=0)
FIRST = Facts(*_starts)
CARD_EMBEDDINGS = FIRST.reserve

# The rules have a vector for each way in which they can differ from `standard`, and then one for
# each number of passes that may be left. Those that training never met stay zero.
RULE_CHANGES = 11
PASSES_TOLD_APART = 4
RULE_EMBEDDINGS = RULE_CHANGES + PASSES_TOLD_APART


@inline
def seen(observation: Observation, card: int, feature: CardRow) -> int:
    return int(np.int64(observation[np.uint64(card * CARD_FEATURES + feature.value)]))


@inline
def overall(observation: Observation, feature: Global) -> int:
    return int(np.int64(observation[GLOBALS_AT + feature.value]))


@inline
def note(graph: Graph, node: int, first: int, size: int, value: int) -> None:
    """Give `node` the embedding for `value`, of the `size` that begin at the row `first`."""
    count = graph.input_counts[node]
    graph.inputs[node, count] = first + min(max(value, 0), size - 1)
    graph.input_counts[node] = count + 1


@inline
def describe_card(observation: Observation, card: int, graph: Graph) -> None:
    count = 0
    for flag in range(FLAGS):  # without a branch, which would seldom be predicted
        if flag != UNUSED_FLAG:
            graph.inputs[card, count] = FIRST.flag + flag
            count += observation[np.uint64(card * CARD_FEATURES + flag)] != 0
    graph.input_counts[card] = count
    note(graph, card, FIRST.rank, SIZE.rank, card // SUITS)
    note(graph, card, FIRST.home_gap, SIZE.home_gap, seen(observation, card, CardRow.HOME_GAP))
    gap = seen(observation, card, CardRow.COLUMN_GAP)
    note(graph, card, FIRST.column_gap, SIZE.column_gap, gap)
    depth = seen(observation, card, CardRow.DEPTH)
    if depth:
        note(graph, card, FIRST.depth, SIZE.depth, depth)


@kernel
def describe_stock(observation: Observation, graph: Graph) -> None:
    """Playing a stock card shifts all later ones, and brings those of its phase in reach."""
    waste, draw = overall(observation, Global.WASTE), graph.rules.draw
    last = min(waste + overall(observation, Global.STOCK), STOCK_SIZE)
    playable = 0
    for place in range(1, last + 1):
        card = graph.card_at[place]
        if card >= 0:
            note(graph, card, FIRST.place, SIZE.place, place)
            note(graph, card, FIRST.places_after, SIZE.places_after, last - place)
            note(graph, card, FIRST.playable_before, SIZE.playable_before, playable)
            if place > waste:
                phase = (place - waste) % draw
                note(graph, card, FIRST.phase_from_waste, SIZE.phase_from_waste, phase)
            playable += seen(observation, card, CardRow.PLAYABLE)
    for phase in range(draw):
        playable = fitting = 0
        for place in range(1 + phase, last + 1, draw):
            card = graph.card_at[place]
            if card >= 0:
                note(
                    graph,
                    card,
                    FIRST.playable_in_phase_before,
                    SIZE.playable_in_phase_before,
                    playable,
                )
                playable += seen(observation, card, CardRow.PLAYABLE)
        for place in range(last - phase, 0, -draw):
            card = graph.card_at[place]
            if card >= 0:
                note(
                    graph, card, FIRST.fitting_in_phase_after, SIZE.fitting_in_phase_after, fitting
                )
                fits_home = seen(observation, card, CardRow.FITS_HOME)
                fitting += fits_home | seen(observation, card, CardRow.FITS_COLUMN)


@kernel
def describe_game(observation: Observation, graph: Graph) -> None:
    stock, waste = overall(observation, Global.STOCK), overall(observation, Global.WASTE)
    home, draw = overall(observation, Global.HOME), graph.rules.draw
    below_high = overall(observation, Global.HOME_HIGH) - home
    note(graph, CARDS, FIRST.reserve, SIZE.reserve, overall(observation, Global.RESERVE))
    note(graph, CARDS, FIRST.undealt, SIZE.undealt, stock + waste)
    note(graph, CARDS, FIRST.undealt_phase, SIZE.undealt_phase, (stock + waste) % draw)
    note(graph, CARDS, FIRST.stock, SIZE.stock, (stock + MAX_DRAW - 1) // MAX_DRAW)
    note(graph, CARDS, FIRST.waste_phase, SIZE.waste_phase, waste % draw)
    note(graph, CARDS, FIRST.spaces, SIZE.spaces, overall(observation, Global.SPACES))
    note(graph, CARDS, FIRST.home, SIZE.home, home // SUITS)
    note(graph, CARDS, FIRST.below_high, SIZE.below_high, below_high)
    for index, mark in enumerate(STALL_MARKS):
        if overall(observation, Global.STALL) >= mark:
            note(graph, CARDS, FIRST.stall, SIZE.stall, index)


@inline
def describe_rules(graph: Graph, first: int) -> None:
    rules = graph.rules
    changes = (
        not (rules.any_group or rules.top_or_whole),
        rules.top_or_whole,
        not rules.auto_fill,
        not rules.any_into_space,
        not rules.worry_back,
        rules.auto_home,
        not rules.build_on_base,
        rules.draw == 1,
        rules.draw == 2,
        rules.open_reserve,
        not rules.reserve_first,
    )
    for index in range(RULE_CHANGES):
        if changes[index]:
            note(graph, CARDS, first, RULE_CHANGES, index)
    passes_left = graph.planning.position.passes_left
    if passes_left:
        note(graph, CARDS, first + RULE_CHANGES, PASSES_TOLD_APART, passes_left - 1)
