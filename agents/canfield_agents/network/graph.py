"""The graph of one position: its nodes, its edges, and the record that holds them.

Every relation has its own matrix. A node's vector, times that matrix, is added to the node at the
edge's other end. A card is *live* unless it lies buried at home, where it has no edges and costs
nothing. Compiled code checks no bounds, so any bytes must give a graph that is safe to run.
"""

from enum import IntEnum, auto
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.observations import Masks, Observation, card_feature
from canfield_agents.network.plans import RelaxedPlans
from canfield_env.engine.actions import ACTIONS, DRAW, HOME, SPACE, card_of, destination_of
from canfield_env.engine.pack import CARDS, CROSSED, STRAIGHT, SUITS, TWIN, host
from canfield_env.engine.state import STOCK_SIZE, Deal, Position, RuleFlags
from canfield_env.envs.encodings.card_features import CardRow
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

# The nodes of a layer: the cards, then pools of them.
FIRST_PAIR = CARDS  # the sum of a card and its twin, of the same rank and colour
FIRST_LATER = FIRST_PAIR + CARDS // 2  # by place: the sum of the cards 1, 2, 3... draws later
MEAN = FIRST_LATER + STOCK_SIZE + 1
MAXIMUM = MEAN + 1
EVERY_CARD = MAXIMUM + 1  # what is sent here reaches all cards
NODES = EVERY_CARD + 1

# The nodes of the head: the actions, then two halves of the value.
FIRST_VALUE = ACTIONS
OUTPUTS = FIRST_VALUE + 2
EVERY_OUTPUT = OUTPUTS
HEAD_NODES = EVERY_OUTPUT + 1

# Sums are scaled by constants, not by their counts, so they still show how many cards they hold.
MEAN_SCALE = 1 / 32
LATER_DIVISOR = 9  # the scale is the size of a draw over this, as a small draw sums more cards
MASKED_LOGIT = -1e8

MAX_INPUTS = 60  # as many as a card would have with every flag set and every plan feature
MAX_EFFECTS = 1024


class PlanScratch(Struct):
    """The working memory of the plan features."""

    position: Position
    after: Position  # the position after the move that is being described
    deal: Deal
    plans: RelaxedPlans
    nearness: Annotated[Array, np.int64, 2 * CARDS]
    nearness_after: Annotated[Array, np.int64, 2 * CARDS]
    first_row: int  # the first row of the plan features in `Network.vectors`


class Relation(IntEnum):
    """The kinds of edge. A layer's are named for the sender, as the receiver sees it."""

    ITSELF = 0
    SUIT_BELOW = auto()
    SUIT_ABOVE = auto()
    HOSTS = auto()
    GUESTS = auto()
    STOCK_BEFORE = auto()
    STOCK_AFTER = auto()
    STOCK_LATER = auto()
    RESERVE_TOP = auto()
    POOLED_MEAN = auto()
    POOLED_MAXIMUM = auto()
    # The head's relations, whose receivers are the actions and the value.
    SENT_HOME = auto()
    SENT_TO_HOST = auto()
    SENT_TO_SPACE = auto()
    HOST = auto()
    UNCOVERED = auto()
    NEXT_WASTE_TOP = auto()
    BROUGHT_IN_REACH = auto()
    WASTE_TOP = auto()
    OUTPUT_MEAN = auto()
    OUTPUT_MAXIMUM = auto()
    FIRST_VALUE_MEAN = auto()
    FIRST_VALUE_MAXIMUM = auto()
    SECOND_VALUE_MEAN = auto()
    SECOND_VALUE_MAXIMUM = auto()
    # Feeds the sums from `FIRST_LATER` on, with no matrix.
    INTO_LATER = auto()


RELATIONS = len(Relation)
LAYER_RELATIONS = int(Relation.SENT_HOME)
HEAD_RELATIONS = int(Relation.INTO_LATER) - LAYER_RELATIONS
LAYER_MATRICES = LAYER_RELATIONS + 1  # the last one writes the layer's result


class Output(IntEnum):
    """The kinds of output. Each has its own bias and read-out vector."""

    TO_HOME = 0
    TO_HOST = auto()
    TO_SPACE = auto()
    DRAW = auto()
    FIRST_VALUE = auto()
    SECOND_VALUE = auto()


OUTPUT_KINDS = len(Output)

GRAPH = np.dtype(
    [
        ("planning", PlanScratch.dtype),
        ("edge_counts", np.int64, RELATIONS),
        ("output_count", np.int64),
        ("live_count", np.int64),
        ("live", np.uint8, CARDS),  # the cards that are not buried at home
        ("inputs", np.uint16, (CARDS + 1, MAX_INPUTS)),  # embedding rows by card, then the game's
        ("input_counts", np.uint8, CARDS + 1),
        ("card_at", np.int8, STOCK_SIZE + 2),  # by place in the stock; -1 where none is known
        ("outputs", np.uint8, OUTPUTS),  # the legal actions, then the value's nodes
        ("senders", np.uint8, (RELATIONS, ACTIONS)),
        ("receivers", np.uint8, (RELATIONS, ACTIONS)),
        # An *effect* is an edge with no matrix: an action gets a card's vector, multiplied
        # elementwise by a row of `Network.vectors`.
        ("effect_count", np.int64),
        ("effect_cards", np.uint8, MAX_EFFECTS),
        ("effect_actions", np.uint8, MAX_EFFECTS),
        ("effect_rows", np.uint16, MAX_EFFECTS),
        ("rules", RuleFlags.dtype),
    ],
    align=True,
)
Graph = Any  # one GRAPH record
Floats = NDArray[np.float32]


@inline
def pair_of(card: int) -> int:
    """Return the node that `card` shares with its twin."""
    return FIRST_PAIR + 2 * (card >> 2) + ((card ^ (card >> 1)) & 1)


@inline
def connect(graph: Graph, relation: Relation, sender: int, receiver: int) -> None:
    edge = graph.edge_counts[relation.value]
    graph.senders[relation.value, edge] = sender
    graph.receivers[relation.value, edge] = receiver
    graph.edge_counts[relation.value] = edge + 1


@inline
def kind_of(output: int) -> int:
    """Return the `Output` kind of a node of the head."""
    if output >= DRAW:
        return Output.DRAW.value + output - DRAW
    if destination_of(output) == HOME:
        return Output.TO_HOME.value
    return Output.TO_SPACE.value if destination_of(output) == SPACE else Output.TO_HOST.value


@kernel
def connect_nodes(observation: Observation, mask: Masks, graph: Graph) -> None:
    """List the live cards and the outputs, and add all edges. `graph.rules` must be set."""
    for relation in range(RELATIONS):
        graph.edge_counts[relation] = 0
    for place in range(len(graph.card_at)):
        graph.card_at[place] = -1
    _connect_cards(observation, mask, graph)
    _connect_pairs(observation, graph)
    _connect_stock(graph)
    _connect_outputs(observation, mask, graph)


@inline
def _is_live(observation: Observation, card: int) -> bool:
    is_top = card_feature(observation, card, CardRow.TOP)
    return card_feature(observation, card, CardRow.HOME) <= is_top


@inline
def _place(observation: Observation, card: int) -> int:
    return min(card_feature(observation, card, CardRow.PLACE), STOCK_SIZE)


@kernel
def _connect_cards(observation: Observation, mask: Masks, graph: Graph) -> None:
    """List the live cards, and connect them by suit and to the pools."""
    graph.live_count = 0
    for card in range(CARDS):
        if not _is_live(observation, card):
            continue
        graph.live[graph.live_count] = card
        graph.live_count += 1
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
            host_is_live = _is_live(observation, straight) or _is_live(observation, crossed)
            if guest_is_live and host_is_live:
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
    in_column = card_feature(observation, card, CardRow.COLUMN)
    if in_column and not card_feature(observation, card, CardRow.BOTTOM):
        way = CROSSED if card_feature(observation, card, CardRow.CROSSED) else STRAIGHT
        under = host(card, way)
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
