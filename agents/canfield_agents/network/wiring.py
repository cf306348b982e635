"""Building the graph of a position from its observation and its action mask.

Compiled code checks no bounds, so any bytes must give a graph that is safe to run.
"""

import numpy as np

from canfield_agents.network.features import (
    add_card_features,
    add_game_features,
    add_rule_features,
    add_stock_features,
)
from canfield_agents.network.graph import (
    EVERY_CARD,
    EVERY_OUTPUT,
    FIRST_LATER,
    FIRST_VALUE,
    MAXIMUM,
    MEAN,
    OUTPUTS,
    Graph,
    Relation,
    connect,
    pair_of,
)
from canfield_agents.network.observations import Masks, Observation, card_feature
from canfield_agents.network.plans import add_plan_features
from canfield_agents.network.spec import ABSENT, Layout
from canfield_env.engine.actions import ACTIONS, DRAW, HOME, SPACE, card_of, destination_of
from canfield_env.engine.pack import CARDS, CROSSED, STRAIGHT, SUITS, TWIN, host
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.envs.encodings.card_features import CardRow
from canfield_env.envs.encodings.cards import read_rules
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

RELATIONS = len(Relation)


@kernel
def build_graph(observation: Observation, mask: Masks, graph: Graph, layout: Layout) -> None:
    """Fill `graph` with the edges and the inputs of one position, for a network of `layout`."""
    read_rules(observation, graph.planning.position, graph.planning.deal, graph.rules)
    for relation in range(RELATIONS):
        graph.edge_counts[relation] = 0
    for node in range(CARDS + 1):
        graph.input_counts[node] = 0
    for place in range(len(graph.card_at)):
        graph.card_at[place] = -1
    _connect_cards(observation, mask, graph)
    _connect_pairs(observation, graph)
    _connect_stock(graph)
    _connect_outputs(observation, mask, graph)
    add_stock_features(observation, graph)
    add_game_features(observation, graph)
    graph.effect_count = 0
    if layout.first_plan_row != ABSENT:
        graph.planning.first_row = layout.first_plan_row
        add_plan_features(observation, mask, graph, layout.inputs_version >= 2)
    if layout.first_rule_row != ABSENT:
        add_rule_features(graph, layout.first_rule_row)


@kernel
def build_graphs(observations: Observation, masks: Masks, graphs: Array, layout: Layout) -> None:
    """Run `build_graph` on each row of a batch."""
    for index in range(len(graphs)):
        build_graph(observations[index], masks[index], graphs[index], layout)


@inline
def _is_live(observation: Observation, card: int) -> bool:
    return card_feature(observation, card, CardRow.HOME) <= card_feature(
        observation, card, CardRow.TOP
    )


@inline
def _place(observation: Observation, card: int) -> int:
    return min(card_feature(observation, card, CardRow.PLACE), STOCK_SIZE)


@kernel
def _connect_cards(observation: Observation, mask: Masks, graph: Graph) -> None:
    """List the live cards, add their features, and connect them by suit and to the pools."""
    graph.live_count = 0
    for card in range(CARDS):
        if not _is_live(observation, card):
            continue
        graph.live[graph.live_count] = card
        graph.live_count += 1
        add_card_features(observation, card, graph)
        connect(graph, Relation.ITSELF, card, card)
        if card >= SUITS and _is_live(observation, card - SUITS):
            connect(graph, Relation.SUIT_BELOW, card - SUITS, card)
            connect(graph, Relation.SUIT_ABOVE, card, card - SUITS)
        place = _place(observation, card)
        if place:
            graph.card_at[place] = card
        if card_feature(observation, card, CardRow.TOP):
            if card_feature(observation, card, CardRow.RESERVE):
                connect(graph, Relation.RESERVE_TOP, card, EVERY_CARD)
            if mask[DRAW] and card_feature(observation, card, CardRow.WASTE):
                connect(graph, Relation.WASTE_TOP, card, DRAW)
    connect(graph, Relation.POOLED_MEAN, MEAN, EVERY_CARD)
    connect(graph, Relation.POOLED_MAXIMUM, MAXIMUM, EVERY_CARD)


@kernel
def _connect_pairs(observation: Observation, graph: Graph) -> None:
    """Connect each pair of twins to the pair that it can be built on, in both directions."""
    guests = CARDS if graph.rules.build_on_base else CARDS - SUITS
    for rank_start in range(0, guests, SUITS):
        for card in (rank_start, rank_start + 1):  # one of each colour
            straight, crossed = host(card, STRAIGHT), host(card, CROSSED)
            guest_is_live = _is_live(observation, card) or _is_live(observation, card ^ TWIN)
            if guest_is_live and (
                _is_live(observation, straight) or _is_live(observation, crossed)
            ):
                connect(graph, Relation.HOSTS, pair_of(straight), pair_of(card))
                connect(graph, Relation.GUESTS, pair_of(card), pair_of(straight))


@kernel
def _connect_stock(graph: Graph) -> None:
    """Connect each talon card to its neighbours, and to the cards whole draws later."""
    draw = graph.rules.draw
    for place in range(1, STOCK_SIZE + 1):
        card, after = graph.card_at[place], graph.card_at[place + 1]
        if card < 0:
            continue
        if after >= 0:
            connect(graph, Relation.STOCK_BEFORE, card, after)
            connect(graph, Relation.STOCK_AFTER, after, card)
        if place > draw:
            connect(graph, Relation.INTO_LATER, card, FIRST_LATER + place - draw)
            earlier = graph.card_at[place - draw]
            if earlier >= 0:
                connect(graph, Relation.STOCK_LATER, FIRST_LATER + place - draw, earlier)


@kernel
def _connect_outputs(observation: Observation, mask: Masks, graph: Graph) -> None:
    """List the legal actions and the value's nodes, and connect them."""
    graph.output_count = 0
    for output in range(OUTPUTS):
        if output >= ACTIONS or mask[output]:
            graph.outputs[graph.output_count] = output
            graph.output_count += 1
            if output < DRAW and _is_live(observation, card_of(output)):
                _connect_move(observation, output, graph)
    connect(graph, Relation.OUTPUT_MEAN, MEAN, EVERY_OUTPUT)
    connect(graph, Relation.OUTPUT_MAXIMUM, MAXIMUM, EVERY_OUTPUT)
    connect(graph, Relation.FIRST_VALUE_MEAN, MEAN, FIRST_VALUE)
    connect(graph, Relation.FIRST_VALUE_MAXIMUM, MAXIMUM, FIRST_VALUE)
    connect(graph, Relation.SECOND_VALUE_MEAN, MEAN, FIRST_VALUE + 1)
    connect(graph, Relation.SECOND_VALUE_MAXIMUM, MAXIMUM, FIRST_VALUE + 1)


@kernel
def _connect_move(observation: Observation, action: int, graph: Graph) -> None:
    """Connect a move's action to its card, its host, and the cards that it frees."""
    card, destination = card_of(action), destination_of(action)
    if destination == HOME:
        connect(graph, Relation.SENT_HOME, card, action)
    elif destination == SPACE:
        connect(graph, Relation.SENT_TO_SPACE, card, action)
    else:
        connect(graph, Relation.SENT_TO_HOST, card, action)
        if _is_live(observation, host(card, destination)):
            connect(graph, Relation.HOST, host(card, destination), action)
    if card_feature(observation, card, CardRow.COLUMN) and not card_feature(
        observation, card, CardRow.BOTTOM
    ):
        under = host(
            card, CROSSED if card_feature(observation, card, CardRow.CROSSED) else STRAIGHT
        )
        if _is_live(observation, under):
            connect(graph, Relation.UNCOVERED, under, action)
    elif graph.rules.open_reserve and card_feature(observation, card, CardRow.RESERVE):
        for under in graph.live[: graph.live_count]:
            in_reserve = card_feature(observation, under, CardRow.RESERVE)
            if in_reserve and card_feature(observation, under, CardRow.DEPTH) == 1:
                connect(graph, Relation.UNCOVERED, np.int64(under), action)  # type: ignore[arg-type]
                break
    place = _place(observation, card)
    if place:
        connect(graph, Relation.BROUGHT_IN_REACH, FIRST_LATER + place, action)
        if graph.card_at[place - 1] >= 0:
            connect(graph, Relation.NEXT_WASTE_TOP, graph.card_at[place - 1], action)
