"""The card network in plain torch. It defines what the kernels compute, and runs on a GPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from canfield_agents.network import graph as g
from canfield_agents.network.kernels import build_graphs
from canfield_agents.network.observations import Masks, Observation
from canfield_agents.network.spec import FIRST_LAYER_BIAS, FIRST_OUTPUT_BIAS, FIRST_READOUT, Layout
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.jit.structs import Array


def reference_forward(
    matrices: Tensor,
    vectors: Tensor,
    negative_slope: float,
    layout: Layout,
    observations: Observation,
    masks: Masks,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return logits (batch, 209), values (batch,) and the cards' vectors (batch, 52, width)."""
    records = np.zeros(len(observations), g.GRAPH)
    build_graphs(observations, masks, records, layout)
    graphs = _Graphs(records, matrices)
    cards = graphs.embed(vectors)

    # Each residual layer passes messages between the cards.
    for layer in range(layout.layers):
        weights = matrices[layer * g.LAYER_MATRICES :]
        received = graphs.send(graphs.nodes(cards), weights, range(g.LAYER_RELATIONS), g.NODES)
        received = received[:, :CARDS] + received[:, graphs.pairs] + received[:, g.EVERY_CARD, None]
        hidden = leaky_relu(received + vectors[FIRST_LAYER_BIAS + layer], negative_slope)
        cards = cards + hidden @ weights[g.LAYER_RELATIONS]

    # The head passes messages from the cards to the actions and the value.
    relations = range(g.LAYER_RELATIONS, g.LAYER_RELATIONS + g.HEAD_RELATIONS)
    weights = matrices[-g.HEAD_RELATIONS :]
    received = graphs.send(graphs.nodes(cards), weights, relations, g.HEAD_NODES)
    received = graphs.add_effects(received, cards, vectors)
    received = received[:, : g.OUTPUTS] + received[:, g.EVERY_OUTPUT, None]
    hidden = leaky_relu(received + vectors[FIRST_OUTPUT_BIAS + graphs.kinds], negative_slope)
    outputs = (hidden * vectors[FIRST_READOUT + graphs.kinds]).sum(-1)
    legal = torch.as_tensor(masks, device=outputs.device)
    lowest = max(g.MASKED_LOGIT, torch.finfo(outputs.dtype).min)  # float16 has no -1e8
    logits = torch.where(legal, outputs[:, :ACTIONS], lowest)
    return logits, outputs[:, g.FIRST_VALUE :].sum(-1), cards * graphs.live


class _Graphs:
    """A batch of graphs as padded tensors, with the device and the dtype of `like`."""

    def __init__(self, records: Array, like: Tensor) -> None:
        self._like = like
        self._longest = records["edge_counts"].max(axis=0, initial=0)
        self._senders = self._indices(records["senders"])
        self._receivers = self._indices(records["receivers"])
        self._edge_used = self._used(records["edge_counts"], self._senders)
        self._inputs = self._indices(records["inputs"])
        self._input_used = self._used(records["input_counts"], self._inputs)
        most = records["effect_count"].max(initial=0)
        self._effects = [
            self._indices(records[f"effect_{each}"][:, :most])
            for each in ("cards", "actions", "rows")
        ]
        self._effect_used = self._used(records["effect_count"], self._effects[0])
        self.live = self._input_used[:, :CARDS, :1]
        self.pairs = self._indices(np.array([g.pair_of(card) for card in range(CARDS)]))
        self.kinds = self._indices(np.array([g.kind_of(node) for node in range(g.OUTPUTS)]))
        pairs = torch.arange(g.FIRST_PAIR, g.FIRST_LATER, device=like.device)
        self._in_pair = (pairs[:, None] == self.pairs).to(like)  # `one_hot` would wait for a GPU
        places = torch.arange(STOCK_SIZE + 1, device=like.device)
        ahead = places - places[:, None]
        draws = self._indices(records["rules"]["draw"])[:, None, None]
        self._later = ((ahead >= 0) & (ahead % draws == 0)).to(like) * draws / g.LATER_DIVISOR

    def _indices(self, array: Array) -> Tensor:
        compact = torch.from_numpy(array.astype(np.int16))
        return compact.to(self._like.device).long()

    def _used(self, counts: Array, padded: Tensor) -> Tensor:
        """Return 1 for the first `counts` entries of each row of `padded`, and 0 for the rest."""
        positions = torch.arange(padded.shape[-1], device=padded.device)
        return (positions < self._indices(counts)[..., None]).to(self._like)

    def embed(self, vectors: Tensor) -> Tensor:
        """Sum each card's embeddings and the game's, to shape (batch, 52, width).

        `embedding_bag` would do this, but has no second derivative.
        """
        counts = vectors.new_zeros(*self._inputs.shape[:2], len(vectors))
        sums = (counts.scatter_add_(2, self._inputs, self._input_used) @ vectors).to(vectors)
        return sums[:, :CARDS] + sums[:, CARDS:]

    def nodes(self, cards: Tensor) -> Tensor:
        """Return the vectors of all sending nodes: the cards, followed by their pools."""
        cards = cards * self.live
        fed = self.send(cards, None, range(g.Relation.INTO_LATER, g.RELATIONS), g.MEAN)
        later = self._later @ fed[:, g.FIRST_LATER :]
        mean = cards.sum(1, keepdim=True) * g.MEAN_SCALE
        maximum = torch.relu(cards.amax(1, keepdim=True))
        return torch.cat([cards, self._in_pair @ cards, later, mean, maximum], dim=1)

    def send(self, nodes: Tensor, matrices: Tensor | None, relations: range, size: int) -> Tensor:
        """Sum the messages along the edges of `relations`, to shape (batch, size, width)."""
        batch, _, width = nodes.shape
        received = nodes.new_zeros(batch, size, width)
        for index, relation in enumerate(relations):
            edges = slice(None), relation, slice(self._longest[relation]), None
            sent = nodes.gather(1, self._senders[edges].expand(-1, -1, width))
            sent = sent * self._edge_used[edges]
            if matrices is not None:
                sent = (sent @ matrices[index]).to(received)  # which autocast would lower
            received.scatter_add_(1, self._receivers[edges].expand(-1, -1, width), sent)
        return received

    def add_effects(self, received: Tensor, cards: Tensor, vectors: Tensor) -> Tensor:
        """Add to each action the vectors of the cards whose plans it changes."""
        senders, actions, rows = self._effects
        sent = cards.take_along_dim(senders[..., None], 1) * vectors[rows]
        sent = sent * self._effect_used[..., None]
        return received.scatter_add(1, actions[..., None].expand_as(sent), sent)
