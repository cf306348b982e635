"""Results as rows of text, for the terminal and for Markdown alike."""

from canfield_train.benchmark.results import distinct_labels, rules_name, win_rates
from canfield_train.benchmark.text_table import TextTable, p_text, percent, span
from canfield_train.compare.comparison import Comparison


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
    tables = [
        win_rates(results, names),
        TextTable("Paired by deal", pairs, ["p is from McNemar's exact test, two-sided."]),
        TextTable(
            "Across seeds", groups, ["Student's interval over runs that differ only in seed."]
        ),
    ]
    return [table for table in tables if table.rows]


def _points(difference: float) -> str:
    return f"{100 * difference:+.1f}"
