"""The forward pass on a CPU, one position at a time, so that its vectors stay in the cache.

`plain.py` says the same in plain torch, and is the easier one to read first.
"""

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.arrays import (
    FIRST_LAYER_BIAS,
    FIRST_OUTPUT_BIAS,
    FIRST_READOUT,
    Network,
    Scratch,
    make_scratch,
    smallest_network,
)
from canfield_agents.network.cpu.products import send
from canfield_agents.network.cpu.simd_floats import (
    LANES,
    accumulate,
    add,
    add_product,
    add_row,
    clear,
    if_greater,
    leaked,
    load,
    multiply,
    multiply_add,
    repeat,
    store,
    total,
)
from canfield_agents.network.features import Observation
from canfield_agents.network.graph import (
    EVERY_CARD,
    EVERY_OUTPUT,
    FIRST_LATER,
    FIRST_PAIR,
    FIRST_VALUE,
    HEAD_NODES,
    HEAD_RELATIONS,
    LATER_DIVISOR,
    LAYER_MATRICES,
    LAYER_RELATIONS,
    MASKED_LOGIT,
    MAXIMUM,
    MEAN,
    MEAN_SCALE,
    NODES,
    Graph,
    Relation,
    Rows,
    kind_of,
    pair_of,
)
from canfield_agents.network.wiring import build_graph
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.jit.compiler import inline, kernel


@kernel
def forward(
    network: Network, observation: Observation, mask: NDArray[np.bool_], scratch: Scratch, at: int
) -> float:
    """The value of a position. Its logits are left in `scratch.outputs[at, :ACTIONS]`.

    Only the actions in `mask` are computed; the others get `MASKED_LOGIT`.
    """
    graph, states, outputs = scratch.graphs[at], scratch.states[at], scratch.outputs[at]
    layers = len(states) - 1
    build_graph(observation, mask, graph, layers, len(network.vectors), network.negative_slope > 0)
    _embed(network.vectors, graph, states[0])
    for layer in range(layers):
        _summarise(graph, states[layer])
        _layer(network, layer, graph, states[layer], scratch.hidden[at, layer], states[layer + 1])
    _summarise(graph, states[layers])
    _head(network, graph, states[layers], scratch.head[at], outputs)
    value: float = outputs[FIRST_VALUE] + outputs[FIRST_VALUE + 1]
    return value


@kernel
def forward_all(
    network: Network,
    observations: Observation,
    masks: NDArray[np.bool_],
    scratch: Scratch,
    logits: Rows,
    values: Rows,
    cards: Rows,
) -> None:
    """`forward` on each row. A scratch with room for all keeps what the backward pass needs.

    `cards` gets the last vectors of the live cards, unless it is empty.
    """
    for row in range(len(observations)):
        at = row % len(scratch.graphs)
        values[row] = forward(network, observations[row], masks[row], scratch, at)
        for action in range(ACTIONS):
            logits[row, action] = scratch.outputs[at, action]
        if cards.size:
            graph, last = scratch.graphs[at], scratch.states[at, -1]
            for card in graph.live[: graph.live_count]:
                add_row(last, card, cards[row], card, 1.0)


def predict(
    network: Network, observations: Observation, masks: NDArray[np.bool_]
) -> tuple[Rows, Rows]:
    """The logits and the values of a batch, without torch."""
    logits, values = np.empty(masks.shape, np.float32), np.empty(len(masks), np.float32)
    scratch, cards = make_scratch(network), np.empty((0, 0, 0), np.float32)
    forward_all(network, observations, masks, scratch, logits, values, cards)
    return logits, values


def compile_forward_pass() -> None:
    """Run `forward_all` on no positions."""
    predict(smallest_network(), np.zeros((0, 0), np.uint8), np.zeros((0, ACTIONS), np.bool_))


@kernel
def _embed(vectors: Rows, graph: Graph, state: Rows) -> None:
    for column in range(0, state.shape[1], LANES):
        shared = repeat(np.float32(0))
        for index in range(graph.input_counts[CARDS]):
            shared = add(shared, load(vectors, graph.inputs[CARDS, index], column))
        for card in graph.live[: graph.live_count]:
            own = shared
            for index in range(graph.input_counts[card]):
                own = add(own, load(vectors, graph.inputs[card, index], column))
            store(state, card, column, own)


@kernel
def _summarise(graph: Graph, state: Rows) -> None:
    """Fill the nodes that are sums of cards."""
    clear(state, FIRST_PAIR, MEAN)
    for column in range(0, state.shape[1], LANES):
        summed, highest = repeat(np.float32(0)), repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            own = load(state, card, column)
            accumulate(state, pair_of(card), column, own)
            summed = add(summed, own)
            highest = if_greater(own, highest, own, highest)
        store(state, MEAN, column, multiply(summed, repeat(np.float32(MEAN_SCALE))))
        store(state, MAXIMUM, column, highest)
    into, draw = Relation.INTO_LATER.value, graph.rules.draw
    scale = draw / LATER_DIVISOR
    for edge in range(graph.edge_counts[into]):
        add_row(state, graph.senders[into, edge], state, graph.receivers[into, edge], scale)
    for node in range(FIRST_LATER + STOCK_SIZE - draw, FIRST_LATER, -1):
        add_row(state, node + draw, state, node, 1.0)


@inline
def _send(graph: Graph, relation: int, source: Rows, matrix: Rows, target: Rows) -> None:
    senders, receivers = graph.senders[relation], graph.receivers[relation]
    send(source, senders, matrix, target, receivers, graph.edge_counts[relation])


@kernel
def _layer(
    network: Network, layer: int, graph: Graph, state: Rows, hidden: Rows, result: Rows
) -> None:
    matrices = network.matrices[layer * LAYER_MATRICES :]
    clear(hidden, 0, FIRST_LATER)
    clear(hidden, EVERY_CARD, NODES)
    add_row(network.vectors, FIRST_LAYER_BIAS + layer, hidden, EVERY_CARD, 1.0)
    for relation in range(LAYER_RELATIONS):
        _send(graph, relation, state, matrices[relation], hidden)
    slope = repeat(np.float32(network.negative_slope))
    for column in range(0, state.shape[1], LANES):
        shared = load(hidden, EVERY_CARD, column)
        for card in graph.live[: graph.live_count]:
            received = add(load(hidden, card, column), load(hidden, pair_of(card), column))
            received = add(received, shared)
            store(hidden, card, column, leaked(received, received, slope))
            store(result, card, column, load(state, card, column))
    _send(graph, Relation.ITSELF.value, hidden, matrices[LAYER_RELATIONS], result)


@kernel
def _head(network: Network, graph: Graph, state: Rows, head: Rows, outputs: Rows) -> None:
    matrices = network.matrices[-HEAD_RELATIONS:]
    clear(head, EVERY_OUTPUT, HEAD_NODES)
    for index in range(graph.output_count):
        node = graph.outputs[index]
        clear(head, node, node + 1)
        add_row(network.vectors, FIRST_OUTPUT_BIAS + kind_of(graph.outputs[index]), head, node, 1.0)
    for index in range(HEAD_RELATIONS):
        _send(graph, LAYER_RELATIONS + index, state, matrices[index], head)
    for edge in range(graph.effect_count):
        card, row = graph.effect_cards[edge], graph.effect_rows[edge]
        add_product(state, card, network.vectors, row, head, graph.effect_actions[edge])
    for action in range(ACTIONS):
        outputs[action] = MASKED_LOGIT
    slope = repeat(np.float32(network.negative_slope))
    for index in range(graph.output_count):
        node, readout = graph.outputs[index], FIRST_READOUT + kind_of(graph.outputs[index])
        read = repeat(np.float32(0))
        for column in range(0, state.shape[1], LANES):
            received = add(load(head, node, column), load(head, EVERY_OUTPUT, column))
            received = leaked(received, received, slope)
            store(head, node, column, received)
            read = multiply_add(received, load(network.vectors, readout, column), read)
        outputs[node] = total(read)
