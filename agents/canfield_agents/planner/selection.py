"""The best of several lines on the same sampled deals, by branch and bound."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from canfield_env.engine.state import Deal, Position
from canfield_env.jit.structs import Array


class Candidate(NamedTuple):
    line: Array
    end: Position  # in the deal that it was found in
    value: float


class BranchAndBound:
    """A line scores `value_weight` times its value, less one for each of `deals` that it loses.

    Every line sees first the deals that others have lost, and is dropped once it cannot be the
    best. So most cost a few searches, where the full score would take one for each deal.
    """

    def __init__(
        self, deals: Iterable[Deal], wins: Callable[[Array, Deal], bool], value_weight: float
    ) -> None:
        self._deals, self._wins, self._value_weight = list(deals), wins, value_weight
        self.best: Candidate | None = None
        self._best_score = -math.inf

    def offer(self, candidate: Candidate, losses: int | None = None) -> None:
        """Make it the `best` if it scores more. Give its `losses` if they are known already."""
        highest = self._value_weight * candidate.value
        if losses is None:
            losses = self._count_losses(candidate.line, highest - self._best_score)
        if losses < highest - self._best_score:
            self.best, self._best_score = candidate, highest - losses

    def _count_losses(self, line: Array, too_many: float) -> int:
        losses = 0
        for index, deal in enumerate(self._deals):
            if losses >= too_many:
                break
            if not self._wins(line, deal):
                self._deals.insert(losses, self._deals.pop(index))
                losses += 1
        return losses
