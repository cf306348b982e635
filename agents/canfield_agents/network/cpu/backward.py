"""The backward pass on a CPU: `forward.py` in reverse, step for step.

A name that ends in `_grad` holds the gradient of the loss with respect to its namesake.
"""

import numpy as np

from canfield_agents.network.arrays import (
    FIRST_LAYER_BIAS,
    FIRST_OUTPUT_BIAS,
    FIRST_READOUT,
    Network,
    Scratch,
    aligned_zeros,
    make_scratch,
    smallest_network,
)
from canfield_agents.network.cpu.products import add_outer_products, send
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
    repeat,
    store,
)
from canfield_agents.network.graph import (
    EVERY_CARD,
    EVERY_OUTPUT,
    FIRST_LATER,
    FIRST_PAIR,
    HEAD_NODES,
    HEAD_RELATIONS,
    LATER_DIVISOR,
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
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.jit.compiler import inline, kernel


@kernel
def add_gradients(
    transposed: Network,
    scratch: Scratch,
    logits_grad: Rows,
    values_grad: Rows,
    cards_grad: Rows,
    grads: Scratch,
    gradients: Network,
) -> None:
    """Add to `gradients` the share of each position that `forward_all` left in `scratch`.

    `transposed` is the network with each matrix transposed; `grads` is working memory.
    """
    state_grad, hidden_grad, head_grad = grads.states[0, 0], grads.hidden[0, 0], grads.head[0]
    for at in range(len(values_grad)):
        graph, states, hidden = scratch.graphs[at], scratch.states[at], scratch.hidden[at]
        layers = len(hidden)
        clear(state_grad, 0, NODES)
        for card in range(cards_grad.shape[1]):  # none, unless the cards' vectors were used
            add_row(cards_grad[at], card, state_grad, card, 1.0)
        _read_out(
            transposed,
            graph,
            scratch.head[at],
            logits_grad[at],
            values_grad[at],
            head_grad,
            gradients.vectors,
        )
        for index in range(HEAD_RELATIONS):
            matrix = layers * LAYER_MATRICES + index
            _send_back(
                graph,
                LAYER_RELATIONS + index,
                states[layers],
                state_grad,
                transposed.matrices[matrix],
                gradients.matrices[matrix],
                head_grad,
            )
        for edge in range(graph.effect_count):
            card, row = graph.effect_cards[edge], graph.effect_rows[edge]
            action = graph.effect_actions[edge]
            add_product(head_grad, action, transposed.vectors, row, state_grad, card)
            add_product(head_grad, action, states[layers], card, gradients.vectors, row)
        _spread_sums(graph, states[layers], state_grad)
        for layer in range(layers - 1, -1, -1):
            state, received = states[layer], hidden[layer]
            _layer(transposed, layer, graph, state, received, state_grad, hidden_grad, gradients)
            _spread_sums(graph, state, state_grad)
        _embed(graph, state_grad, gradients.vectors)


def compile_backward_pass() -> None:
    """Run `add_gradients` on no positions."""
    network = smallest_network()
    scratch, logits, values = make_scratch(network), aligned_zeros(0, ACTIONS), aligned_zeros(0)
    add_gradients(network, scratch, logits, values, aligned_zeros(0, 0, 0), scratch, network)


@kernel
def _read_out(
    network: Network,
    graph: Graph,
    head: Rows,
    logits_grad: Rows,
    value_grad: float,
    head_grad: Rows,
    vectors_grad: Rows,
) -> None:
    vectors, slope = network.vectors, repeat(np.float32(network.negative_slope))
    clear(head_grad, EVERY_OUTPUT, HEAD_NODES)
    for index in range(graph.output_count):
        node, kind = graph.outputs[index], kind_of(graph.outputs[index])
        output_grad = repeat(logits_grad[node] if node < ACTIONS else value_grad)
        for column in range(0, head.shape[1], LANES):
            received = load(head, node, column)
            accumulate(vectors_grad, FIRST_READOUT + kind, column, multiply(received, output_grad))
            grad = multiply(load(vectors, FIRST_READOUT + kind, column), output_grad)
            grad = leaked(received, grad, slope)
            store(head_grad, node, column, grad)
            accumulate(head_grad, EVERY_OUTPUT, column, grad)
            accumulate(vectors_grad, FIRST_OUTPUT_BIAS + kind, column, grad)


@inline
def _send_back(
    graph: Graph,
    relation: int,
    source: Rows,
    source_grad: Rows,
    transposed: Rows,
    matrix_grad: Rows,
    target_grad: Rows,
) -> None:
    senders, receivers = graph.senders[relation], graph.receivers[relation]
    count = graph.edge_counts[relation]
    send(target_grad, receivers, transposed, source_grad, senders, count)
    add_outer_products(source, senders, matrix_grad, target_grad, receivers, count)


@kernel
def _layer(
    transposed: Network,
    layer: int,
    graph: Graph,
    state: Rows,
    hidden: Rows,
    state_grad: Rows,
    hidden_grad: Rows,
    gradients: Network,
) -> None:
    """Turn `state_grad` from that of the layer's result into that of its input."""
    matrices = transposed.matrices[layer * LAYER_MATRICES :]
    grads = gradients.matrices[layer * LAYER_MATRICES :]
    clear(hidden_grad, 0, FIRST_LATER)
    itself, last = Relation.ITSELF.value, LAYER_RELATIONS
    _send_back(graph, itself, hidden, hidden_grad, matrices[last], grads[last], state_grad)
    slope = repeat(np.float32(transposed.negative_slope))
    for column in range(0, state.shape[1], LANES):
        shared = repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            grad = load(hidden_grad, card, column)
            grad = leaked(load(hidden, card, column), grad, slope)
            store(hidden_grad, card, column, grad)
            accumulate(hidden_grad, pair_of(card), column, grad)
            shared = add(shared, grad)
        store(hidden_grad, EVERY_CARD, column, shared)
        accumulate(gradients.vectors, FIRST_LAYER_BIAS + layer, column, shared)
    clear(state_grad, FIRST_PAIR, NODES)
    for relation in range(LAYER_RELATIONS):
        _send_back(
            graph, relation, state, state_grad, matrices[relation], grads[relation], hidden_grad
        )


@kernel
def _spread_sums(graph: Graph, state: Rows, grad: Rows) -> None:
    """Hand the grads of the nodes that are sums back to their cards."""
    into, draw = Relation.INTO_LATER.value, graph.rules.draw
    scale = draw / LATER_DIVISOR
    for node in range(FIRST_LATER + 1, FIRST_LATER + STOCK_SIZE - draw + 1):
        add_row(grad, node, grad, node + draw, 1.0)
    for edge in range(graph.edge_counts[into]):
        add_row(grad, graph.receivers[into, edge], grad, graph.senders[into, edge], scale)
    zero = repeat(np.float32(0))
    for column in range(0, state.shape[1], LANES):
        from_mean = multiply(load(grad, MEAN, column), repeat(np.float32(MEAN_SCALE)))
        highest = load(state, MAXIMUM, column)
        # The first card that reaches the maximum takes all of its grad.
        unclaimed = load(grad, MAXIMUM, column)
        for card in graph.live[: graph.live_count]:
            own = load(state, card, column)
            share = add(from_mean, load(grad, pair_of(card), column))
            accumulate(grad, card, column, add(share, if_greater(highest, own, zero, unclaimed)))
            unclaimed = if_greater(highest, own, unclaimed, zero)


@kernel
def _embed(graph: Graph, state_grad: Rows, vectors_grad: Rows) -> None:
    for column in range(0, state_grad.shape[1], LANES):
        shared = repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            grad = load(state_grad, card, column)
            shared = add(shared, grad)
            for index in range(graph.input_counts[card]):
                accumulate(vectors_grad, graph.inputs[card, index], column, grad)
        for index in range(graph.input_counts[CARDS]):
            accumulate(vectors_grad, graph.inputs[CARDS, index], column, shared)
