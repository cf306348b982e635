"""The card network as a torch module."""

import sys
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from canfield_agents.network.arrays import FIRST_LAYER_BIAS, FIRST_READOUT, weight_shapes
from canfield_agents.network.checks import checked_batch
from canfield_agents.network.cpu.autograd import CompiledPass
from canfield_agents.network.features import CARD_EMBEDDINGS
from canfield_agents.network.plain import plain_forward
from canfield_agents.network.shipped import find_weights
from canfield_env.engine.actions import ACTIONS
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.io import FilePath
from canfield_env.jit.structs import Array

# With plain ReLUs, most units die in a long run.
NEGATIVE_SLOPE = 0.125


class CardNetwork(nn.Module):
    """A graph network with a node for each card, for the `cards` encoding.

    In float32 on a CPU it runs compiled passes, and anywhere else plain torch.

    Args:
        width: The length of a card's vector: a multiple of 32.
        layers: How many rounds of message passing there are.
        threads: How many CPU threads share a batch.
        plan_features: Whether its inputs include relaxed plans, which makes it learn faster.
    """

    negative_slope: Tensor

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
        self.register_buffer("negative_slope", torch.tensor(NEGATIVE_SLOPE))
        self.width, self.layers, self.plan_features = width, layers, plan_features
        self._compiled = CompiledPass(whole_number("threads", threads, 1))

    @classmethod
    def from_pretrained(cls, source: FilePath, threads: int = 1) -> Self:
        """A trained network.

        Args:
            source: A shipped name such as `standard`, a run's folder or a `.safetensors` file.
            threads: As for the constructor.
        """
        weights = find_weights(source).extended()
        arrays, config = weights.network()._asdict(), weights.config
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's stream alone
            network = cls(
                config["width"], config["layers"], threads, config["plan_features"] is True
            )
        network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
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
        if _is_capturing() or isinstance(observations, torch.fx.Proxy):
            raise CanfieldError(
                "the card network builds another graph for each position, so it cannot be traced "
                "or exported; call it as it is, or under torch.compile"
            )
        given = as_array(observations)
        allowed = np.ones((*given.shape[:1], ACTIONS), bool) if masks is None else as_array(masks)
        batch = checked_batch(given, allowed)
        weights = self.matrices, self.vectors, float(self.negative_slope)
        if self.matrices.is_cpu and self.matrices.dtype == torch.float32:
            return self._compiled(*weights, *batch, with_cards)
        return plain_forward(*weights, *batch)

    def _load_from_state_dict(self, stored: dict[str, Any], prefix: str, *args: Any) -> None:
        """Weights from before release 0.3.0 have no vectors for the rules, and plain ReLUs.

        The parameter takes the stored size, so that an optimiser's stored state still fits it.
        """
        size = self.width, self.layers, self.plan_features
        shape = getattr(stored.get(f"{prefix}vectors"), "shape", None)
        known = [weight_shapes(*size, rule_features)[1] for rule_features in (True, False)]
        if shape in known and shape != self.vectors.shape:
            self.vectors.grad, self.vectors.data = None, self.vectors.new_zeros(shape)
        if shape is not None:
            stored.setdefault(f"{prefix}negative_slope", torch.zeros(()))
        super()._load_from_state_dict(stored, prefix, *args)


def _is_capturing() -> bool:
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    in_make_fx = make_fx is not None and make_fx.get_proxy_mode() is not None
    return in_make_fx or bool(torch.jit.is_tracing() or torch.compiler.is_exporting())  # type: ignore[attr-defined,no-untyped-call]


def as_array(values: Any) -> Array:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
