"""Results as rows of text, for the terminal and for Markdown alike."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from math import isclose
from typing import NamedTuple

from canfield_env.rules import Rules
from canfield_train.benchmark.comparison import Comparison
from canfield_train.benchmark.references import QUOTED, Quoted
from canfield_train.benchmark.result import Entry, Result
from canfield_train.benchmark.statistics import Interval

_SMALLEST_P = 1e-6
_LONGEST_NAME = 200


class Table(NamedTuple):
    """Rows by column name. A cell that a row lacks is blank."""

    title: str
    rows: list[dict[str, str]]
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        """The first row's columns, but for those that are blank throughout."""
        return [name for name in self.rows[0] if any(row.get(name) for row in self.rows)]


def win_rates(results: Sequence[Result], names: Sequence[str]) -> Table:
    """One row a result, then the quoted figures that belong beside them."""
    quoted = quoted_beside(results)
    rows = [_row(result, name) for result, name in zip(results, names, strict=True)]
    rows += [
        {"agent": f"{figure.who} (quoted)", "rules": "standard", "win rate": percent(figure.rate)}
        for figure in quoted
    ]
    notes = list(chain.from_iterable(map(_notes, results, names)))
    if any(row.get("of winnable") for row in rows):
        notes.append('"of winnable" is the share of winnable deals won; undecided ones count in.')
    if quoted:
        sources = " and ".join(figure.source for figure in quoted)
        notes.append(f"Quoted, with no sample size, from {sources}.")
    deals = "; ".join(dict.fromkeys(printable(result.deals) for result in results))
    return Table(f"Win rates on {deals}", rows, list(dict.fromkeys(notes)))


def comparison_tables(comparison: Comparison) -> list[Table]:
    results = comparison.results
    names = distinct_labels(results)
    pairs = [
        {
            "agent": names[pair.first],
            "against": names[pair.second],
            "rules": rules_name(results[pair.first].rules),
            "deals": f"{pair.deals:,}",
            "it alone won": f"{pair.only_first:,}",
            "it alone lost": f"{pair.only_second:,}",
            "points ahead": _points(pair.difference),
            "95% interval": " to ".join(map(_points, pair.interval)),
            "p": p_text(pair.p_value),
        }
        for pair in comparison.pairs
    ]
    groups = [
        {
            "runs": ", ".join(names[run] for run in group.runs),
            "seeds": str(len(group.runs)),
            "mean win rate": percent(group.mean),
            "95% interval": span(group.interval),
        }
        for group in comparison.seed_groups
    ]
    tables = [
        win_rates(results, names),
        Table("Paired by deal", pairs, ["p is from McNemar's exact test, two-sided."]),
        Table("Across seeds", groups, ["Student's interval over runs that differ only in seed."]),
    ]
    return [table for table in tables if table.rows]


def quoted_beside(results: Sequence[Result]) -> list[Quoted]:
    views = {result.view for result in results if not result.winnable_only}
    return [figure for figure in QUOTED if views & set(figure.views)]


def distinct_labels(results: Sequence[Result]) -> list[str]:
    """Names that tell apart the results under the same rules."""
    names = [_label(result) for result in results]
    tracks = [f"{result.view}, {result.stock}" for result in results]
    numbers = [f"#{place + 1}" for place in range(len(results))]
    for details in (tracks, numbers):
        namesakes = defaultdict(list)
        for place, result in enumerate(results):
            namesakes[names[place], result.rules].append(place)
        for places in namesakes.values():
            if len({details[place] for place in places}) > 1:
                for place in places:
                    names[place] += f" ({details[place]})"
    return names


def _label(entry: Entry) -> str:
    """An entry's name, with what must always be said beside it."""
    marks = {
        f"budget {entry.budget or 0:,}": entry.budget is not None,
        "unfair": entry.view == "oracle",
        "repeats masked": entry.view == "table" and entry.repeats == "mask",
        "winnable only": entry.winnable_only,
    }
    said = ", ".join(mark for mark, applies in marks.items() if applies)
    return printable(entry.agent)[:_LONGEST_NAME] + (f" ({said})" if said else "")


def printable(text: str) -> str:
    """Names come from files too, and must not steer a terminal or break a row."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def rules_name(rules: Rules) -> str:
    return rules.name or "house"


def percent(share: float | None) -> str:
    """With a digit more where a share would pass for none or all."""
    if share is None:
        return ""
    return f"{share:.2%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"


def span(interval: Interval) -> str:
    return " to ".join(dict.fromkeys(map(percent, interval)))


def p_text(p: float | None) -> str:
    if p is None:
        return ""
    return f"< {_SMALLEST_P:.0e}" if p < _SMALLEST_P else f"{p:.2g}"


def _row(result: Result, name: str) -> dict[str, str]:
    return {
        "agent": name,
        "rules": rules_name(result.rules),
        "view": result.view or "?",
        "stock": result.stock or "?",
        "games": f"{result.games:,}",
        "win rate": percent(result.win_rate),
        "95% interval": span(result.interval),
        "p > 1/14": p_text(result.p_value),
        "of winnable": percent(result.share_of_winnable),
        "cards home": f"{result.mean_cards_home:.1f}",
        "time a game": _time_a_game(result),
    }


def _notes(result: Result, name: str) -> list[str]:
    notes = []
    if result.rules.name is None:
        notes.append(f"{name} played {result.rules}.")
    if result.winnable_only:
        notes.append("Winnable only: not comparable with any win rate on random deals.")
    elif result.ceiling:
        notes.append(
            f"Ceiling: {span(result.ceiling)} of these {result.games:,} deals can be won under "
            f"{result.rules} with all cards known."
        )
    if result.view == "oracle":
        notes.append("Unfair: the oracle view sees every card, so its reference is the solver.")
    if result.illegal_moves:
        notes.append(f"{name}: {_games(result.illegal_moves)} lost to an illegal move.")
    if result.errors:
        first = f" The first: {printable(result.first_error)}" if result.first_error else ""
        notes.append(f"{name}: {_games(result.errors)} lost to an error.{first}")
    return notes


def _points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def _games(count: int) -> str:
    return f"{count:,} game" + "s" * (count != 1)


def _time_a_game(result: Result) -> str:
    """By the clock, and on the processor too where that is far from it, as on a busy machine."""
    seconds, cpu_seconds = result.seconds_a_game, result.cpu_seconds_a_game
    if seconds is None or cpu_seconds is None:
        return ""
    close = isclose(seconds, cpu_seconds, rel_tol=0.2)
    return _duration(seconds) + ("" if close else f" (CPU {_duration(cpu_seconds)})")


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.2f} ms"
