"""The rollout buffer, which trains on a sample of its steps."""

from collections.abc import Generator
from typing import Any

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from torch import Tensor

from canfield_env.jit.structs import Array


class ThinnedBuffer(MaskableRolloutBuffer):
    """Trains on the share `keep` of a rollout, drawn by the size of the advantage.

    The gradients of both losses grow with the advantage, so steps that went as expected teach
    little. A step that is drawn has its advantage divided by its chance. That leaves the policy's
    gradient unbiased, and the value's at the rollout's weights. As those move, the value's target
    overshoots by 1 / chance, and the logged `value_loss` is too high throughout.
    """

    def __init__(self, *args: Any, keep: float, **kwargs: Any) -> None:
        self._keep = keep
        super().__init__(*args, **kwargs)

    def compute_returns_and_advantage(self, last_values: Tensor, dones: Array) -> None:
        self.last_values = last_values  # which sb3-contrib does not show to a callback
        super().compute_returns_and_advantage(last_values, dones)

    def get(  # type: ignore[override]
        self, batch_size: int
    ) -> Generator[MaskableRolloutBufferSamples, None, None]:
        if self._keep == 1:
            yield from super().get(batch_size)
            return
        advantages, values = self.advantages.ravel(), self.values.ravel()
        size = len(advantages)
        wanted = min(max(round(self._keep * size / batch_size), 1) * batch_size, size)
        kept, chances = draw_by_size(np.abs(advantages), wanted)
        for start in range(0, wanted, batch_size):
            rows = kept[start : start + batch_size]
            weighted = advantages[rows] / chances[start : start + batch_size]
            arrays = (
                self.observations.reshape(size, -1)[rows],
                self.actions.ravel()[rows],
                values[rows],
                self.log_probs.ravel()[rows],
                weighted,
                values[rows] + weighted,
                self.action_masks.reshape(size, -1)[rows],
            )
            yield MaskableRolloutBufferSamples(*(self.to_torch(each, False) for each in arrays))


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
