"""The compiled forward and backward passes, as one differentiable torch operation."""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from canfield_agents.network.arrays import Network, Scratch, aligned_zeros, make_scratch
from canfield_agents.network.cpu.backward import add_gradients
from canfield_agents.network.cpu.forward import forward_all
from canfield_agents.network.graph import Rows
from canfield_agents.network.plain import plain_forward
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS

_LEAST_ROWS_PER_THREAD = 32

Result = TypeVar("Result")


class CompiledPass:
    """Runs the kernels, and reuses their memory, as page faults would double their time."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._spare: dict[int, Scratch] = {}

    def __reduce__(self) -> tuple[type["CompiledPass"], tuple[int]]:
        return CompiledPass, (self._threads,)

    def __call__(
        self,
        matrices: Tensor,
        vectors: Tensor,
        negative_slope: float,
        observations: NDArray[np.uint8],
        masks: NDArray[np.bool_],
        with_cards: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the values, and the cards' vectors if they are asked for."""
        rows = len(observations)
        threads = max(min(self._threads, rows // _LEAST_ROWS_PER_THREAD), 1)
        bounds = [rows * share // threads for share in range(threads + 1)]
        shares = [slice(*pair) for pair in pairwise(bounds)]
        learning = torch.is_grad_enabled() and (matrices.requires_grad or vectors.requires_grad)
        # A backward pass needs scratch for each row. Otherwise a thread reuses that of one.
        spans = shares if learning else [slice(share, share + 1) for share in range(threads)]
        size = spans[-1].stop
        network = _network(matrices, vectors, negative_slope)
        scratch = self._spare.pop(size, None) or make_scratch(network, size)
        parts = [Scratch(*(array[span] for array in scratch)) for span in spans]
        work = list(zip(shares, parts, strict=True))
        job = _Job(negative_slope, observations, masks, with_cards, work)
        # Autograd holds the job for as long as a backward pass may still read the scratch.
        weakref.finalize(job, self._keep, scratch)
        logits, values, cards = _Function.apply(matrices, vectors, job)  # type: ignore[no-untyped-call]
        return logits, values, cards

    def _keep(self, scratch: Scratch) -> None:
        if len(scratch.graphs) > self._threads:  # only the latest large one is worth its memory
            small = range(self._threads + 1)
            self._spare = {size: kept for size, kept in self._spare.items() if size in small}
        self._spare[len(scratch.graphs)] = scratch


@dataclass(eq=False)
class _Job:
    negative_slope: float
    observations: NDArray[np.uint8]
    masks: NDArray[np.bool_]
    with_cards: bool
    shares: list[tuple[slice, Scratch]]

    def run(self, work: Callable[[slice, Scratch], Result]) -> list[Result]:
        """`work` on each share of the rows, with a thread for each."""
        first, *others = self.shares
        futures = [_pool(os.getpid(), len(others)).submit(work, *share) for share in others]
        try:
            return [work(*first), *(future.result() for future in futures)]
        finally:
            wait(futures)  # or after Ctrl-C the next job might get a scratch that is in use


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Kept, as a small batch would wait for threads to start. They do not survive a fork."""
    return ThreadPoolExecutor(threads)


def _network(matrices: Tensor, vectors: Tensor, negative_slope: float) -> Network:
    first, second = (each.detach().contiguous().numpy() for each in (matrices, vectors))
    return Network(first, second, negative_slope)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, matrices: Tensor, vectors: Tensor, job: _Job
    ) -> tuple[Tensor, Tensor, Tensor]:
        network = _network(matrices, vectors, job.negative_slope)
        logits = np.empty((len(job.masks), ACTIONS), np.float32)
        values = np.empty(len(job.masks), np.float32)
        cards = np.zeros((len(values), CARDS * job.with_cards, vectors.shape[1]), np.float32)
        job.run(
            lambda rows, scratch: forward_all(
                network,
                job.observations[rows],
                job.masks[rows],
                scratch,
                logits[rows],
                values[rows],
                cards[rows],
            )
        )
        # The job rides on a saved tensor, so that autograd frees it just when it frees those.
        token = torch.empty(0)
        token.job = job  # type: ignore[attr-defined]
        context.save_for_backward(matrices, vectors, token)
        return torch.from_numpy(logits), torch.from_numpy(values), torch.from_numpy(cards)

    @staticmethod
    def backward(context: Any, logits_grad: Tensor, values_grad: Tensor, cards_grad: Tensor) -> Any:
        matrices, vectors, token = context.saved_tensors
        if torch.is_grad_enabled():  # as under `create_graph=True`
            grads = logits_grad, values_grad, cards_grad
            return *_differentiable_gradients(matrices, vectors, token.job, grads), None
        transposed = _network(matrices.mT, vectors, token.job.negative_slope)
        given = [each.contiguous().numpy() for each in (logits_grad, values_grad, cards_grad)]

        def gradients_of(rows: slice, scratch: Scratch) -> tuple[Rows, Rows]:
            gradients = Network(aligned_zeros(*matrices.shape), aligned_zeros(*vectors.shape), 0.0)
            grads = make_scratch(transposed)
            logits, values, cards = (each[rows] for each in given)
            add_gradients(transposed, scratch, logits, values, cards, grads, gradients)
            return gradients.matrices, gradients.vectors

        by_array = zip(*token.job.run(gradients_of), strict=True)
        return *(torch.from_numpy(sum(rest, first)) for first, *rest in by_array), None


def _differentiable_gradients(
    matrices: Tensor, vectors: Tensor, job: _Job, grads: tuple[Tensor, Tensor, Tensor]
) -> list[Tensor | None]:
    """The compiled backward pass has no derivative of its own, so this goes through plain torch."""
    used = len(grads) if job.with_cards else -1
    outputs = plain_forward(matrices, vectors, job.negative_slope, job.observations, job.masks)
    wanted = [each for each in (matrices, vectors) if each.requires_grad]
    found = iter(torch.autograd.grad(outputs[:used], wanted, grads[:used], create_graph=True))
    return [next(found) if each.requires_grad else None for each in (matrices, vectors)]
