"""Intervals and tests for win rates and scores. Every interval is at 95%."""

import warnings
from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
import scipy  # `scipy.stats` is slow to import, and this way loads on first use
from numpy.typing import ArrayLike, NDArray

Interval = tuple[float, float]

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """One mean less another, with its interval and the two-sided p-value of no difference.

    The last three are None where the data has no spread to test against.
    """

    mean: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


def wilson(wins: int, games: int) -> Interval:
    """Return Wilson's interval for a share. With no games, any share is possible."""
    if games == 0:
        return 0.0, 1.0
    low, high = scipy.stats.binomtest(wins, games).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)


def p_above(wins: int, games: int, rate: float) -> float:
    """Return the exact probability that a player who wins at `rate` wins this often or more."""
    return float(scipy.stats.binomtest(wins, games, rate, alternative="greater").pvalue)


def mean_interval(values: ArrayLike) -> Interval:
    """Return Student's interval for the mean of two or more values."""
    sample = np.asarray(values, np.float64)
    margin = scipy.stats.t.interval(CONFIDENCE, len(sample) - 1)[1] * scipy.stats.sem(sample)
    return float(sample.mean() - margin), float(sample.mean() + margin)


def paired_wins(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> Difference:
    """Compare two players' wins on the same deals, by McNemar's exact test.

    The interval is Bonett and Price's adjusted Wald interval. It adds one win to each side, and so
    keeps its width when few deals or none tell the players apart.
    """
    games = len(first)
    only_first, only_second = int((first & ~second).sum()), int((second & ~first).sum())
    ahead, behind = (only_first + 1) / (games + 2), (only_second + 1) / (games + 2)
    error = sqrt((ahead + behind - (ahead - behind) ** 2) / (games + 2))
    margin = float(scipy.stats.norm.interval(CONFIDENCE)[1]) * error
    discordant = only_first + only_second
    return Difference(
        (only_first - only_second) / games,
        max(ahead - behind - margin, -1.0),
        min(ahead - behind + margin, 1.0),
        float(scipy.stats.binomtest(only_first, discordant).pvalue) if discordant else 1.0,
    )


def paired_scores(first: ArrayLike, second: ArrayLike) -> Difference:
    """Compare two players' scores on the same deals, by Student's paired test."""
    gaps = np.subtract(first, second, dtype=np.float64)
    if np.ptp(gaps) == 0:
        return Difference(float(gaps.mean()))
    p = float(scipy.stats.ttest_1samp(gaps, 0).pvalue)
    return Difference(float(gaps.mean()), *mean_interval(gaps), p)


def welch(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Compare the means of two independent samples, by Welch's test."""
    mean = float(np.mean(first) - np.mean(second))
    if len(set(first)) == len(set(second)) == 1:
        return Difference(mean)
    with warnings.catch_warnings(action="ignore"):  # SciPy warns if one side has no spread
        test = scipy.stats.ttest_ind(first, second, equal_var=False)
    low, high = test.confidence_interval(CONFIDENCE)
    return Difference(mean, float(low), float(high), float(test.pvalue))


class Quoted(NamedTuple):
    """A win rate of people under the standard rules, which its source gives with no sample size."""

    who: str
    rate: float
    source: str
    views: tuple[str, ...] = ("table", "memory")
    """The views of the results that it stands beside."""


PEOPLE = Quoted("people, 1 in 14", 1 / 14, "solitairebliss.com/canfield")
SKILLED_PEOPLE = Quoted("skilled people", 0.35, "politaire.com/article/canfield.html")
QUOTED = (PEOPLE, SKILLED_PEOPLE)
