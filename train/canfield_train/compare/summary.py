"""Results as rows of text, for the terminal and for Markdown alike."""

import os
from collections.abc import Sequence
from string import digits

from canfield_train.benchmark.results import distinct_labels, rules_name, win_rate_tables
from canfield_train.compare.comparison import Comparison
from canfield_train.tables import TextTable, p_text, percent, span


def comparison_tables(comparison: Comparison) -> list[TextTable]:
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
    methods = [
        {
            "runs": group_name([names[run] for run in pair.first.runs]),
            "against": group_name([names[run] for run in pair.second.runs]),
            "points ahead": _points(pair.difference),
            "95% interval": " to ".join(map(_points, pair.interval or ())),
            "p": p_text(pair.p_value),
        }
        for pair in comparison.method_pairs
    ]
    tables = [
        *win_rate_tables(results),
        TextTable("Paired by deal", pairs, ["p is from McNemar's exact test, two-sided."]),
        TextTable(
            "Across seeds", groups, ["Student's interval over finished runs of one experiment."]
        ),
        TextTable("Method against method", methods, ["Welch's test over the seeds, two-sided."]),
    ]
    return [table for table in tables if table.rows]


def group_name(names: Sequence[str]) -> str:
    """A pattern for one experiment's runs."""
    if len(names) == 1:
        return names[0]
    start = os.path.commonprefix(names)  # noqa: RUF071 (run-1 and run-2 share run-)
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    shared = (
        f"{start.rstrip(digits)}*{end.lstrip(digits)}" if start or end else f"{names[0]} and others"
    )
    return f"{shared} ({len(names)} seeds)"


def _points(difference: float) -> str:
    return f"{100 * difference:+.1f}"
