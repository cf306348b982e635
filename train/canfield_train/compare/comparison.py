"""Results set against each other: paired by deal, pooled over seeds, and method against method."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from operator import attrgetter
from statistics import fmean
from string import digits
from typing import Any, NamedTuple

import numpy as np

from canfield_agents.runs import History
from canfield_env.jit.structs import Array
from canfield_env.rules import CASINO_PAYOUT_PER_CARD
from canfield_train.benchmark import stats
from canfield_train.benchmark.result import (
    COLUMNS,
    RULES_COLUMN,
    Result,
    distinct_labels,
    dollars_cell,
    marks_of,
    result_tables,
    rules_name,
    short_columns,
    with_baselines,
)
from canfield_train.benchmark.stats import Difference
from canfield_train.tables import Column, Columns, Format, Row, Table, p_text, percent, thousands

_MOST_KEYS_IN_A_NAME = 3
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


def score_of(result: Result) -> Score:
    return DOLLARS if result.track.for_money else WINS


def mean_score(result: Result) -> float:
    return float(getattr(result, score_of(result).name))


def score_interval(result: Result) -> stats.Interval | None:
    return result.dollars_interval if result.track.for_money else result.interval


class Method(NamedTuple):
    """Two or more finished runs of one experiment, each with its own seed."""

    name: str
    runs: list[int]  # indices into the comparison's results
    labels: list[str]
    results: list[Result]
    experiment: str

    @property
    def first(self) -> Result:
        """One run's result, for the rules, the view and the track that all share."""
        return self.results[0]

    @property
    def scores(self) -> list[float]:
        return [mean_score(result) for result in self.results]

    @property
    def mean(self) -> float:
        return fmean(self.scores)

    @property
    def interval(self) -> stats.Interval | None:
        """Student's interval of the mean score."""
        return _seeds_interval(self.scores, is_share=not self.first.track.for_money)


@dataclass(frozen=True)
class Comparison:
    """A command's entries in order, and by index the histories of those that were trained."""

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
        """Each method, once for each game that it played."""
        methods = []
        for runs in self._seeds:
            own, results = [self.labels[run] for run in runs], [self.results[run] for run in runs]
            experiment = self.histories[runs[0]].experiment
            name = self._keys_as_name(runs[0]) or _pattern_of(own, self.labels)
            details = ", ".join([f"{len(runs)} seeds", *marks_of(results[0])])
            methods.append(Method(f"{name} ({details})", runs, own, results, experiment))
        return methods

    @cached_property
    def pooled(self) -> set[int]:
        """The indices of the results that belong to a method."""
        return {run for runs in self._seeds for run in runs}

    @property
    def naming_notes(self) -> list[str]:
        others = [key for key in self._differing_keys if key not in self._naming_keys]
        return [f"The methods also differ in {', '.join(others)}."] if others else []

    @cached_property
    def _seeds(self) -> list[list[int]]:
        """The indices of each method's runs."""
        experiments: dict[Any, dict[str, int]] = defaultdict(dict)
        for index, history in self.histories.items():
            result = self.results[index]
            if history.finished:
                # A copy of a run, or a repeat with the same seeds, is no new evidence.
                seeds = history.config.get("seed"), history.config.get("env_seed")
                run = repr(history.curve if seeds == (None, None) else seeds)
                played = result.rules, result.view, result.stock, result.budget, result.track
                experiments[history.experiment, played].setdefault(run, index)
        return [list(runs.values()) for runs in experiments.values() if len(runs) > 1]

    @cached_property
    def _keys(self) -> dict[str, dict[str, str]]:
        """Each method's hyperparameters as text, by its experiment."""
        histories = [self.histories[runs[0]] for runs in self._seeds]
        return {history.experiment: _as_words(history) for history in histories}

    @cached_property
    def _differing_keys(self) -> list[str]:
        keys = dict.fromkeys(key for each in self._keys.values() for key in each)
        return [key for key in keys if self._told_apart([key]) > 1]

    @cached_property
    def _naming_keys(self) -> list[str]:
        """The keys in which the methods differ. Of many, only those needed to tell them apart."""
        if len(self._differing_keys) <= _MOST_KEYS_IN_A_NAME:
            return self._differing_keys
        needed: list[str] = []
        for key in self._differing_keys:
            if self._told_apart([*needed, key]) > self._told_apart(needed):
                needed.append(key)
        return needed

    def _told_apart(self, keys: list[str]) -> int:
        return len({tuple(map(each.get, keys)) for each in self._keys.values()})

    def _keys_as_name(self, run: int) -> str:
        if self._told_apart(self._naming_keys) < len(self._keys):
            return ""  # some differ only in their source
        own = self._keys[self.histories[run].experiment]
        return ", ".join(f"{key}={own.get(key, 'default'):.60}" for key in self._naming_keys)


def _as_words(history: History) -> dict[str, str]:
    """Write a run's hyperparameters as `--set` would take them, in the recipe's order."""
    keys = history.hyperparameters
    keys |= {key: history.config.get(key) or "none" for key in ("start_from", "deals")}
    if isinstance(own := keys.pop("policy_kwargs"), dict):
        keys |= {f"policy_kwargs.{key}": value for key, value in own.items()}
    in_order = dict.fromkeys(key for key in (*history.config, *keys) if key in keys)
    return {key: _as_word(keys[key]) for key in in_order}


def _as_word(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:  # a constant schedule
        return _as_word(value[0])
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _pattern_of(own: list[str], labels: list[str]) -> str:
    """Return a pattern of some runs' labels, if one fits them and no other label."""
    start = os.path.commonprefix(own).rstrip(digits)  # noqa: RUF071 (run-1 and run-2 share run-)
    reversed_ends = [label[len(start) :][::-1] for label in own]
    end = os.path.commonprefix(reversed_ends).rstrip(digits)[::-1]  # noqa: RUF071
    fitting = {label for label in labels if label.startswith(start) and label.endswith(end)}
    return f"{start}*{end}" if (start or end) and fitting == set(own) else f"{own[0]} and others"


def _comparable(first: Result, second: Result) -> bool:
    terms = attrgetter("rules", "late_starts", "seen_in_training", "track.for_money")
    return bool(terms(first) == terms(second))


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
        return stats.paired_scores(payout * own["cards_home"], payout * other["cards_home"])
    return stats.paired_wins(own["won"], other["won"])


def _method_gap(method: Method, other: Method) -> Difference:
    gap = stats.welch(method.scores, other.scores)
    if method.first.track.for_money or gap.low is None or gap.high is None:
        return gap
    return gap._replace(low=max(gap.low, -1.0), high=min(gap.high, 1.0))  # of two shares


# Rows, which go to JSON and CSV as they are


def pair_rows(comparison: Comparison) -> Iterator[Row]:
    """Pair each two comparable results that share deals, with the one that is ahead first."""
    for pair in combinations(zip(comparison.labels, comparison.results, strict=True), 2):
        for (label, result), (other_label, other) in (pair, pair[::-1]):
            gap = _paired_gap(result, other)
            if gap is None or gap.mean < 0:
                continue
            won, other_won = (games["won"] for games in _shared_games(result, other))
            yield {
                "agent": label,
                "against": other_label,
                "rules": result.rules.to_json(),
                "deals": len(won),
                "it_alone_won": int((won & ~other_won).sum()),
                "it_alone_lost": int((other_won & ~won).sum()),
                **_gap_fields(score_of(result), gap),
            }
            break


def seed_row(method: Method) -> dict[str, Any]:
    """Average a method over its seeds, with Student's interval."""
    rates = [result.win_rate for result in method.results]
    low, high = _seeds_interval(rates, is_share=True) or (None, None)
    row = {
        "runs": method.labels,
        "mean_win_rate": fmean(rates),
        "mean_low": low,
        "mean_high": high,
        "method": method.name,
        "rules": method.first.rules.to_json(),
    }
    if method.first.track.for_money:
        low, high = method.interval or (None, None)
        row |= {"mean_dollars": method.mean, "dollars_low": low, "dollars_high": high}
    return row


def _seeds_interval(scores: list[float], is_share: bool) -> stats.Interval | None:
    if len(set(scores)) == 1:
        return None  # an interval of no width would claim certainty
    low, high = stats.mean_interval(scores)
    return (max(low, 0.0), min(high, 1.0)) if is_share else (low, high)


def method_rows(comparison: Comparison) -> list[Row]:
    """Test each two comparable methods over their seeds, with the one that is ahead first."""
    ranked = sorted(comparison.methods, key=lambda method: -method.mean)
    return [
        {
            "runs": method.labels,
            "against": other.labels,
            **_gap_fields(score_of(method.first), _method_gap(method, other)),
            "method": method.name,
            "against_method": other.name,
            "rules": method.first.rules.to_json(),
        }
        for method, other in combinations(ranked, 2)
        if _comparable(method.first, other.first)
    ]


def _gap_fields(score: Score, gap: Difference) -> dict[str, Any]:
    names = "difference", "difference_low", "difference_high", "p"
    return dict(zip(names, gap, strict=True)) | {"score": score.name}


def by_rules_rows(comparison: Comparison) -> list[Row]:
    """Give each method, and each entry that is in none, its score under each set of rules.

    There are no rows unless one of them played several sets.
    """
    cells: dict[tuple[str, int, str], dict[str, Any]] = defaultdict(dict)

    def add(name: str, seeds: int, result: Result, *figures: float | None) -> None:
        rules = rules_name(result.rules)
        keys = rules, f"{rules} low", f"{rules} high"
        track = result.track._replace(for_money=False)._asdict()
        marks = ", ".join(mark.replace("_", " ") for mark in track if track[mark])
        cells[marks, seeds, name] |= dict(zip(keys, figures, strict=True))

    for method in comparison.methods:
        interval = method.interval or (None, None)
        add(method.name, len(method.runs), method.first, method.mean, *interval)
    for index, result in enumerate(comparison.results):
        if index not in comparison.pooled:
            own = score_interval(result) or (None, None)
            add(comparison.labels[index], 1, result, mean_score(result), *own)
    if all(len(row) == len(("score", "low", "high")) for row in cells.values()):
        return []
    return [
        {"method": name, "seeds": seeds, "marks": marks, **row}
        for (marks, seeds, name), row in cells.items()
    ]


def trained_runs(comparison: Comparison) -> dict[int, History]:
    """Return each run's history by the index of its first result, as it may have several."""
    firsts: dict[Any, int] = {}
    for index, history in comparison.histories.items():
        firsts.setdefault((comparison.labels[index], repr(history.curve)), index)
    return {index: comparison.histories[index] for index in firsts.values()}


def curve_rows(comparison: Comparison) -> list[Row]:
    """List every validation of every run. The runs of one experiment share its number.

    A run on a list of rules also has a row for each set, which `rules` names.
    """
    runs = trained_runs(comparison)
    keys = {index: history.experiment for index, history in runs.items()}
    experiments = list(dict.fromkeys(keys.values()))
    return [
        {
            "run": comparison.labels[index],
            "experiment": experiments.index(keys[index]),
            "seed": history.config.get("seed"),
            "steps": point.steps,
            "seconds": point.seconds,
            "win_rate": score.win_rate,
            "cards_home": score.cards_home,
            "rules": rules,
        }
        for index, history in runs.items()
        for point in history.curve
        for rules, score in point.scores().items()
    ]


# Tables


def short_tables(comparison: Comparison) -> Iterator[Table]:
    """Make the terminal's table for each track. It sets each row against the best row only."""
    for results, table in result_tables(comparison.results):
        methods = [each for each in comparison.methods if each.first.track == results[0].track]
        score, rows, notes = score_of(results[0]), list[Row](), []
        for result, row in zip(results, table.rows, strict=False):
            best = max((other for other in results if other.rules == result.rules), key=mean_score)
            rows.append({**row, "gap": _paired_gap(result, best) if result is not best else None})
        if any(row["gap"] for row in rows):
            notes += [f'"vs the best" is in {score.unit}, paired by deal, with its 95% interval.']
        if methods:
            rows += [_method_as_result(method, methods) for method in methods]
            notes += [f"{_SEEDS_NOTE} It is set against the best mean by Welch's test."]
            notes += comparison.naming_notes
        rows += table.rows[len(results) :]  # the quoted figures
        columns = {heading: table.columns[heading] for heading in short_columns(results)}
        columns["vs the best"] = Column(partial(_gap_text, score), "gap")
        table = replace(table, rows=rows, columns=columns, notes=[*notes, *table.notes])
        yield table.with_shared_in_title("rules", "view", "stock", "games")
    yield from by_rules_tables(comparison, by_rules_rows(comparison))


def by_rules_tables(comparison: Comparison, rows: Sequence[Row]) -> Iterator[Table]:
    """Make the table of methods by rules. Marked results get a table of their own."""
    columns = dict[str, Format | Column](method=str)
    for result in comparison.results:
        rules, scale = rules_name(result.rules), 1 if result.track.for_money else 100
        heading = rules + " ($)" * result.track.for_money
        columns[heading] = MeanAndMargin(scale, rules, f"{rules} low", f"{rules} high")
    note = (
        "Each cell is the percentage of games won, and the longer side of its 95% interval. That "
        "is Student's over the seeds for a method, and is over the deals for any other row."
    )
    for marks in sorted({row["marks"] for row in rows}):
        own = [row for row in rows if row["marks"] == marks]
        yield Table("Methods by rules" + f" ({marks})" * bool(marks), own, columns, [note])


class MeanAndMargin(Column):
    """Shows a score and its interval as `71.8 ± 1.1`."""

    def __init__(self, scale: int, *keys: str) -> None:
        super().__init__(lambda value: f"{scale * value:z.1f}", *keys)

    def cell(self, row: Row) -> str:
        mean, *bounds = self.values(row) or [None]
        margins = [max(abs(bound - mean) for bound in bounds)] if bounds else []
        return "" if mean is None else " ± ".join(map(self.format_value, [mean, *margins]))


def _method_as_result(method: Method, methods: Sequence[Method]) -> Row:
    """Return a method's mean under the keys of a result's row, set against the best method."""
    row = seed_row(method)
    rivals = [other for other in methods if _comparable(other.first, method.first)]
    best = max(rivals, key=lambda other: other.mean)
    return row | {
        "label": method.name,
        "view": method.first.view,
        "stock": method.first.stock,
        "win_rate": row["mean_win_rate"],
        "win_rate_low": row["mean_low"],
        "win_rate_high": row["mean_high"],
        "gap": _method_gap(method, best) if method is not best else None,
    }


def _gap_text(score: Score, gap: Difference) -> str:
    """Format a difference as `-9.3 ± 1.0`, with the longer side of its interval."""
    if gap.low is None or gap.high is None:
        return score.format_gap(gap.mean)
    margin = score.format_gap(max(gap.mean - gap.low, gap.high - gap.mean)).removeprefix("+")
    return f"{score.format_gap(gap.mean)} ± {margin}"


def full_tables(comparison: Comparison, rows: Mapping[str, Sequence[Row]]) -> Iterator[Table]:
    columns: dict[str, Format | Column]
    yield from by_rules_tables(comparison, rows["by_rules"])
    yield from (table for _, table in result_tables(comparison.results))
    for score in (WINS, DOLLARS):
        columns = {"agent": str, "against": str, "rules": RULES_COLUMN, "deals": thousands}
        if score is WINS:
            columns["it alone won"] = Column(thousands, "it_alone_won")
            columns["it alone lost"] = Column(thousands, "it_alone_lost")
        yield _gaps_table("Paired by deal", rows["pairs"], columns, score, score.paired_test)
    columns = {
        "method": str,
        "rules": RULES_COLUMN,
        "mean win rate": Column(percent, "mean_win_rate"),
        "95% interval": Column(percent, "mean_low", "mean_high"),
        "dollars a game": COLUMNS["dollars a game"],
        "runs": ", ".join,
    }
    yield Table(
        "Across seeds", rows["across_seeds"], columns, [_SEEDS_NOTE, *comparison.naming_notes]
    )
    columns = {"method": str, "against": Column(str, "against_method"), "rules": RULES_COLUMN}
    for score in (WINS, DOLLARS):
        test = "Welch's test over the seeds"
        yield _gaps_table("Method against method", rows["method_pairs"], columns, score, test)


def _gaps_table(title: str, rows: Sequence[Row], names: Columns, score: Score, test: str) -> Table:
    """Make a table of those `rows` whose difference is of this `score`."""
    columns: Columns = {
        **names,
        f"{score.unit} ahead": Column(score.format_gap, "difference"),
        "95% interval": Column(score.format_gap, "difference_low", "difference_high"),
        "p": p_text,
    }
    own = [row for row in rows if row["score"] == score.name]
    return Table(title, own, columns, [f"p is from {test}, two-sided."])
