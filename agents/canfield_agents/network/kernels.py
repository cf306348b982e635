"""The forward and backward passes, compiled for a CPU. They need no torch.

They take one position at a time, so that its vectors stay in the cache. `reference.py` computes
the same in plain torch, and is the easier one to read first.

The backward pass undoes the forward pass step by step. A name that ends in `_grad` holds the
gradient of the loss with respect to its namesake.
"""

from typing import NamedTuple

import numpy as np

from canfield_agents.network import graph as g
from canfield_agents.network.features import add_plan_features, add_rule_features, set_features
from canfield_agents.network.graph import Floats, Graph
from canfield_agents.network.observations import Masks, Observation
from canfield_agents.network.simd import (
    LANES,
    accumulate,
    add,
    add_outer_products,
    add_product,
    add_row,
    clear,
    if_greater,
    leaky,
    load,
    multiply,
    multiply_add,
    repeat,
    send,
    store,
    total,
)
from canfield_agents.network.spec import (
    ABSENT,
    FIRST_LAYER_BIAS,
    FIRST_OUTPUT_BIAS,
    FIRST_READOUT,
    MAX_LANES,
    Layout,
    Network,
    NetworkSpec,
    aligned_zeros,
)
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.envs.encodings.cards import read_rules
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array


class Scratch(NamedTuple):
    """The activations of the forward pass. The first axis has an entry for each position."""

    graphs: Array  # (entries,) of `GRAPH`
    states: Floats  # (entries, layers + 1, NODES, width): before each layer, and after the last
    hidden: Floats  # (entries, layers, NODES, width)
    head: Floats  # (entries, HEAD_NODES, width)
    outputs: Floats  # (entries, OUTPUTS)


def make_scratch(layout: Layout, entries: int = 1) -> Scratch:
    return Scratch(
        graphs=np.zeros(entries, g.GRAPH),
        states=aligned_zeros(entries, layout.layers + 1, g.NODES, layout.width),
        hidden=aligned_zeros(entries, layout.layers, g.NODES, layout.width),
        head=aligned_zeros(entries, g.HEAD_NODES, layout.width),
        outputs=aligned_zeros(entries, g.OUTPUTS),
    )


def predict(network: Network, observations: Observation, masks: Masks) -> tuple[Floats, Floats]:
    """Return the logits (batch, 209) and the values (batch,) of a batch, without torch."""
    logits, values = np.empty(masks.shape, np.float32), np.empty(len(masks), np.float32)
    scratch, cards = make_scratch(network.layout), np.empty((0, 0, 0), np.float32)
    forward_batch(network, observations, masks, scratch, logits, values, cards)
    return logits, values


def compile_forward_pass() -> None:
    """Compile `forward_batch` now, by running it on an empty batch."""
    predict(_smallest_network(), np.zeros((0, 0), np.uint8), np.zeros((0, ACTIONS), np.bool_))


def compile_backward_pass() -> None:
    """Compile `backward_batch` now, by running it on an empty batch."""
    network = _smallest_network()
    scratch = make_scratch(network.layout)
    logits, values = aligned_zeros(0, ACTIONS), aligned_zeros(0)
    backward_batch(network, scratch, logits, values, aligned_zeros(0, 0, 0), scratch, network)


def _smallest_network() -> Network:
    """Return a network of zeros. Kernels that are compiled for it serve every size."""
    spec = NetworkSpec(MAX_LANES, layers=1)
    matrices, vectors = aligned_zeros(*spec.matrices_shape), aligned_zeros(*spec.vectors_shape)
    return Network(matrices, vectors, 0.0, spec.layout)


@kernel
def build_graph(observation: Observation, mask: Masks, graph: Graph, layout: Layout) -> None:
    """Fill `graph` with the edges and the inputs of one position, for a network of `layout`."""
    read_rules(observation, graph.planning.position, graph.planning.deal, graph.rules)
    g.connect_nodes(observation, mask, graph)
    set_features(observation, graph)
    if layout.first_plan_row != ABSENT:
        graph.planning.first_row = layout.first_plan_row
        add_plan_features(observation, mask, graph, layout.inputs_version >= 2)
    if layout.first_rule_row != ABSENT:
        add_rule_features(graph, layout.first_rule_row)


@kernel
def build_graphs(observations: Observation, masks: Masks, graphs: Array, layout: Layout) -> None:
    for row in range(len(graphs)):
        build_graph(observations[row], masks[row], graphs[row], layout)


@kernel
def forward(
    network: Network, observation: Observation, mask: Masks, scratch: Scratch, entry: int
) -> float:
    """Return a position's value, and leave its logits in `scratch.outputs[entry, :ACTIONS]`.

    Only the actions in `mask` are computed. The others get `MASKED_LOGIT`.
    """
    graph, states, outputs = scratch.graphs[entry], scratch.states[entry], scratch.outputs[entry]
    hidden, layers = scratch.hidden[entry], network.layout.layers
    build_graph(observation, mask, graph, network.layout)
    _embed(network.vectors, graph, states[0])
    for layer in range(layers):
        _pool(graph, states[layer])
        _layer(network, layer, graph, states[layer], hidden[layer], states[layer + 1])
    _pool(graph, states[layers])
    _head(network, graph, states[layers], scratch.head[entry], outputs)
    value: float = outputs[g.FIRST_VALUE] + outputs[g.FIRST_VALUE + 1]
    return value


@kernel
def forward_batch(
    network: Network,
    observations: Observation,
    masks: Masks,
    scratch: Scratch,
    logits: Floats,
    values: Floats,
    cards: Floats,
) -> None:
    """Run `forward` on each row, and fill `logits` (batch, 209) and `values` (batch,).

    Unless it is empty, `cards` (batch, 52, width) gets the last layer's vectors of the live cards.
    One entry of `scratch` is enough, but `backward_batch` needs an entry for each row.
    """
    for row in range(len(observations)):
        entry = row % len(scratch.graphs)
        values[row] = forward(network, observations[row], masks[row], scratch, entry)
        for action in range(ACTIONS):
            logits[row, action] = scratch.outputs[entry, action]
        if cards.size:
            graph, last = scratch.graphs[entry], scratch.states[entry, -1]
            for card in graph.live[: graph.live_count]:
                add_row(last, card, cards[row], card, 1.0)


@kernel
def _embed(vectors: Floats, graph: Graph, state: Floats) -> None:
    """Set each live card's vector to the sum of its embeddings and the game's."""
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
def _pool(graph: Graph, state: Floats) -> None:
    """Fill the nodes that pool cards: the pairs, the mean, the maximum and the later cards."""
    clear(state, g.FIRST_PAIR, g.MEAN)
    for column in range(0, state.shape[1], LANES):
        summed, highest = repeat(np.float32(0)), repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            own = load(state, card, column)
            accumulate(state, g.pair_of(card), column, own)
            summed = add(summed, own)
            highest = if_greater(own, highest, own, highest)
        store(state, g.MEAN, column, multiply(summed, repeat(np.float32(g.MEAN_SCALE))))
        store(state, g.MAXIMUM, column, highest)
    into, draw = g.Relation.INTO_LATER.value, graph.rules.draw
    scale = draw / g.LATER_DIVISOR
    for edge in range(graph.edge_counts[into]):
        add_row(state, graph.senders[into, edge], state, graph.receivers[into, edge], scale)
    for node in range(g.FIRST_LATER + STOCK_SIZE - draw, g.FIRST_LATER, -1):
        add_row(state, node + draw, state, node, 1.0)


@inline
def _send(graph: Graph, relation: int, source: Floats, matrix: Floats, target: Floats) -> None:
    senders, receivers = graph.senders[relation], graph.receivers[relation]
    send(source, senders, matrix, target, receivers, graph.edge_counts[relation])


@kernel
def _layer(
    network: Network, layer: int, graph: Graph, state: Floats, hidden: Floats, result: Floats
) -> None:
    """Run one residual layer of message passing, from `state` to `result`."""
    matrices = network.matrices[layer * g.LAYER_MATRICES :]
    clear(hidden, 0, g.FIRST_LATER)
    clear(hidden, g.EVERY_CARD, g.NODES)
    add_row(network.vectors, FIRST_LAYER_BIAS + layer, hidden, g.EVERY_CARD, 1.0)
    for relation in range(g.LAYER_RELATIONS):
        _send(graph, relation, state, matrices[relation], hidden)
    slope = repeat(np.float32(network.negative_slope))
    for column in range(0, state.shape[1], LANES):
        shared = load(hidden, g.EVERY_CARD, column)
        for card in graph.live[: graph.live_count]:
            received = add(load(hidden, card, column), load(hidden, g.pair_of(card), column))
            received = add(received, shared)
            store(hidden, card, column, leaky(received, received, slope))
            store(result, card, column, load(state, card, column))
    _send(graph, g.Relation.ITSELF.value, hidden, matrices[g.LAYER_RELATIONS], result)


@kernel
def _head(network: Network, graph: Graph, state: Floats, head: Floats, outputs: Floats) -> None:
    """Pass messages from the cards to the legal actions and the value, and read each out."""
    matrices = network.matrices[-g.HEAD_RELATIONS :]
    clear(head, g.EVERY_OUTPUT, g.HEAD_NODES)
    for node in graph.outputs[: graph.output_count]:
        clear(head, node, node + 1)
        add_row(network.vectors, FIRST_OUTPUT_BIAS + g.kind_of(node), head, node, 1.0)
    for index in range(g.HEAD_RELATIONS):
        _send(graph, g.LAYER_RELATIONS + index, state, matrices[index], head)
    for edge in range(graph.effect_count):
        card, row = graph.effect_cards[edge], graph.effect_rows[edge]
        add_product(state, card, network.vectors, row, head, graph.effect_actions[edge])
    for action in range(ACTIONS):
        outputs[action] = g.MASKED_LOGIT
    slope = repeat(np.float32(network.negative_slope))
    for node in graph.outputs[: graph.output_count]:
        readout = FIRST_READOUT + g.kind_of(node)
        read = repeat(np.float32(0))
        for column in range(0, state.shape[1], LANES):
            received = add(load(head, node, column), load(head, g.EVERY_OUTPUT, column))
            received = leaky(received, received, slope)
            store(head, node, column, received)
            read = multiply_add(received, load(network.vectors, readout, column), read)
        outputs[node] = total(read)


@kernel
def backward_batch(
    transposed: Network,
    scratch: Scratch,
    logits_grad: Floats,
    values_grad: Floats,
    cards_grad: Floats,
    grads: Scratch,
    gradients: Network,
) -> None:
    """Add to `gradients` those of each position that `forward_batch` left in `scratch`.

    `transposed` is the network with each matrix transposed, and `grads` is working memory.
    """
    state_grad, hidden_grad, head_grad = grads.states[0, 0], grads.hidden[0, 0], grads.head[0]
    for entry in range(len(values_grad)):
        graph, states, hidden = scratch.graphs[entry], scratch.states[entry], scratch.hidden[entry]
        layers = len(hidden)
        clear(state_grad, 0, g.NODES)
        for card in range(cards_grad.shape[1]):  # none, unless the cards' vectors were used
            add_row(cards_grad[entry], card, state_grad, card, 1.0)
        head, logit_grads, value_grad = scratch.head[entry], logits_grad[entry], values_grad[entry]
        _readout_backward(transposed, graph, head, logit_grads, value_grad, head_grad, gradients)
        _head_backward(transposed, graph, states[layers], state_grad, head_grad, gradients)
        _pool_backward(graph, states[layers], state_grad)
        for layer in range(layers - 1, -1, -1):
            state, received = states[layer], hidden[layer]
            _layer_backward(
                transposed, layer, graph, state, received, state_grad, hidden_grad, gradients
            )
            _pool_backward(graph, state, state_grad)
        _embed_backward(graph, state_grad, gradients.vectors)


@kernel
def _readout_backward(
    network: Network,
    graph: Graph,
    head: Floats,
    logits_grad: Floats,
    value_grad: float,
    head_grad: Floats,
    gradients: Network,
) -> None:
    vectors, vectors_grad = network.vectors, gradients.vectors
    slope = repeat(np.float32(network.negative_slope))
    clear(head_grad, g.EVERY_OUTPUT, g.HEAD_NODES)
    for node in graph.outputs[: graph.output_count]:
        kind = g.kind_of(node)
        output_grad = repeat(logits_grad[node] if node < ACTIONS else value_grad)
        for column in range(0, head.shape[1], LANES):
            received = load(head, node, column)
            accumulate(vectors_grad, FIRST_READOUT + kind, column, multiply(received, output_grad))
            grad = multiply(load(vectors, FIRST_READOUT + kind, column), output_grad)
            grad = leaky(received, grad, slope)
            store(head_grad, node, column, grad)
            accumulate(head_grad, g.EVERY_OUTPUT, column, grad)
            accumulate(vectors_grad, FIRST_OUTPUT_BIAS + kind, column, grad)


@inline
def _head_backward(
    transposed: Network,
    graph: Graph,
    state: Floats,
    state_grad: Floats,
    head_grad: Floats,
    gradients: Network,
) -> None:
    matrices = transposed.matrices[-g.HEAD_RELATIONS :]
    grads = gradients.matrices[-g.HEAD_RELATIONS :]
    for index in range(g.HEAD_RELATIONS):
        relation = g.LAYER_RELATIONS + index
        _send_backward(graph, relation, state, state_grad, matrices[index], grads[index], head_grad)
    for edge in range(graph.effect_count):
        card, row = graph.effect_cards[edge], graph.effect_rows[edge]
        action = graph.effect_actions[edge]
        add_product(head_grad, action, transposed.vectors, row, state_grad, card)
        add_product(head_grad, action, state, card, gradients.vectors, row)


@inline
def _send_backward(
    graph: Graph,
    relation: int,
    source: Floats,
    source_grad: Floats,
    transposed: Floats,
    matrix_grad: Floats,
    target_grad: Floats,
) -> None:
    senders, receivers = graph.senders[relation], graph.receivers[relation]
    count = graph.edge_counts[relation]
    send(target_grad, receivers, transposed, source_grad, senders, count)
    add_outer_products(source, senders, matrix_grad, target_grad, receivers, count)


@kernel
def _layer_backward(
    transposed: Network,
    layer: int,
    graph: Graph,
    state: Floats,
    hidden: Floats,
    state_grad: Floats,
    hidden_grad: Floats,
    gradients: Network,
) -> None:
    """Turn `state_grad` from the gradient of the layer's result into that of its input."""
    matrices = transposed.matrices[layer * g.LAYER_MATRICES :]
    grads = gradients.matrices[layer * g.LAYER_MATRICES :]
    clear(hidden_grad, 0, g.FIRST_LATER)
    itself, last = g.Relation.ITSELF.value, g.LAYER_RELATIONS
    _send_backward(graph, itself, hidden, hidden_grad, matrices[last], grads[last], state_grad)
    slope = repeat(np.float32(transposed.negative_slope))
    for column in range(0, state.shape[1], LANES):
        shared = repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            grad = load(hidden_grad, card, column)
            grad = leaky(load(hidden, card, column), grad, slope)
            store(hidden_grad, card, column, grad)
            accumulate(hidden_grad, g.pair_of(card), column, grad)
            shared = add(shared, grad)
        store(hidden_grad, g.EVERY_CARD, column, shared)
        accumulate(gradients.vectors, FIRST_LAYER_BIAS + layer, column, shared)
    clear(state_grad, g.FIRST_PAIR, g.NODES)
    for relation in range(g.LAYER_RELATIONS):
        _send_backward(
            graph, relation, state, state_grad, matrices[relation], grads[relation], hidden_grad
        )


@kernel
def _pool_backward(graph: Graph, state: Floats, grad: Floats) -> None:
    """Pass the gradients of the pooling nodes back to their cards."""
    into, draw = g.Relation.INTO_LATER.value, graph.rules.draw
    scale = draw / g.LATER_DIVISOR
    for node in range(g.FIRST_LATER + 1, g.FIRST_LATER + STOCK_SIZE - draw + 1):
        add_row(grad, node, grad, node + draw, 1.0)
    for edge in range(graph.edge_counts[into]):
        add_row(grad, graph.receivers[into, edge], grad, graph.senders[into, edge], scale)
    zero = repeat(np.float32(0))
    for column in range(0, state.shape[1], LANES):
        from_mean = multiply(load(grad, g.MEAN, column), repeat(np.float32(g.MEAN_SCALE)))
        highest = load(state, g.MAXIMUM, column)
        # The first card that reaches the maximum takes all of its grad.
        unclaimed = load(grad, g.MAXIMUM, column)
        for card in graph.live[: graph.live_count]:
            own = load(state, card, column)
            share = add(from_mean, load(grad, g.pair_of(card), column))
            accumulate(grad, card, column, add(share, if_greater(highest, own, zero, unclaimed)))
            unclaimed = if_greater(highest, own, unclaimed, zero)


@kernel
def _embed_backward(graph: Graph, state_grad: Floats, vectors_grad: Floats) -> None:
    for column in range(0, state_grad.shape[1], LANES):
        shared = repeat(np.float32(0))
        for card in graph.live[: graph.live_count]:
            grad = load(state_grad, card, column)
            shared = add(shared, grad)
            for index in range(graph.input_counts[card]):
                accumulate(vectors_grad, graph.inputs[card, index], column, grad)
        for index in range(graph.input_counts[CARDS]):
            accumulate(vectors_grad, graph.inputs[CARDS, index], column, shared)
