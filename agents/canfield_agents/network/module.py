"""The card network in plain torch: its definition, and the path that a GPU takes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, one_hot

from canfield_agents.network import graph as g
from canfield_agents.network.arrays import (
    FIRST_LAYER_BIAS,
    FIRST_OUTPUT_BIAS,
    FIRST_READOUT,
    weight_shapes,
)
from canfield_agents.network.cpu.autograd import CompiledPass
from canfield_agents.network.features import CARD_EMBEDDINGS
from canfield_agents.network.wiring import build_graphs
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.engine.stock import CARDS_A_PRESS
from canfield_env.errors import whole_number


class CardNetwork(nn.Module):
    """Observations and masks in, logits and values out."""

    def __init__(self, width: int, layers: int, threads: int = 1) -> None:
        super().__init__()
        matrices_shape, vectors_shape = weight_shapes(width, layers)
        matrices = torch.randn(matrices_shape) * 0.4 * width**-0.5
        vectors = torch.zeros(vectors_shape)
        vectors[:CARD_EMBEDDINGS].normal_(std=0.2)
        vectors[FIRST_READOUT:FIRST_LAYER_BIAS].normal_(std=0.1 * width**-0.5)
        self.matrices = nn.Parameter(matrices)
        self.vectors = nn.Parameter(vectors)
        self.layers = layers
        self._compiled = CompiledPass(whole_number("threads", threads, 1))

    def forward(
        self, observations: NDArray[np.uint8], masks: NDArray[np.bool_]
    ) -> tuple[Tensor, Tensor]:
        if self.matrices.is_cpu and self.matrices.dtype == torch.float32:
            return self._compiled(self.matrices, self.vectors, observations, masks)
        return self.in_plain_torch(observations, masks)

    def in_plain_torch(
        self, observations: NDArray[np.uint8], masks: NDArray[np.bool_]
    ) -> tuple[Tensor, Tensor]:
        records = np.zeros(len(observations), g.GRAPH)
        build_graphs(observations, masks, records)
        graphs = _Graphs(records, self.matrices)
        cards = graphs.embed(self.vectors)
        for layer in range(self.layers):
            matrices = self.matrices[layer * g.LAYER_MATRICES :]
            received = graphs.send(graphs.nodes(cards), matrices, range(g.LAYER_RELATIONS), g.NODES)
            received = (
                received[:, :CARDS] + received[:, graphs.pairs] + received[:, g.EVERY_CARD, None]
            )
            hidden = torch.relu(received + self.vectors[FIRST_LAYER_BIAS + layer])
            cards = cards + hidden @ matrices[g.LAYER_RELATIONS]

        relations = range(g.LAYER_RELATIONS, g.LAYER_RELATIONS + g.HEAD_RELATIONS)
        matrices = self.matrices[-g.HEAD_RELATIONS :]
        received = graphs.send(graphs.nodes(cards), matrices, relations, g.HEAD_NODES)
        received = received[:, : g.OUTPUTS] + received[:, g.EVERY_OUTPUT, None]
        hidden = torch.relu(received + self.vectors[FIRST_OUTPUT_BIAS + graphs.kinds])
        outputs = (hidden * self.vectors[FIRST_READOUT + graphs.kinds]).sum(-1)
        legal = torch.as_tensor(masks, device=outputs.device)
        logits = torch.where(legal, outputs[:, :ACTIONS], g.MASKED_LOGIT)
        return logits, outputs[:, g.FIRST_VALUE :].sum(-1)


class _Graphs:
    """A batch of graphs as padded tensors, on the device and of the type of `like`."""

    def __init__(self, records: NDArray[Any], like: Tensor) -> None:
        self._like = like
        self._longest = records["edge_counts"].max(axis=0, initial=0)
        self._senders = self._indices(records["senders"])
        self._receivers = self._indices(records["receivers"])
        self._edge_used = self._used(records["edge_counts"], self._senders)
        self._inputs = self._indices(records["inputs"])
        self._input_used = self._used(records["input_counts"], self._inputs)
        self._live = self._input_used[:, :CARDS, :1]
        self.pairs = self._indices(np.array([g.pair_of(card) for card in range(CARDS)]))
        self.kinds = self._indices(np.array([g.kind_of(node) for node in range(g.OUTPUTS)]))
        self._in_pair = one_hot(self.pairs - g.FIRST_PAIR).T.to(like)
        places = torch.arange(STOCK_SIZE + 1, device=like.device)
        ahead = places - places[:, None]
        self._every_third = ((ahead >= 0) & (ahead % CARDS_A_PRESS == 0)).to(like)

    def _indices(self, array: NDArray[Any]) -> Tensor:
        compact = torch.from_numpy(array.astype(np.int16))
        return compact.to(self._like.device).long()

    def _used(self, counts: NDArray[Any], padded: Tensor) -> Tensor:
        positions = torch.arange(padded.shape[-1], device=padded.device)
        return (positions < self._indices(counts)[..., None]).to(self._like)

    def embed(self, vectors: Tensor) -> Tensor:
        inputs, used = self._inputs.flatten(0, 1), self._input_used.flatten(0, 1)
        sums = embedding_bag(inputs, vectors, per_sample_weights=used, mode="sum")
        sums = sums.unflatten(0, (-1, CARDS + 1))
        cards: Tensor = sums[:, :CARDS] + sums[:, CARDS:]
        return cards

    def nodes(self, cards: Tensor) -> Tensor:
        """The cards, followed by their sums."""
        cards = cards * self._live
        fed = self.send(cards, None, range(g.Relation.INTO_LATER, len(g.Relation)), g.MEAN)
        later = self._every_third @ fed[:, g.FIRST_LATER :] * g.LATER_SCALE
        mean = cards.sum(1, keepdim=True) * g.MEAN_SCALE
        maximum = torch.relu(cards.amax(1, keepdim=True))
        return torch.cat([cards, self._in_pair @ cards, later, mean, maximum], dim=1)

    def send(self, nodes: Tensor, matrices: Tensor | None, relations: range, size: int) -> Tensor:
        """What each of `size` nodes receives along the edges of `relations`."""
        batch, _, width = nodes.shape
        received = nodes.new_zeros(batch, size, width)
        for index, relation in enumerate(relations):
            edges = slice(None), relation, slice(self._longest[relation]), None
            sent = nodes.gather(1, self._senders[edges].expand(-1, -1, width))
            sent = sent * self._edge_used[edges]
            if matrices is not None:
                sent = sent @ matrices[index]
            received.scatter_add_(1, self._receivers[edges].expand(-1, -1, width), sent)
        return received
