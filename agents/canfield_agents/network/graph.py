"""The graph of one position: its nodes, its kinds of edge, and the record that holds it.

Every relation has its own matrix. A node's vector, times that matrix, is added to the node at the
edge's other end. A card is *live* unless it lies buried at home, where it has no edges and costs
nothing. `wiring.py` fills the record.
"""

from enum import IntEnum, auto
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.relaxation import RelaxedPlans
from canfield_env.engine.actions import ACTIONS, DRAW, HOME, SPACE, destination_of
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE, Deal, Position, RuleFlags
from canfield_env.jit.compiler import inline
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
        ("edge_counts", np.int64, len(Relation)),
        ("output_count", np.int64),
        ("live_count", np.int64),
        ("live", np.uint8, CARDS),  # the cards that are not buried at home
        ("inputs", np.uint16, (CARDS + 1, MAX_INPUTS)),  # embedding rows by card, then the game's
        ("input_counts", np.uint8, CARDS + 1),
        ("card_at", np.int8, STOCK_SIZE + 2),  # by place in the stock; -1 where none is known
        ("outputs", np.uint8, OUTPUTS),  # the legal actions, then the value's nodes
        ("senders", np.uint8, (len(Relation), ACTIONS)),
        ("receivers", np.uint8, (len(Relation), ACTIONS)),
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
    """Add an edge from the node `sender` to the node `receiver`."""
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
