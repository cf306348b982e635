"""The card network in plain torch: its definition, and the path that a GPU takes."""

import sys
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from canfield_agents.network import graph as g
from canfield_agents.network.arrays import (
    FIRST_LAYER_BIAS,
    FIRST_OUTPUT_BIAS,
    FIRST_READOUT,
    first_plan_row,
    size_of,
    weight_shapes,
)
from canfield_agents.network.cpu.autograd import CompiledPass
from canfield_agents.network.features import CARD_EMBEDDINGS
from canfield_agents.network.shipped import find_weights
from canfield_agents.network.wiring import build_graphs
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.engine.stock import CARDS_PER_PRESS
from canfield_env.envs.encodings.card_features import OBSERVATION_SIZE
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.files import FilePath


class CardNetwork(nn.Module):
    """A graph network with a node for each card, for the `cards` encoding.

    In float32 on a CPU it runs compiled passes, and anywhere else plain torch.

    Args:
        width: The length of a card's vector: a multiple of 32.
        layers: How many rounds of message passing there are.
        threads: How many CPU threads share a batch.
        plan_features: Whether its inputs include relaxed plans, which makes it learn faster.
    """

    def __init__(
        self, width: int = 32, layers: int = 3, threads: int = 1, plan_features: bool = False
    ) -> None:
        super().__init__()
        matrices_shape, vectors_shape = weight_shapes(width, layers, plan_features)
        matrices = torch.randn(matrices_shape) * 0.4 * width**-0.5
        vectors = torch.zeros(vectors_shape)
        vectors[:CARD_EMBEDDINGS].normal_(std=0.2)
        vectors[FIRST_READOUT:FIRST_LAYER_BIAS].normal_(std=0.1 * width**-0.5)
        self.matrices = nn.Parameter(matrices)
        self.vectors = nn.Parameter(vectors)
        self.width, self.layers, self.plan_features = width, layers, plan_features
        self._compiled = CompiledPass(whole_number("threads", threads, 1))

    @classmethod
    def from_pretrained(cls, source: FilePath, threads: int = 1) -> Self:
        """A trained network.

        Args:
            source: A shipped name such as `standard`, a run's folder or a `.safetensors` file.
            threads: As for the constructor.
        """
        weights = find_weights(source).network()
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's stream alone
            width, layers, plan_features = size_of(weights)
            network = cls(width, layers, threads, plan_features)
        network.load_state_dict({name: torch.tensor(w) for name, w in weights._asdict().items()})
        return network

    def forward(self, observations: Tensor, masks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits of shape (batch, 209) and values of shape (batch,).

        Args:
            observations: A batch as the environment gives it, of any dtype, and not normalised.
            masks: The logits of the actions that these leave out are not computed, and are -1e8.
        """
        logits, values, _ = self._run(observations, masks, with_cards=False)
        return logits, values

    def embed(self, observations: Tensor, masks: Tensor | None = None) -> Tensor:
        """The last layer's vectors, of shape (batch, 52, width), for heads of your own.

        A card that lies buried on a foundation gets zeros. The `masks` have no effect on them.
        """
        cards: Tensor = self._run(observations, masks, with_cards=True)[2]
        return cards

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _run(
        self, observations: Any, masks: Any, with_cards: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        arrays = _checked_arrays(observations, masks)
        if self.matrices.is_cpu and self.matrices.dtype == torch.float32:
            return self._compiled(self.matrices, self.vectors, *arrays, with_cards)
        return self.in_plain_torch(*arrays)

    def in_plain_torch(
        self, observations: NDArray[np.uint8], masks: NDArray[np.bool_]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the values and the cards' vectors."""
        records = np.zeros(len(observations), g.GRAPH)
        build_graphs(observations, masks, records, first_plan_row(self.layers, len(self.vectors)))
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
        received = graphs.add_effects(received, cards, self.vectors)
        received = received[:, : g.OUTPUTS] + received[:, g.EVERY_OUTPUT, None]
        hidden = torch.relu(received + self.vectors[FIRST_OUTPUT_BIAS + graphs.kinds])
        outputs = (hidden * self.vectors[FIRST_READOUT + graphs.kinds]).sum(-1)
        legal = torch.as_tensor(masks, device=outputs.device)
        logits = torch.where(legal, outputs[:, :ACTIONS], g.MASKED_LOGIT)
        return logits, outputs[:, g.FIRST_VALUE :].sum(-1), cards * graphs.live


def _checked_arrays(observations: Any, masks: Any) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Kernels check no bounds, and a captured graph would hold their answers as constants."""
    if _is_capturing() or isinstance(observations, torch.fx.Proxy):
        raise CanfieldError(
            "the card network builds another graph for each position, so it cannot be traced or "
            "exported; call it as it is, or under torch.compile"
        )
    given = _as_array(observations)
    masks = np.ones((*given.shape[:1], ACTIONS), np.bool_) if masks is None else _as_array(masks)
    if given.shape[1:] != (OBSERVATION_SIZE,) or masks.shape != (len(given), ACTIONS):
        raise CanfieldError(
            f"the card network takes observations of shape (batch, {OBSERVATION_SIZE}) and masks "
            f"of shape (batch, {ACTIONS}), from the encoding 'cards'; not {given.shape} and "
            f"{masks.shape}"
        )
    with np.errstate(invalid="ignore"):
        as_bytes = np.require(given, np.uint8, ["C", "W"])
    if given.dtype != np.uint8 and not np.array_equal(as_bytes, given):
        raise CanfieldError("the card network needs observations as they come, not normalised")
    return as_bytes, np.require(masks, np.bool_, ["C", "W"])


def _is_capturing() -> bool:
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    in_make_fx = make_fx is not None and make_fx.get_proxy_mode() is not None
    return in_make_fx or bool(torch.jit.is_tracing() or torch.compiler.is_exporting())  # type: ignore[attr-defined,no-untyped-call]


def _as_array(values: Any) -> NDArray[Any]:
    return np.asarray(values.numpy(force=True) if isinstance(values, Tensor) else values)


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
        self._every_third = ((ahead >= 0) & (ahead % CARDS_PER_PRESS == 0)).to(like)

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
        cards = cards * self.live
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

    def add_effects(self, received: Tensor, cards: Tensor, vectors: Tensor) -> Tensor:
        senders, actions, rows = self._effects
        sent = cards.take_along_dim(senders[..., None], 1) * vectors[rows]
        sent = sent * self._effect_used[..., None]
        return received.scatter_add(1, actions[..., None].expand_as(sent), sent)
