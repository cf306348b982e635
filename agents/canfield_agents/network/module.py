"""The card network as a torch module, and its kernels as a torch operation."""

import os
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from canfield_agents.migrations import SPEC_KEY, added_card_tensors
from canfield_agents.network.features import CARD_EMBEDDINGS
from canfield_agents.network.graph import Floats
from canfield_agents.network.kernels import Scratch, backward_batch, forward_batch, make_scratch
from canfield_agents.network.observations import Masks, Observation, checked_batch
from canfield_agents.network.reference import reference_forward
from canfield_agents.network.spec import (
    FIRST_LAYER_BIAS,
    FIRST_READOUT,
    Network,
    NetworkSpec,
    aligned_zeros,
)
from canfield_agents.network.weights import find_weights, save_card_network
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.io import FilePath
from canfield_env.jit.structs import Array

# The ReLUs are leaky, as most plain ones die in a long run.
NEGATIVE_SLOPE = 0.125
_MIN_ROWS_PER_THREAD = 32

Outputs = tuple[Tensor, Tensor, Tensor]  # logits, values and the cards' vectors
Result = TypeVar("Result")


class CardNetwork(nn.Module):
    """A graph network with a node for each card, for the `cards` encoding.

    In float32 on a CPU it runs compiled kernels, and anywhere else plain torch.

    Args:
        width: The length of a card's vector: a multiple of 32.
        layers: How many rounds of message passing there are.
        threads: How many CPU threads share a batch.
        plan_features: Whether its inputs include relaxed plans, which makes it learn faster.
    """

    negative_slope: Tensor
    _loaded_from: dict[str, Any] | None = None

    def __init__(
        self, width: int = 32, layers: int = 3, threads: int = 1, plan_features: bool = False
    ) -> None:
        super().__init__()
        self.spec = NetworkSpec(width, layers, bool(plan_features))
        matrices = torch.randn(self.spec.matrices_shape) * 0.4 * width**-0.5
        vectors = torch.zeros(self.spec.vectors_shape)
        vectors[:CARD_EMBEDDINGS].normal_(std=0.2)
        vectors[FIRST_READOUT:FIRST_LAYER_BIAS].normal_(std=0.1 * width**-0.5)
        self.matrices = nn.Parameter(matrices)
        self.vectors = nn.Parameter(vectors)
        self.register_buffer("negative_slope", torch.tensor(NEGATIVE_SLOPE))
        self.width, self.layers, self.plan_features = width, layers, plan_features
        self._compiled = CompiledPass(whole_number("threads", threads, 1))

    @classmethod
    def from_pretrained(cls, source: FilePath, threads: int = 1) -> Self:
        """Load a trained network.

        Args:
            source: A shipped name such as `standard`, a run's folder or a `.safetensors` file.
                For a folder that has a shipped name, write `./standard`.
            threads: As for the constructor.
        """
        weights = find_weights(source)
        spec, tensors = weights.extended().card_tensors()
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random stream alone
            network = cls(spec.width, spec.layers, threads, spec.plan_features)
        network.load_state_dict({name: torch.tensor(each) for name, each in tensors.items()})
        network._loaded_from = weights.as_ancestor()
        return network

    def save_pretrained(self, path: FilePath, **game: Any) -> None:
        """Save the weights for `from_pretrained`, `canfield eval`, the planner and `start_from`.

        Args:
            path: A folder or a `.safetensors` file. Only an earlier such save is ever replaced.
            **game: The `rules`, `view`, `stock` and `repeats` that it is to play. With none, it
                keeps the game of the weights that it was loaded from, or else `Canfield-v0`'s.
        """
        tensors = {name: as_array(each) for name, each in self.state_dict().items()}
        save_card_network(Path(path), tensors, game, self._loaded_from)

    def forward(self, observations: Tensor, masks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return logits of shape (batch, 209) and values of shape (batch,).

        Args:
            observations: A batch as the environment gives it, of any dtype, and not normalised.
            masks: The legal actions. The logits of the others are not computed, and are -1e8.
        """
        logits, values, _ = self._run(observations, masks, with_cards=False)
        return logits, values

    def embed(self, observations: Tensor, masks: Tensor | None = None) -> Tensor:
        """Return the last layer's vectors, of shape (batch, 52, width), for heads of your own.

        A card that lies buried on a foundation gets zeros. The `masks` have no effect on them.
        """
        cards: Tensor = self._run(observations, masks, with_cards=True)[2]
        return cards

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _run(self, observations: Any, masks: Any, with_cards: bool) -> Outputs:
        if _is_capturing() or isinstance(observations, torch.fx.Proxy):
            raise CanfieldError(
                "the card network builds another graph for each position, so it cannot be traced "
                "or exported; call it as it is, or under torch.compile"
            )
        inputs = as_array(observations)
        legal = np.ones((*inputs.shape[:1], ACTIONS), bool) if masks is None else as_array(masks)
        job = _Job(*checked_batch(inputs, legal), with_cards, float(self.negative_slope), self.spec)
        self.spec.check_shapes(self.matrices.shape, self.vectors.shape)
        if self.matrices.is_cpu and self.matrices.dtype == torch.float32:
            return self._compiled(self.matrices, self.vectors, job)
        return job.in_plain_torch(self.matrices, self.vectors)

    def _save_to_state_dict(self, state_dict: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Store the spec with the weights, so that it goes wherever they go."""
        super()._save_to_state_dict(state_dict, prefix, keep_vars)
        state_dict[prefix + SPEC_KEY] = torch.from_numpy(self.spec.to_array())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take the stored spec, and then the weights. Torch gives us a copy of `state_dict`."""
        for name, array in added_card_tensors(state_dict, prefix).items():
            state_dict[name] = torch.from_numpy(array)
        if prefix + SPEC_KEY in state_dict:
            try:
                self._take_spec(NetworkSpec.from_array(as_array(state_dict.pop(prefix + SPEC_KEY))))
            except CanfieldError as error:
                errors = args[-1]  # which torch raises together, with its own
                errors.append(str(error))
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _take_spec(self, spec: NetworkSpec) -> None:
        """Switch to the inputs of stored weights, which may also lack the rule embeddings.

        `vectors` is resized in place, so that an optimiser keeps it and its stored state fits.
        """
        sizes = spec.width, spec.layers, spec.plan_features
        if sizes != (self.spec.width, self.spec.layers, self.spec.plan_features):
            raise CanfieldError(f"the weights are for {spec}, not {self.spec}")
        self.spec = spec
        if self.vectors.shape != spec.vectors_shape:
            self.vectors.grad, self.vectors.data = None, self.vectors.new_zeros(spec.vectors_shape)


def _is_capturing() -> bool:
    """Whether torch is tracing or exporting a graph."""
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    in_make_fx = make_fx is not None and make_fx.get_proxy_mode() is not None
    return in_make_fx or bool(torch.jit.is_tracing() or torch.compiler.is_exporting())  # type: ignore[attr-defined,no-untyped-call]


def as_array(values: Any) -> Array:
    """Convert a tensor on any device, or anything like an array, to a NumPy array."""
    if not isinstance(values, Tensor):
        return np.asarray(values)
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


@dataclass(eq=False)
class _Job:
    """The inputs of one pass, and each thread's share of its rows and of its scratch."""

    observations: Observation
    masks: Masks
    with_cards: bool  # or the kernels leave the cards' vectors empty
    negative_slope: float
    spec: NetworkSpec
    shares: list[tuple[slice, Scratch]] = field(default_factory=list)

    def in_plain_torch(self, matrices: Tensor, vectors: Tensor) -> Outputs:
        return reference_forward(
            matrices, vectors, self.negative_slope, self.spec.layout, self.observations, self.masks
        )

    def network(self, matrices: Tensor, vectors: Tensor) -> Network:
        first, second = (each.detach().contiguous().numpy() for each in (matrices, vectors))
        return Network(first, second, self.negative_slope, self.spec.layout)

    def run(self, work: Callable[[slice, Scratch], Result]) -> list[Result]:
        """Call `work` on each share, in a thread of its own, and return the results."""
        first, *others = self.shares
        futures = [_thread_pool(os.getpid(), len(others)).submit(work, *share) for share in others]
        try:
            return [work(*first), *(future.result() for future in futures)]
        finally:
            wait(futures)  # or after Ctrl-C the next job might get a scratch that is in use


class CompiledPass:
    """Runs the kernels as one differentiable torch operation, on several threads.

    It reuses their scratch memory, as page faults would double their time.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._spare: dict[bool, Scratch] = {}  # by whether it is for a backward pass

    def __reduce__(self) -> tuple[type["CompiledPass"], tuple[int]]:
        return CompiledPass, (self._threads,)

    def __call__(self, matrices: Tensor, vectors: Tensor, job: _Job) -> Outputs:
        rows = len(job.masks)
        threads = max(min(self._threads, rows // _MIN_ROWS_PER_THREAD), 1)
        bounds = [rows * share // threads for share in range(threads + 1)]
        shares = [slice(*pair) for pair in pairwise(bounds)]
        needs_grad = torch.is_grad_enabled() and (matrices.requires_grad or vectors.requires_grad)
        # A backward pass needs a scratch entry for each row. Otherwise each thread needs one.
        spans = shares if needs_grad else [slice(share, share + 1) for share in range(threads)]
        scratch = self._spare.pop(needs_grad, None)
        if scratch is None or len(scratch.graphs) < spans[-1].stop:
            scratch = make_scratch(job.spec.layout, spans[-1].stop)
        for share, span in zip(shares, spans, strict=True):
            job.shares.append((share, Scratch(*(array[span] for array in scratch))))
        # Autograd holds the job for as long as a backward pass may still read the scratch.
        weakref.finalize(job, self._spare.update, {needs_grad: scratch})
        logits, values, cards = _Function.apply(matrices, vectors, job)  # type: ignore[no-untyped-call]
        return logits, values, cards


@cache
def _thread_pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Return a pool that is kept, as starting threads would slow a small batch.

    Threads do not survive a fork, so the id of the `process` is part of the cache's key.
    """
    return ThreadPoolExecutor(threads)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrices: Tensor, vectors: Tensor, job: _Job) -> Outputs:
        network = job.network(matrices, vectors)
        logits = np.empty((len(job.masks), ACTIONS), np.float32)
        values = np.empty(len(job.masks), np.float32)
        cards = np.zeros((len(values), CARDS * job.with_cards, vectors.shape[1]), np.float32)

        def fill(rows: slice, scratch: Scratch) -> None:
            inputs = job.observations[rows], job.masks[rows]
            forward_batch(network, *inputs, scratch, logits[rows], values[rows], cards[rows])

        job.run(fill)
        # The job is attached to a saved tensor, so that autograd frees it with the saved tensors.
        token = torch.empty(0)
        token.job = job  # type: ignore[attr-defined]
        context.save_for_backward(matrices, vectors, token)
        return torch.from_numpy(logits), torch.from_numpy(values), torch.from_numpy(cards)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> Any:
        matrices, vectors, token = context.saved_tensors
        if torch.is_grad_enabled():  # as under `create_graph=True`
            return *_differentiable_gradients(matrices, vectors, token.job, grads), None
        transposed = token.job.network(matrices.mT, vectors)
        output_grads = [each.contiguous().numpy() for each in grads]

        def gradients_of(rows: slice, scratch: Scratch) -> tuple[Floats, Floats]:
            gradients = transposed._replace(
                matrices=aligned_zeros(*matrices.shape), vectors=aligned_zeros(*vectors.shape)
            )
            working = make_scratch(transposed.layout)
            logits, values, cards = (each[rows] for each in output_grads)
            backward_batch(transposed, scratch, logits, values, cards, working, gradients)
            return gradients.matrices, gradients.vectors

        by_array = zip(*token.job.run(gradients_of), strict=True)
        return *(torch.from_numpy(sum(rest, first)) for first, *rest in by_array), None


def _differentiable_gradients(
    matrices: Tensor, vectors: Tensor, job: _Job, grads: tuple[Tensor, ...]
) -> list[Tensor | None]:
    """Compute the gradients in plain torch, as the compiled backward pass has no derivative."""
    used = len(grads) if job.with_cards else -1
    outputs = job.in_plain_torch(matrices, vectors)
    wanted = [each for each in (matrices, vectors) if each.requires_grad]
    found = iter(torch.autograd.grad(outputs[:used], wanted, grads[:used], create_graph=True))
    return [next(found) if each.requires_grad else None for each in (matrices, vectors)]
