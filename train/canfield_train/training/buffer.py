"""The rollout buffer, which trains on a sample of its steps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from torch import Tensor

from canfield_env.jit.structs import Array

# This share of the mean advantage is added to each, so that no step's chance is close to zero.
_PRIORITY_FLOOR = 0.1


class Minibatch(NamedTuple):
    observations: Tensor
    masks: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    weights: Tensor
    """Importance weights: 1 over the chance that each step had of being drawn."""
    verdicts: Tensor | None = None
    """The solver's, by action, as `MoveVerdicts` gives them."""
    first_states: Tensor | None = None
    """For a recurrent network, of each game. The steps then go by time, and then by game."""
    starts: Tensor | None = None
    """With `first_states`: whether a deal begins, by time and game."""

    def value_errors(self, values: Tensor) -> Tensor:
        """Squared and weighted, so that the values which suit a sample suit the whole rollout."""
        return self.weights * (self.returns - values.flatten()).square()


class SubsampledBuffer(MaskableRolloutBuffer):
    """Trains on the share `keep` of a rollout, drawn by the size of the advantage.

    The gradients of both losses grow with the advantage, so steps that went as expected teach
    little. That of the solver's loss grows with the chance of a blunder.
    """

    def __init__(self, *args: Any, keep: float, **kwargs: Any) -> None:
        self._keep = keep
        self.solver_weight = 0.0
        self.verdicts: Array | None = None
        self.blunder_chances: Array | float = 0.0
        self.first_states: Tensor | None = None
        super().__init__(*args, **kwargs)

    def minibatches(self, size: int) -> Iterator[Minibatch]:
        """Those of one epoch."""
        if self.first_states is not None:
            yield from self._sequences(self.first_states, max(size // self.buffer_size, 1))
            return
        total = self.advantages.size
        if self._keep == 1:
            drawn, chances = np.random.permutation(total), np.ones(total, np.float32)
        else:
            wanted = min(max(round(self._keep * total / size), 1) * size, total)
            sizes = (np.abs(self.advantages) + self.solver_weight * self.blunder_chances).T.ravel()
            drawn, chances = draw_by_size(sizes + _PRIORITY_FLOOR * sizes.mean(), wanted)
        for start in range(0, len(drawn), size):
            games, steps = np.divmod(drawn[start : start + size], self.buffer_size)
            yield self._minibatch((steps, games), chances[start : start + size])

    def _sequences(self, first_states: Tensor, games_at_once: int) -> Iterator[Minibatch]:
        """A recurrent network trains on all the steps of a game's rollout, in their order."""
        order = np.random.permutation(self.n_envs)
        for games in np.split(order, range(games_at_once, self.n_envs, games_at_once)):
            steps, places = np.indices((self.buffer_size, len(games))).reshape(2, -1)
            batch = self._minibatch((steps, games[places]), np.ones(len(steps), np.float32))
            starts = self.to_torch(self.episode_starts[:, games] > 0)
            yield batch._replace(first_states=first_states[games], starts=starts)

    def _minibatch(self, at: tuple[Array, Array], chances: Array) -> Minibatch:
        arrays = (
            self.observations[at],
            self.action_masks[at],
            self.actions[at].astype(np.int64).ravel(),
            self.log_probs[at],
            self.advantages[at],
            self.returns[at],
            1 / chances,
            *(() if self.verdicts is None else (self.verdicts[at],)),
        )
        return Minibatch(*(self.to_torch(each, copy=False) for each in arrays))


def draw_by_size(sizes: Array, wanted: int) -> tuple[Array, Array]:
    """`wanted` indices in random order, and the chance that each had.

    This is priority sampling (Duffield, Lund and Thorup), under which size / chance is unbiased.
    """
    sizes = sizes.astype(np.float64) + np.finfo(np.float32).tiny
    priorities = sizes / (1 - np.random.random(len(sizes)))
    ranked = np.argsort(-priorities, kind="stable")
    threshold = priorities[ranked[wanted]] if wanted < len(sizes) else sizes.min()
    kept = np.random.permutation(ranked[:wanted])
    return kept, np.minimum(sizes[kept] / threshold, 1).astype(np.float32)
