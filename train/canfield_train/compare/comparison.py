"""Results set against each other: paired by deal, and pooled across seeds."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np

from canfield_train.benchmark.results import Result
from canfield_train.benchmark.statistics import (
    Interval,
    interval_across_seeds,
    paired_interval,
    paired_p,
)


class Training(NamedTuple):
    """How a run's agent came about."""

    seed: int
    recipe: Mapping[str, Any]  # all but the seed
    curve: Sequence[tuple[int, float, float]]  # steps, seconds and the validation win rate


@dataclass(frozen=True)
class Pair:
    """Two results, by their places, on the deals that both played. The first won no fewer."""

    first: int
    second: int
    deals: int
    only_first: int
    only_second: int

    @property
    def difference(self) -> float:
        return (self.only_first - self.only_second) / self.deals

    @property
    def interval(self) -> Interval:
        return paired_interval(self.only_first, self.only_second, self.deals)

    @property
    def p_value(self) -> float:
        return paired_p(self.only_first, self.only_second)


@dataclass(frozen=True)
class SeedGroup:
    """Runs of one recipe, by their places."""

    runs: list[int]
    mean: float
    interval: Interval


@dataclass(frozen=True)
class Comparison:
    results: Sequence[Result]
    trainings: Mapping[int, Training]
    pairs: list[Pair]
    seed_groups: list[SeedGroup]

    @classmethod
    def of(cls, results: Sequence[Result], trainings: Mapping[int, Training]) -> Self:
        """`trainings` is for the results that are runs, by their places."""
        pairs = [_pair(results, *places) for places in combinations(range(len(results)), 2)]
        groups = _seed_groups(results, trainings)
        return cls(results, trainings, [pair for pair in pairs if pair], groups)


def _pair(results: Sequence[Result], first: int, second: int) -> Pair | None:
    """A deal that was played more than once counts the first time."""
    if results[first].rules != results[second].rules:
        return None
    games, others = results[first].outcomes, results[second].outcomes
    shared, here, there = np.intersect1d(games["deal"], others["deal"], return_indices=True)
    if len(shared) == 0:
        return None
    won, other_won = games["won"][here], others["won"][there]
    ahead, behind = int((won & ~other_won).sum()), int((other_won & ~won).sum())
    if ahead < behind:
        return Pair(second, first, len(shared), behind, ahead)
    return Pair(first, second, len(shared), ahead, behind)


def _seed_groups(results: Sequence[Result], trainings: Mapping[int, Training]) -> list[SeedGroup]:
    runs_of: dict[str, dict[int, int]] = defaultdict(dict)
    for place, training in trainings.items():
        # A second run with the same seed is no new evidence.
        runs_of[json.dumps(training.recipe, sort_keys=True)].setdefault(training.seed, place)
    groups = []
    for by_seed in runs_of.values():
        if len(runs := list(by_seed.values())) > 1:
            rates = [results[run].win_rate for run in runs]
            groups.append(SeedGroup(runs, fmean(rates), interval_across_seeds(rates)))
    return groups
