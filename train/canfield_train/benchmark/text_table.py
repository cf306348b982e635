"""Tables for the terminal, and in Markdown."""

import re
from typing import NamedTuple

from canfield_train.benchmark.statistics import Interval

_SMALLEST_P = 1e-6
_WORD_COLUMNS = {"agent", "against", "runs", "rules", "view", "stock"}
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]")


class TextTable(NamedTuple):
    """Rows by column name. A cell that a row lacks is blank."""

    title: str
    rows: list[dict[str, str]]
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        """The first row's columns, but for those that are blank throughout."""
        return [name for name in self.rows[0] if any(row.get(name) for row in self.rows)]


def as_text(table: TextTable) -> str:
    rows = [{name: name for name in table.columns}, *table.rows]
    columns = []
    for name in table.columns:
        cells = [row.get(name, "") for row in rows]
        pad = str.ljust if name in _WORD_COLUMNS else str.rjust
        columns.append([pad(cell, max(map(len, cells))) for cell in cells])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([table.title, "", *lines, "", *table.notes]).rstrip()


def as_markdown(table: TextTable) -> str:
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


def printable(text: str) -> str:
    """Names come from files too, and must not steer a terminal or break a row."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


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
