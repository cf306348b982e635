"""Results set against each other: paired by deal, pooled over seeds, and method against method.

Each of the three is one function that gives rows, and one map of columns. The rows go to JSON and
CSV as they are.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from math import inf
from operator import attrgetter
from statistics import fmean
from string import digits
from typing import Any, NamedTuple

import msgspec
import numpy as np

from canfield_agents.runs import History
from canfield_env.jit.structs import Array
from canfield_env.rules import CASINO_PAYOUT_PER_CARD
from canfield_train.benchmark.result import Result
from canfield_train.benchmark.stats import (
    Difference,
    mean_interval,
    paired_scores,
    paired_wins,
    welch,
)
from canfield_train.benchmark.summary import (
    COLUMNS,
    RULES_COLUMN,
    Track,
    distinct_labels,
    dollars_cell,
    result_tables,
    short_columns,
    with_baselines,
)
from canfield_train.tables import Column, Format, Row, Table, p_text, percent, thousands

_SEEDS_NOTE = (
    "A mean of seeds has Student's interval, which covers the luck of training, "
    "but not that of the deals."
)


class Score(NamedTuple):
    """What a game is played for, and so what its players are compared by."""

    name: str
    unit: str
    format_gap: Format
    paired_test: str


WINS = Score("win_rate", "points", lambda gap: f"{100 * gap:+z.1f}", "McNemar's exact test")
DOLLARS = Score("mean_dollars", "dollars", dollars_cell, "Student's paired test")


def score_of(track: Track) -> Score:
    return DOLLARS if track.for_money else WINS


def mean_score(result: Result) -> float:
    return float(getattr(result, score_of(result.track).name))


class Method(NamedTuple):
    """Two or more finished runs of one experiment, each with its own seed."""

    name: str
    runs: list[int]
    """Indices into the comparison's results."""
    results: list[Result]

    @property
    def scores(self) -> list[float]:
        return [mean_score(result) for result in self.results]

    @property
    def mean(self) -> float:
        return fmean(self.scores)


@dataclass(frozen=True)
class Comparison:
    """The results of a command's entries.

    Attributes:
        entries: In the order that they were given.
        histories: The history of each entry that is a run or shipped weights, by its index.
    """

    entries: Sequence[Result]
    histories: Mapping[int, History]

    @cached_property
    def results(self) -> list[Result]:
        """The entries, and then the baselines that they need."""
        return with_baselines(self.entries)

    @cached_property
    def labels(self) -> list[str]:
        return distinct_labels(self.results)

    @cached_property
    def methods(self) -> list[Method]:
        experiments: dict[Any, dict[str, int]] = defaultdict(dict)
        for index, history in self.histories.items():
            result = self.results[index]
            if history.finished:
                # A copy of a run, or a repeat with the same seeds, is no new evidence.
                seeds = history.config.get("seed"), history.config.get("env_seed")
                run = repr(history.curve if seeds == (None, None) else seeds)
                played = result.rules, result.view, result.stock, result.budget, result.track
                experiments[history.experiment, played].setdefault(run, index)
        groups = [list(runs.values()) for runs in experiments.values() if len(runs) > 1]
        return [
            Method(_method_name(runs, self.labels), runs, [self.results[run] for run in runs])
            for runs in groups
        ]


def _method_name(runs: Sequence[int], labels: Sequence[str]) -> str:
    """Name a method by a pattern of its runs' labels, if one fits them and no other label."""
    own = [labels[run] for run in runs]
    start = os.path.commonprefix(own).rstrip(digits)  # noqa: RUF071 (run-1 and run-2 share run-)
    reversed_ends = [label[len(start) :][::-1] for label in own]
    end = os.path.commonprefix(reversed_ends).rstrip(digits)[::-1]  # noqa: RUF071
    fitting = [label for label in labels if label.startswith(start) and label.endswith(end)]
    name = f"{start}*{end}" if (start or end) and fitting == own else f"{own[0]} and others"
    return f"{name} ({len(own)} seeds)"


def _comparable(first: Result, second: Result) -> bool:
    terms = attrgetter("rules", "late_starts", "seen_in_training", "track.for_money")
    return bool(terms(first) == terms(second))


def _gap_fields(score: Score, gap: Difference) -> dict[str, Any]:
    names = "difference", "difference_low", "difference_high", "p"
    return dict(zip(names, gap, strict=True)) | {"score": score.name}


def _gap_columns(score: Score) -> dict[str, Format | Column]:
    return {
        f"{score.unit} ahead": Column(score.format_gap, "difference"),
        "95% interval": Column(score.format_gap, "difference_low", "difference_high"),
        "p": p_text,
    }


# Paired by deal


def pair_rows(comparison: Comparison) -> list[Row]:
    """Pair each two comparable results that share deals, with the one that is ahead first."""
    rows: list[Row] = []
    for first, second in combinations(zip(comparison.labels, comparison.results, strict=True), 2):
        if row := _pair_row(*first, *second):
            rows.append(row if row["difference"] >= 0 else _pair_row(*second, *first))
    return rows


def _pair_row(label: str, result: Result, other_label: str, other: Result) -> Row:
    """Set one result against another. The row is empty if they cannot be paired."""
    if not (gap := _paired_gap(result, other)):
        return {}
    won, other_won = (games["won"] for games in _shared_games(result, other))
    return {
        "agent": label,
        "against": other_label,
        "rules": result.rules.to_json(),
        "deals": len(won),
        "it_alone_won": int((won & ~other_won).sum()),
        "it_alone_lost": int((other_won & ~won).sum()),
        **_gap_fields(score_of(result.track), gap),
    }


def _shared_games(first: Result, second: Result) -> tuple[Array, Array]:
    """Return each result's outcomes on the deals that both played, in the same order."""
    own, other = first.outcomes, second.outcomes
    _, here, there = np.intersect1d(own["deal"], other["deal"], return_indices=True)
    return own[here], other[there]


def _paired_gap(first: Result, second: Result) -> Difference | None:
    """Test two results' scores on their shared deals, if they are comparable and have any."""
    own, other = _shared_games(first, second)
    if len(own) == 0 or not _comparable(first, second):
        return None
    if first.track.for_money:
        payout = float(CASINO_PAYOUT_PER_CARD)  # the stake is the same for both
        return paired_scores(payout * own["cards_home"], payout * other["cards_home"])
    return paired_wins(own["won"], other["won"])


def _pairs_table(rows: Sequence[Row], score: Score) -> Table:
    columns: dict[str, Format | Column] = {"agent": str, "against": str, "rules": RULES_COLUMN}
    columns["deals"] = thousands
    if score is WINS:
        columns["it alone won"] = Column(thousands, "it_alone_won")
        columns["it alone lost"] = Column(thousands, "it_alone_lost")
    own = [row for row in rows if row["score"] == score.name]
    note = f"p is from {score.paired_test}, two-sided."
    return Table("Paired by deal", own, columns | _gap_columns(score), [note])


# Across seeds


def seed_rows(comparison: Comparison) -> list[Row]:
    """Average each method over its seeds, with Student's interval."""
    return [_seed_row(method, comparison.labels) for method in comparison.methods]


def _seed_row(method: Method, labels: Sequence[str]) -> dict[str, Any]:
    first, rates = method.results[0], [result.win_rate for result in method.results]
    low, high = _seeds_interval(rates, 0.0, 1.0)
    row = {
        "runs": [labels[run] for run in method.runs],
        "mean_win_rate": fmean(rates),
        "mean_low": low,
        "mean_high": high,
        "method": method.name,
        "rules": first.rules.to_json(),
    }
    if first.track.for_money:
        low, high = _seeds_interval(method.scores, -inf, inf)
        row |= {"mean_dollars": method.mean, "dollars_low": low, "dollars_high": high}
    return row


def _seeds_interval(
    scores: Sequence[float], lowest: float, highest: float
) -> tuple[float, float] | tuple[None, None]:
    """Return Student's interval, within bounds. Seeds that all score the same give none."""
    if len(set(scores)) == 1:
        return None, None  # an interval of no width would claim certainty
    low, high = mean_interval(scores)
    return max(low, lowest), min(high, highest)


def _seeds_table(rows: Sequence[Row]) -> Table:
    columns: dict[str, Format | Column] = {
        "method": str,
        "rules": RULES_COLUMN,
        "mean win rate": Column(percent, "mean_win_rate"),
        "95% interval": Column(percent, "mean_low", "mean_high"),
        "dollars a game": COLUMNS["dollars a game"],
        "runs": ", ".join,
    }
    return Table("Across seeds", rows, columns, [_SEEDS_NOTE])


# Method against method


def method_rows(comparison: Comparison) -> list[Row]:
    """Test each two comparable methods over their seeds, with the one that is ahead first."""
    ranked = sorted(comparison.methods, key=lambda method: -method.mean)
    return [
        {
            "runs": [comparison.labels[run] for run in first.runs],
            "against": [comparison.labels[run] for run in second.runs],
            **_gap_fields(score_of(first.results[0].track), _method_gap(first, second)),
            "method": first.name,
            "against_method": second.name,
            "rules": first.results[0].rules.to_json(),
        }
        for first, second in combinations(ranked, 2)
        if _comparable(first.results[0], second.results[0])
    ]


def _method_gap(first: Method, second: Method) -> Difference:
    gap = welch(first.scores, second.scores)
    if first.results[0].track.for_money or gap.low is None or gap.high is None:
        return gap
    return gap._replace(low=max(gap.low, -1.0), high=min(gap.high, 1.0))  # of two shares


def _methods_table(rows: Sequence[Row], score: Score) -> Table:
    names: dict[str, Format | Column] = {
        "method": str,
        "against": Column(str, "against_method"),
        "rules": RULES_COLUMN,
    }
    own = [row for row in rows if row["score"] == score.name]
    note = "p is from Welch's test over the seeds, two-sided."
    return Table("Method against method", own, names | _gap_columns(score), [note])


def curve_rows(comparison: Comparison) -> list[Row]:
    """List every validation of every run. The runs of one experiment share its number."""
    keys = {index: history.experiment for index, history in comparison.histories.items()}
    experiments = list(dict.fromkeys(keys.values()))
    return [
        {
            "run": comparison.labels[index],
            "experiment": experiments.index(keys[index]),
            "seed": history.config.get("seed"),
            **msgspec.structs.asdict(point),
        }
        for index, history in comparison.histories.items()
        for point in history.curve
    ]


def full_tables(comparison: Comparison, rows: Mapping[str, Sequence[Row]]) -> list[Table]:
    """Make a report's tables from its `pairs`, `across_seeds` and `method_pairs`."""
    tables = [
        *result_tables(comparison.results).values(),
        *(_pairs_table(rows["pairs"], score) for score in (WINS, DOLLARS)),
        _seeds_table(rows["across_seeds"]),
        *(_methods_table(rows["method_pairs"], score) for score in (WINS, DOLLARS)),
    ]
    return [table for table in tables if table.rows]


def short_tables(comparison: Comparison) -> list[Table]:
    """Make the terminal's table for each track. It sets each row against the best row only."""
    tables = result_tables(comparison.results)
    return [_short_table(comparison, track, table) for track, table in tables.items()]


def _short_table(comparison: Comparison, track: Track, table: Table) -> Table:
    results = [result for result in comparison.results if result.track == track]
    methods = [method for method in comparison.methods if method.results[0].track == track]
    score, rows, notes = score_of(track), list[Row](), []
    for result, row in zip(results, table.rows, strict=False):
        best = max((other for other in results if other.rules == result.rules), key=mean_score)
        rows.append({**row, "gap": _paired_gap(result, best) if result is not best else None})
    if any(row["gap"] for row in rows):
        notes.append(f'"vs the best" is in {score.unit}, paired by deal, with its 95% interval.')
    for method in methods:
        rivals = [other for other in methods if _comparable(other.results[0], method.results[0])]
        leader = max(rivals, key=lambda other: other.mean)
        gap = _method_gap(method, leader) if method is not leader else None
        rows.append(_method_as_result(method, comparison.labels) | {"gap": gap})
    if methods:
        notes.append(f"{_SEEDS_NOTE} It is set against the best mean by Welch's test.")
    quoted_rows = table.rows[len(results) :]
    columns = dict(table.only(*short_columns(results)).columns)
    columns["vs the best"] = Column(partial(_gap_text, score), "gap")
    table = Table(table.title, [*rows, *quoted_rows], columns, [*notes, *table.notes])
    return table.with_shared_in_title("rules", "view", "stock", "games")


def _gap_text(score: Score, gap: Difference) -> str:
    """Format a difference as `-9.3 ± 1.0`, with the longer side of its interval."""
    if gap.low is None or gap.high is None:
        return score.format_gap(gap.mean)
    margin = score.format_gap(max(gap.mean - gap.low, gap.high - gap.mean)).removeprefix("+")
    return f"{score.format_gap(gap.mean)} ± {margin}"


def _method_as_result(method: Method, labels: Sequence[str]) -> dict[str, Any]:
    """Return a method's mean under the keys of a result's row."""
    row, first = _seed_row(method, labels), method.results[0]
    return row | {
        "label": method.name,
        "view": first.view,
        "stock": first.stock,
        "win_rate": row["mean_win_rate"],
        "win_rate_low": row["mean_low"],
        "win_rate_high": row["mean_high"],
    }
