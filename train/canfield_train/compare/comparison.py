"""Results set against each other: paired by deal, pooled over seeds, and method against method.

A terminal gets a short table. A report is a folder of Markdown, CSV, JSON and plots. Its
`comparison.json` is also its manifest: it holds the SHA-256 of each other file. A new report
replaces only the files that still match, so it never destroys a user's work.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from itertools import combinations
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from string import digits
from typing import Any, NamedTuple

import msgspec
import numpy as np

from canfield_agents.runs import History
from canfield_env.errors import CanfieldError
from canfield_env.io import drafting, is_file, write_atomically
from canfield_env.jit.structs import Array
from canfield_env.rules import CASINO_PAYOUT_PER_CARD
from canfield_train import tables
from canfield_train.benchmark import stats
from canfield_train.benchmark.result import (
    COLUMNS,
    RESULT_FORMAT,
    RULES_COLUMN,
    Result,
    distinct_labels,
    dollars_cell,
    result_tables,
    short_columns,
    with_baselines,
)
from canfield_train.benchmark.stats import Difference
from canfield_train.migrations import files_of_old_report
from canfield_train.tables import Column, Columns, Format, Row, Table, p_text, percent, thousands

_MANIFEST, _PAGE = "comparison.json", "comparison.md"
# Each CSV file, and the key of its rows in the JSON.
_SHEETS = {
    "comparison.csv": "results",
    "pairs.csv": "pairs",
    "seeds.csv": "across_seeds",
    "methods.csv": "method_pairs",
    "learning-curves.csv": "learning_curves",
}
_FILES = (_PAGE, _MANIFEST, *_SHEETS, "win-rates.png", "learning-curves.png", "budget.png")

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


class Method(NamedTuple):
    """Two or more finished runs of one experiment, each with its own seed."""

    name: str
    runs: list[int]  # indices into the comparison's results
    labels: list[str]
    results: list[Result]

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
        experiments: dict[Any, dict[str, int]] = defaultdict(dict)
        for index, history in self.histories.items():
            result = self.results[index]
            if history.finished:
                # A copy of a run, or a repeat with the same seeds, is no new evidence.
                seeds = history.config.get("seed"), history.config.get("env_seed")
                run = repr(history.curve if seeds == (None, None) else seeds)
                played = result.rules, result.view, result.stock, result.budget, result.track
                experiments[history.experiment, played].setdefault(run, index)
        return [self._method(list(runs.values())) for runs in experiments.values() if len(runs) > 1]

    def _method(self, runs: list[int]) -> Method:
        own = [self.labels[run] for run in runs]
        return Method(_method_name(own, self.labels), runs, own, [self.results[i] for i in runs])


def _method_name(own: list[str], labels: list[str]) -> str:
    """Name a method by a pattern of its runs' labels, if one fits them and no other label."""
    start = os.path.commonprefix(own).rstrip(digits)  # noqa: RUF071 (run-1 and run-2 share run-)
    reversed_ends = [label[len(start) :][::-1] for label in own]
    end = os.path.commonprefix(reversed_ends).rstrip(digits)[::-1]  # noqa: RUF071
    fitting = [label for label in labels if label.startswith(start) and label.endswith(end)]
    name = f"{start}*{end}" if (start or end) and fitting == own else f"{own[0]} and others"
    return f"{name} ({len(own)} seeds)"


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
    low, high = _seeds_interval(rates, 0.0, 1.0)
    row = {
        "runs": method.labels,
        "mean_win_rate": fmean(rates),
        "mean_low": low,
        "mean_high": high,
        "method": method.name,
        "rules": method.first.rules.to_json(),
    }
    if method.first.track.for_money:
        low, high = _seeds_interval(method.scores, -np.inf, np.inf)
        row |= {"mean_dollars": method.mean, "dollars_low": low, "dollars_high": high}
    return row


def _seeds_interval(scores: list[float], lowest: float, highest: float) -> tuple[Any, Any]:
    if len(set(scores)) == 1:
        return None, None  # an interval of no width would claim certainty
    low, high = stats.mean_interval(scores)
    return max(low, lowest), min(high, highest)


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
        rows += table.rows[len(results) :]  # the quoted figures
        columns = {heading: table.columns[heading] for heading in short_columns(results)}
        columns["vs the best"] = Column(partial(_gap_text, score), "gap")
        table = replace(table, rows=rows, columns=columns, notes=[*notes, *table.notes])
        yield table.with_shared_in_title("rules", "view", "stock", "games")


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


def _full_tables(comparison: Comparison, rows: Mapping[str, Sequence[Row]]) -> Iterator[Table]:
    columns: dict[str, Format | Column]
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
    yield Table("Across seeds", rows["across_seeds"], columns, [_SEEDS_NOTE])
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


# The report's files


def write_report(comparison: Comparison, plots: Mapping[str, bytes], folder: Path) -> list[str]:
    """Replace the report in a claimed `folder`, and return the files' names.

    Every draft is written before an old file is removed, so a full disk leaves the old report
    whole. The manifest is renamed first, so even after a kill it matches every file that is there.
    """
    files = _report_files(comparison, plots)
    old_files = replaceable_files(folder) - {_MANIFEST}
    with ExitStack() as drafts:  # which renames them in reverse order
        for name, content in files.items():
            write_atomically(drafts.enter_context(drafting(folder / name)), content)
        for name in old_files:
            (folder / name).unlink()
    return list(files)


def _report_files(comparison: Comparison, plots: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return each file's content by its name, with the manifest last."""
    entries = zip(comparison.labels, comparison.entries, strict=False)  # without the baselines
    rows: dict[str, list[Row]] = {
        "results": [{"label": label} | result.to_json() for label, result in entries],
        "pairs": list(pair_rows(comparison)),
        "across_seeds": [seed_row(method) for method in comparison.methods],
        "method_pairs": method_rows(comparison),
        "learning_curves": curve_rows(comparison),
    }
    sections = [tables.as_markdown(table) for table in _full_tables(comparison, rows) if table.rows]
    sections += [f"![{Path(name).stem}]({name})" for name in plots]
    files = {_PAGE: ("\n\n".join(sections) + "\n").encode()}
    files |= {name: tables.as_csv(rows[key]).encode() for name, key in _SHEETS.items() if rows[key]}
    files |= plots
    data = {
        "format": RESULT_FORMAT,
        **rows,
        "quoted": [figure._asdict() for figure in stats.QUOTED],
        "files": {name: sha256(content).hexdigest() for name, content in files.items()},
    }
    return files | {_MANIFEST: json.dumps(data, indent=2).encode() + b"\n"}


def replaceable_files(folder: Path) -> set[str]:
    """Name the files of the report in `folder`. Raise if a user's file has one of their names."""
    ours = _listed_in_manifest(folder)
    for name in _FILES:
        if os.path.lexists(folder / name) and name not in ours:
            raise CanfieldError(
                f"{folder / name} was not written by this command, and would be replaced: "
                "move it, or choose another folder"
            )
    return ours


def _listed_in_manifest(folder: Path) -> set[str]:
    """Name the manifest and the files that match it, or nothing if there is no manifest."""
    present = {name for name in _FILES if is_file(folder / name)}
    try:
        data = json.loads((folder / _MANIFEST).read_bytes()) if _MANIFEST in present else {}
        if not data.keys() >= {"format", "results", "pairs", "across_seeds"}:
            return set()
        if "files" not in data:
            page = (folder / _PAGE).read_text("utf-8") if _PAGE in present else ""
            return {_MANIFEST} | files_of_old_report(data, page) & present
        digests = {name: sha256((folder / name).read_bytes()).hexdigest() for name in present}
        return {_MANIFEST} | {name for name in present if data["files"].get(name) == digests[name]}
    except (ValueError, AttributeError, RecursionError):  # a user's file of that name
        return set()
