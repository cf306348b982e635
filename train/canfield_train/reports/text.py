"""Tables for the terminal, and in Markdown."""

import re
from collections.abc import Sequence

from canfield_train.benchmark.result import Result
from canfield_train.reports.tables import Table, distinct_labels, win_rates

_WORD_COLUMNS = {"agent", "against", "runs", "rules", "view", "stock"}
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]")


def results_table(results: Sequence[Result]) -> str:
    """Results side by side, with the quoted human figures."""
    return as_text(win_rates(results, distinct_labels(results)))


def as_text(table: Table) -> str:
    rows = [{name: name for name in table.columns}, *table.rows]
    columns = []
    for name in table.columns:
        cells = [row.get(name, "") for row in rows]
        pad = str.ljust if name in _WORD_COLUMNS else str.rjust
        columns.append([pad(cell, max(map(len, cells))) for cell in cells])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([table.title, "", *lines, "", *table.notes]).rstrip()


def as_markdown(table: Table) -> str:
    names = table.columns
    rows = [
        map(_escaped, names),
        ["---" if name in _WORD_COLUMNS else "---:" for name in names],
        *([_escaped(row.get(name, "")) for name in names] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    notes = "\n".join(f"- {_escaped(note)}" for note in table.notes)
    return f"## {_escaped(table.title)}\n\n{grid}\n\n{notes}".rstrip()


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
