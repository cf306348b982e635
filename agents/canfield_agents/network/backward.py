"""The backward pass on a CPU: `forward.py` in reverse, step for step.

A name that ends in `_slope` holds the gradient of the loss with respect to its namesake.
"""

import numpy as np

from canfield_agents.network.arrays import (
    FIRST_LAYER_BIAS,
    FIRST_OUTPUT_BIAS,
    FIRST_READOUT,
    Network,
    Scratch,
)
from canfield_agents.network.graph import (
    EVERY_CARD,
    EVERY_OUTPUT,
    FIRST_LATER,
    FIRST_PAIR,
    HEAD_NODES,
    HEAD_RELATIONS,
    LATER_SCALE,
    LAYER_MATRICES,
    LAYER_RELATIONS,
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
from canfield_agents.network.lanes import (
    LANES,
    accumulate,
    add,
    if_greater,
    load,
    multiply,
    repeat,
    store,
)
from canfield_agents.network.products import add_outer_products, send
from canfield_agents.network.rows import add_row, clear
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE


@kernel
def add_gradients(
    transposed: Network,
    scratch: Scratch,
    logits_slope: Rows,
    values_slope: Rows,
    slopes: Scratch,
    gradients: Network,
) -> None:
    """Add to `gradients` the share of each position that `assess_all` left in `scratch`.

    `transposed` is the network with each matrix transposed; `slopes` is working memory.
    """
    state_slope, hidden_slope, head_slope = slopes.states[0, 0], slopes.hidden[0, 0], slopes.head[0]
    for slot in range(len(values_slope)):
        graph, states, hidden = scratch.graphs[slot], scratch.states[slot], scratch.hidden[slot]
        layers = len(hidden)
        clear(state_slope, 0, NODES)
        _read_out(
            transposed.vectors,
            graph,
            scratch.head[slot],
            logits_slope[slot],
            values_slope[slot],
            head_slope,
            gradients.vectors,
        )
        for index in range(HEAD_RELATIONS):
            matrix = layers * LAYER_MATRICES + index
            _send_back(
                graph,
                LAYER_RELATIONS + index,
                states[layers],
                state_slope,
                transposed.matrices[matrix],
                gradients.matrices[matrix],
                head_slope,
            )
        _spread_sums(graph, states[layers], state_slope)
        for layer in range(layers - 1, -1, -1):
            state, heard = states[layer], hidden[layer]
            _layer(transposed, layer, graph, state, heard, state_slope, hidden_slope, gradients)
            _spread_sums(graph, state, state_slope)
        _embed(graph, state_slope, gradients.vectors)


@kernel
def _read_out(
    vectors: Rows,
    graph: Graph,
    head: Rows,
    logits_slope: Rows,
    value_slope: float,
    head_slope: Rows,
    vectors_slope: Rows,
) -> None:
    zero = repeat(np.float32(0))
    clear(head_slope, EVERY_OUTPUT, HEAD_NODES)
    for index in range(graph.output_count):
        node, kind = graph.outputs[index], kind_of(graph.outputs[index])
        output_slope = repeat(logits_slope[node] if node < ACTIONS else value_slope)
        for column in range(0, head.shape[1], LANES):
            heard = load(head, node, column)
            accumulate(vectors_slope, FIRST_READOUT + kind, column, multiply(heard, output_slope))
            slope = multiply(load(vectors, FIRST_READOUT + kind, column), output_slope)
            slope = if_greater(heard, zero, slope, zero)
            store(head_slope, node, column, slope)
            accumulate(head_slope, EVERY_OUTPUT, column, slope)
            accumulate(vectors_slope, FIRST_OUTPUT_BIAS + kind, column, slope)


@inline
def _send_back(
    graph: Graph,
    relation: int,
    source: Rows,
    source_slope: Rows,
    transposed: Rows,
    matrix_slope: Rows,
    target_slope: Rows,
) -> None:
    senders, receivers = graph.senders[relation], graph.receivers[relation]
    count = graph.edge_counts[relation]
    send(target_slope, receivers, transposed, source_slope, senders, count)
    add_outer_products(source, senders, matrix_slope, target_slope, receivers, count)


@kernel
def _layer(
    transposed: Network,
    layer: int,
    graph: Graph,
    state: Rows,
    hidden: Rows,
    state_slope: Rows,
    hidden_slope: Rows,
    gradients: Network,
) -> None:
    """Turn `state_slope` from that of the layer's result into that of its input."""
    matrices = transposed.matrices[layer * LAYER_MATRICES :]
    slopes = gradients.matrices[layer * LAYER_MATRICES :]
    clear(hidden_slope, 0, FIRST_LATER)
    itself, last = Relation.ITSELF.value, LAYER_RELATIONS
    _send_back(graph, itself, hidden, hidden_slope, matrices[last], slopes[last], state_slope)
    zero = repeat(np.float32(0))
    for column in range(0, state.shape[1], LANES):
        shared = zero
        for card in graph.live[: graph.live_count]:
            slope = load(hidden_slope, card, column)
            slope = if_greater(load(hidden, card, column), zero, slope, zero)
            store(hidden_slope, card, column, slope)
            accumulate(hidden_slope, pair_of(card), column, slope)
            shared = add(shared, slope)
        store(hidden_slope, EVERY_CARD, column, shared)
        accumulate(gradients.vectors, FIRST_LAYER_BIAS + layer, column, shared)
    clear(state_slope, FIRST_PAIR, NODES)
    for relation in range(LAYER_RELATIONS):
        _send_back(
            graph, relation, state, state_slope, matrices[relation], slopes[relation], hidden_slope
        )


@kernel
def _spread_sums(graph: Graph, state: Rows, slope: Rows) -> None:
    """Hand the slopes of the nodes that are sums back to their cards."""
    for node in range(FIRST_LATER + 1, FIRST_LATER + STOCK_SIZE - 2):
        add_row(slope, node, slope, node + 3, 1.0)
    into = Relation.INTO_LATER.value
    for edge in range(graph.edge_counts[into]):
        add_row(slope, graph.receivers[into, edge], slope, graph.senders[into, edge], LATER_SCALE)
    zero = repeat(np.float32(0))
    for column in range(0, state.shape[1], LANES):
        from_mean = multiply(load(slope, MEAN, column), repeat(np.float32(MEAN_SCALE)))
        highest = load(state, MAXIMUM, column)
        # The first card that reaches the maximum takes all of its slope.
        unclaimed = load(slope, MAXIMUM, column)
        for card in graph.live[: graph.live_count]:
            own = load(state, card, column)
            share = add(from_mean, load(slope, pair_of(card), column))
            accumulate(slope, card, column, add(share, if_greater(highest, own, zero, unclaimed)))
            unclaimed = if_greater(highest, own, unclaimed, zero)


@kernel
def _embed(graph: Graph, state_slope: Rows, vectors_slope: Rows) -> None:
    for column in range(0, state_slope.shape[1], LANES):
        shared = repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            slope = load(state_slope, card, column)
            shared = add(shared, slope)
            for index in range(graph.input_counts[card]):
                accumulate(vectors_slope, graph.inputs[card, index], column, slope)
        for index in range(graph.input_counts[CARDS]):
            accumulate(vectors_slope, graph.inputs[CARDS, index], column, shared)
