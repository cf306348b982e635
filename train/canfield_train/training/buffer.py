"""The rollout buffer, which can train on a weighted sample of its steps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from torch import Tensor

from canfield_env.jit.structs import Array

# This share of the mean priority is added to each, so that no importance weight is huge.
_PRIORITY_FLOOR = 0.1


class Minibatch(NamedTuple):
    """Steps of a rollout. The first axis of each tensor is the step, unless it says otherwise."""

    observations: Tensor
    masks: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor
    """Importance weights: 1 over each step's probability of being sampled."""
    verdicts: Tensor | None = None
    """The solver's verdict on each action, as `MoveVerdicts` gives them."""
    first_states: Tensor | None = None
    """A recurrent network's state, (games, ...). The steps are then ordered by time, then game."""
    starts: Tensor | None = None
    """With `first_states`: whether a deal begins, (time, games)."""

    def value_errors(self, values: Tensor) -> Tensor:
        """Return the squared error of each value, times its importance weight."""
        return self.weights * (self.returns - values.flatten()).square()


class SubsampledBuffer(MaskableRolloutBuffer):
    """Gives each epoch the share `keep` of a rollout, sampled by the size of each step's gradient.

    The policy's and the value's gradients grow with the advantage, and that of the solver's loss
    with the probability of a losing move. Steps that went as expected teach little.

    Attributes:
        verdicts: Set by `SolverTargets`, (rollout steps, envs, actions).
        solver_priorities: Set by `SolverTargets`, (rollout steps, envs).
        first_states: Set by `CarryState`, (envs, ...).
    """

    def __init__(self, *args: Any, keep: float, **kwargs: Any) -> None:
        self._keep = keep
        super().__init__(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self.verdicts: Array | None = None
        self.solver_priorities: Array | float = 0.0
        self.first_states: Tensor | None = None

    def minibatches(self, size: int) -> Iterator[Minibatch]:
        """Yield the minibatches of one epoch."""
        if self.first_states is not None:
            yield from self._sequences(self.first_states, max(size // self.buffer_size, 1))
            return
        total = self.advantages.size
        if self._keep == 1:
            sampled, probs = np.random.permutation(total), np.ones(total, np.float32)
        else:
            count = min(max(round(self._keep * total / size), 1) * size, total)
            priorities = (np.abs(self.advantages) + self.solver_priorities).T.ravel()
            priorities = priorities + _PRIORITY_FLOOR * priorities.mean()
            sampled, probs = priority_sample(priorities, count)
        for start in range(0, len(sampled), size):
            games, steps = np.divmod(sampled[start : start + size], self.buffer_size)
            yield self._minibatch((steps, games), probs[start : start + size])

    def _sequences(self, first_states: Tensor, games_per_batch: int) -> Iterator[Minibatch]:
        """Yield whole rollouts of a few games at a time, for a recurrent network."""
        order = np.random.permutation(self.n_envs)
        for games in np.split(order, range(games_per_batch, self.n_envs, games_per_batch)):
            steps, columns = np.indices((self.buffer_size, len(games))).reshape(2, -1)
            batch = self._minibatch((steps, games[columns]), np.ones(len(steps), np.float32))
            starts = self.to_torch(self.episode_starts[:, games] > 0)
            yield batch._replace(first_states=first_states[games], starts=starts)

    def _minibatch(self, index: tuple[Array, Array], probs: Array) -> Minibatch:
        arrays = (
            self.observations[index],
            self.action_masks[index],
            self.actions[index].astype(np.int64).ravel(),
            self.log_probs[index],
            self.advantages[index],
            self.returns[index],
            1 / probs,
            *(() if self.verdicts is None else (self.verdicts[index],)),
        )
        return Minibatch(*(self.to_torch(each, copy=False) for each in arrays))


def priority_sample(priorities: Array, count: int) -> tuple[Array, Array]:
    """Sample `count` different indices, and return them shuffled, with the probability of each.

    This is priority sampling (Duffield, Lund and Thorup): a sum over the sample, weighted by 1 over
    those probabilities, is an unbiased estimate of the whole sum.
    """
    priorities = priorities.astype(np.float64) + np.finfo(np.float32).tiny
    scores = priorities / (1 - np.random.random(len(priorities)))
    ranked = np.argsort(-scores, kind="stable")
    threshold = scores[ranked[count]] if count < len(priorities) else priorities.min()
    sampled = np.random.permutation(ranked[:count])
    return sampled, np.minimum(priorities[sampled] / threshold, 1).astype(np.float32)
