"""The compiled forward and backward passes, as one differentiable torch operation."""

import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from canfield_agents.network.arrays import Network, Scratch, aligned_zeros, make_scratch
from canfield_agents.network.backward import add_gradients
from canfield_agents.network.forward import assess_all
from canfield_env.engine.actions import ACTIONS


class FusedPass:
    """Runs the kernels, and reuses their memory: fresh pages would cost as much as the sums."""

    def __init__(self) -> None:
        self._spare: dict[int, Scratch] = {}

    def __reduce__(self) -> tuple[type["FusedPass"], tuple[()]]:
        return FusedPass, ()

    def __call__(
        self,
        matrices: Tensor,
        vectors: Tensor,
        observations: NDArray[np.uint8],
        masks: NDArray[np.bool_],
    ) -> tuple[Tensor, Tensor]:
        learning = torch.is_grad_enabled() and (matrices.requires_grad or vectors.requires_grad)
        slots = max(len(observations), 1) if learning else 1
        scratch = self._spare.pop(slots, None) or make_scratch(_network(matrices, vectors), slots)
        # Autograd holds the lease for as long as a backward pass may still read the scratch.
        lease = _Lease(scratch)
        weakref.finalize(lease, self._keep, scratch)
        logits, values = _Function.apply(matrices, vectors, observations, masks, lease)
        return logits, values

    def _keep(self, scratch: Scratch) -> None:
        slots = len(scratch.graphs)
        if slots > 1:
            self._spare = {size: kept for size, kept in self._spare.items() if size == 1}
        self._spare[slots] = scratch


class _Lease:
    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch


def _network(matrices: Tensor, vectors: Tensor) -> Network:
    return Network(matrices.detach().contiguous().numpy(), vectors.detach().contiguous().numpy())


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        matrices: Tensor,
        vectors: Tensor,
        observations: NDArray[np.uint8],
        masks: NDArray[np.bool_],
        lease: _Lease,
    ) -> tuple[Tensor, Tensor]:
        logits = np.empty((len(observations), ACTIONS), np.float32)
        values = np.empty(len(observations), np.float32)
        assess_all(_network(matrices, vectors), observations, masks, lease.scratch, logits, values)
        # As a saved tensor, the token is dropped by the backward pass, unless the graph is kept.
        token = torch.empty(0)
        token.lease = lease  # type: ignore[attr-defined]
        context.save_for_backward(matrices, vectors, token)
        return torch.from_numpy(logits), torch.from_numpy(values)

    @staticmethod
    def backward(context: Any, logits_slope: Tensor, values_slope: Tensor) -> Any:
        matrices, vectors, token = context.saved_tensors
        transposed = _network(matrices.mT, vectors)
        gradients = Network(aligned_zeros(*matrices.shape), aligned_zeros(*vectors.shape))
        add_gradients(
            transposed,
            token.lease.scratch,
            logits_slope.contiguous().numpy(),
            values_slope.contiguous().numpy(),
            make_scratch(transposed),
            gradients,
        )
        return *map(torch.from_numpy, gradients), None, None, None
