"""Intervals and tests for win rates. Every interval is at 95%."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
import scipy  # `scipy.stats` is slow to load, and this way waits until it is used
from numpy.typing import ArrayLike

Interval = tuple[float, float]

CONFIDENCE = 0.95


def wilson(wins: int, games: int) -> Interval:
    """Wilson's interval for a share. With no games, any share is possible."""
    if games == 0:
        return 0.0, 1.0
    low, high = scipy.stats.binomtest(wins, games).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)


def p_above(wins: int, games: int, rate: float) -> float:
    """The exact one-sided test: the chance of so many wins or more from a player at `rate`."""
    return float(scipy.stats.binomtest(wins, games, rate, alternative="greater").pvalue)


def paired_p(only_first: int, only_second: int) -> float:
    """McNemar's exact two-sided test, on the deals that just one of two players won."""
    split = only_first + only_second
    return float(scipy.stats.binomtest(only_first, split).pvalue) if split else 1.0


def paired_interval(only_first: int, only_second: int, games: int) -> Interval:
    """The first player's rate less the second's, on the same deals.

    This is the adjusted Wald interval of Bonett and Price, which adds one deal to each side and
    so keeps its width when few deals or none tell the players apart.
    """
    first, second = (only_first + 1) / (games + 2), (only_second + 1) / (games + 2)
    error = sqrt((first + second - (first - second) ** 2) / (games + 2))
    margin = float(scipy.stats.norm.interval(CONFIDENCE)[1]) * error
    return max(first - second - margin, -1.0), min(first - second + margin, 1.0)


def mean_interval(values: ArrayLike) -> Interval:
    """Student's interval for the mean of two or more values."""
    sample = np.asarray(values)
    margin = scipy.stats.t.interval(CONFIDENCE, len(sample) - 1)[1] * scipy.stats.sem(sample)
    return float(sample.mean() - margin), float(sample.mean() + margin)


def interval_across_seeds(rates: Sequence[float]) -> Interval:
    low, high = mean_interval(rates)
    return max(low, 0.0), min(high, 1.0)


def welch(first: Sequence[float], second: Sequence[float]) -> tuple[Interval, float] | None:
    """The interval for the difference of two means, and its p. With no spread there is no test."""
    if len(set(first)) == len(set(second)) == 1:
        return None
    with warnings.catch_warnings(action="ignore"):  # of no spread on one side
        test = scipy.stats.ttest_ind(first, second, equal_var=False)
    low, high = test.confidence_interval(CONFIDENCE)
    return (max(float(low), -1.0), min(float(high), 1.0)), float(test.pvalue)


@dataclass(frozen=True)
class Quoted:
    """A win rate that others state for the standard rules, with no sample size."""

    who: str
    rate: float
    source: str
    views: tuple[str, ...]


PEOPLE = Quoted("people, 1 in 14", 1 / 14, "solitairebliss.com/canfield", ("table", "memory"))
SKILLED_PEOPLE = Quoted(
    "skilled people", 0.35, "politaire.com/article/canfield.html", ("table", "memory")
)
QUOTED = (PEOPLE, SKILLED_PEOPLE)
