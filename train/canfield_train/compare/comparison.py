"""Results set against each other: paired by deal, and pooled across seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Self

import numpy as np

from canfield_agents.runs import History
from canfield_train.benchmark.results import Result
from canfield_train.benchmark.statistics import (
    Interval,
    interval_across_seeds,
    paired_interval,
    paired_p,
    welch,
)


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
    """Finished runs of one experiment, by their places."""

    runs: list[int]
    rates: list[float]

    @property
    def mean(self) -> float:
        return fmean(self.rates)

    @property
    def interval(self) -> Interval:
        return interval_across_seeds(self.rates)


@dataclass(frozen=True)
class MethodPair:
    """Two experiments, tested over their seeds. The first's mean is no lower."""

    first: SeedGroup
    second: SeedGroup
    interval: Interval | None
    p_value: float | None

    @property
    def difference(self) -> float:
        return self.first.mean - self.second.mean


@dataclass(frozen=True)
class Comparison:
    results: Sequence[Result]
    histories: Mapping[int, History]
    pairs: list[Pair]
    seed_groups: list[SeedGroup]
    method_pairs: list[MethodPair]

    @classmethod
    def of(cls, results: Sequence[Result], histories: Mapping[int, History]) -> Self:
        """`histories` is for the results that are runs, by their places."""
        pairs = [_pair(results, *places) for places in combinations(range(len(results)), 2)]
        groups = _seed_groups(results, histories)
        methods = [
            MethodPair(first, second, *(welch(first.rates, second.rates) or (None, None)))
            for first, second in combinations(sorted(groups, key=lambda group: -group.mean), 2)
            if _comparable(results[first.runs[0]], results[second.runs[0]])
        ]
        return cls(results, histories, [pair for pair in pairs if pair], groups, methods)


def _comparable(first: Result, second: Result) -> bool:
    shared = "rules", "late_starts", "seen_in_training"
    return all(getattr(first, name) == getattr(second, name) for name in shared)


def _pair(results: Sequence[Result], first: int, second: int) -> Pair | None:
    """A deal that was played more than once counts the first time."""
    if not _comparable(results[first], results[second]):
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


def _seed_groups(results: Sequence[Result], histories: Mapping[int, History]) -> list[SeedGroup]:
    runs_of: dict[str, dict[str, int]] = defaultdict(dict)
    for place, history in histories.items():
        if history.finished:
            # A second run with the same seeds is no new evidence, and nor is a copy.
            seeds = history.config.get("seed"), history.config.get("env_seed")
            run = repr(history.curve if seeds == (None, None) else seeds)
            runs_of[history.experiment].setdefault(run, place)
    groups = ([*by_seed.values()] for by_seed in runs_of.values() if len(by_seed) > 1)
    return [SeedGroup(runs, [results[run].win_rate for run in runs]) for runs in groups]
