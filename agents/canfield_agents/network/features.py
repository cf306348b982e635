"""The network's inputs. A card's vector starts as the sum of one embedding for each feature."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from canfield_agents.network.graph import Graph
from canfield_agents.network.observations import Observation, card_feature, global_feature
from canfield_env.engine.pack import CARDS, RANKS, SUITS
from canfield_env.engine.state import COLUMNS, RESERVE_SIZE, STOCK_SIZE
from canfield_env.envs.encodings.card_features import CARD_FEATURES, MAX_COLUMN_GAP, CardRow, Global
from canfield_env.jit.compiler import inline, kernel
from canfield_env.rules import MAX_DRAW

FLAGS = int(CardRow.THIRD_2) + 1
# The network may be told who lies on whom, but not which suit is which.
UNUSED_FLAG = int(CardRow.CROSSED)
# The stall count adds one embedding for each mark that it has passed. Those that training never
# reached stay zero, so an agent can play under a longer stall limit than it learned with.
STALL_MARKS = (1, 2, 3, 5, 8, 12, 16, 24, 32, 48)


class Features(NamedTuple):
    """One number for each feature: first those of a card, then those of the game.

    `SIZE` holds how many embeddings each has, and `FIRST` the row at which they start. A *phase*
    is a place or a count, modulo the size of a draw.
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


SIZE = Features()
*_starts, EMBEDDINGS = accumulate(SIZE, initial=0)
FIRST = Features(*_starts)
CARD_EMBEDDINGS = FIRST.reserve

# The rules have an embedding for each way in which they can differ from `standard`, and then one
# for each number of passes that may be left. Those that training never met stay zero.
RULE_CHANGES = 11
PASS_COUNTS = 4
RULE_EMBEDDINGS = RULE_CHANGES + PASS_COUNTS


@inline
def add_embedding(graph: Graph, node: int, first: int, size: int, value: int) -> None:
    """Add the embedding in the row `first + value` to the inputs of `node`.

    `value` is clipped to the feature's `size` rows. The node `CARDS` stands for the whole game, and
    its embeddings are added to every card.
    """
    count = graph.input_counts[node]
    graph.inputs[node, count] = first + min(max(value, 0), size - 1)
    graph.input_counts[node] = count + 1


@inline
def add_card_features(observation: Observation, card: int, graph: Graph) -> None:
    """Add a card's flags, its rank, its gaps and its depth."""
    count = 0
    for flag in range(FLAGS):  # without a branch, which would seldom be predicted
        if flag != UNUSED_FLAG:
            graph.inputs[card, count] = FIRST.flag + flag
            count += observation[np.uint64(card * CARD_FEATURES + flag)] != 0
    graph.input_counts[card] = count
    add_embedding(graph, card, FIRST.rank, SIZE.rank, card // SUITS)
    add_embedding(
        graph,
        card,
        FIRST.home_gap,
        SIZE.home_gap,
        card_feature(observation, card, CardRow.HOME_GAP),
    )
    gap = card_feature(observation, card, CardRow.COLUMN_GAP)
    add_embedding(graph, card, FIRST.column_gap, SIZE.column_gap, gap)
    depth = card_feature(observation, card, CardRow.DEPTH)
    if depth:
        add_embedding(graph, card, FIRST.depth, SIZE.depth, depth)


@kernel
def add_stock_features(observation: Observation, graph: Graph) -> None:
    """Add each talon card's place, and how many cards before and after it can be played.

    Playing a talon card shifts all later ones, and brings those of its phase into reach.
    """
    waste, draw = global_feature(observation, Global.WASTE), graph.rules.draw
    last = min(waste + global_feature(observation, Global.STOCK), STOCK_SIZE)
    playable = 0
    for place in range(1, last + 1):
        card = graph.card_at[place]
        if card >= 0:
            add_embedding(graph, card, FIRST.place, SIZE.place, place)
            add_embedding(graph, card, FIRST.places_after, SIZE.places_after, last - place)
            add_embedding(graph, card, FIRST.playable_before, SIZE.playable_before, playable)
            if place > waste:
                phase = (place - waste) % draw
                add_embedding(graph, card, FIRST.phase_from_waste, SIZE.phase_from_waste, phase)
            playable += card_feature(observation, card, CardRow.PLAYABLE)
    for phase in range(draw):
        playable = fitting = 0
        for place in range(1 + phase, last + 1, draw):
            card = graph.card_at[place]
            if card >= 0:
                add_embedding(
                    graph,
                    card,
                    FIRST.playable_in_phase_before,
                    SIZE.playable_in_phase_before,
                    playable,
                )
                playable += card_feature(observation, card, CardRow.PLAYABLE)
        for place in range(last - phase, 0, -draw):
            card = graph.card_at[place]
            if card >= 0:
                add_embedding(
                    graph, card, FIRST.fitting_in_phase_after, SIZE.fitting_in_phase_after, fitting
                )
                fits_home = card_feature(observation, card, CardRow.FITS_HOME)
                fitting += fits_home | card_feature(observation, card, CardRow.FITS_COLUMN)


@kernel
def add_game_features(observation: Observation, graph: Graph) -> None:
    """Add the sizes of the piles, and the stall count."""
    stock, waste = (
        global_feature(observation, Global.STOCK),
        global_feature(observation, Global.WASTE),
    )
    home, draw = global_feature(observation, Global.HOME), graph.rules.draw
    below_high = global_feature(observation, Global.HOME_HIGH) - home
    add_embedding(
        graph, CARDS, FIRST.reserve, SIZE.reserve, global_feature(observation, Global.RESERVE)
    )
    add_embedding(graph, CARDS, FIRST.undealt, SIZE.undealt, stock + waste)
    add_embedding(graph, CARDS, FIRST.undealt_phase, SIZE.undealt_phase, (stock + waste) % draw)
    add_embedding(graph, CARDS, FIRST.stock, SIZE.stock, (stock + MAX_DRAW - 1) // MAX_DRAW)
    add_embedding(graph, CARDS, FIRST.waste_phase, SIZE.waste_phase, waste % draw)
    add_embedding(
        graph, CARDS, FIRST.spaces, SIZE.spaces, global_feature(observation, Global.SPACES)
    )
    add_embedding(graph, CARDS, FIRST.home, SIZE.home, home // SUITS)
    add_embedding(graph, CARDS, FIRST.below_high, SIZE.below_high, below_high)
    for index, mark in enumerate(STALL_MARKS):
        if global_feature(observation, Global.STALL) >= mark:
            add_embedding(graph, CARDS, FIRST.stall, SIZE.stall, index)


@inline
def add_rule_features(graph: Graph, first: int) -> None:
    """Add how the rules differ from `standard`. Their embeddings start at the row `first`."""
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
            add_embedding(graph, CARDS, first, RULE_CHANGES, index)
    passes_left = graph.planning.position.passes_left
    if passes_left:
        add_embedding(graph, CARDS, first + RULE_CHANGES, PASS_COUNTS, passes_left - 1)
