"""Tables for the terminal, and in Markdown."""

import re
from typing import Any, NamedTuple

from tabulate import tabulate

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

    @property
    def cells(self) -> list[list[str]]:
        return [[row.get(name, "") for name in self.columns] for row in self.rows]


def as_text(table: TextTable) -> str:
    grid = _laid_out([table.columns, *table.cells], table.columns, tablefmt="plain")
    return "\n".join([table.title, "", grid, "", *table.notes]).rstrip()


def as_markdown(table: TextTable) -> str:
    header, *rows = ([*map(_escaped, row)] for row in (table.columns, *table.cells))
    grid = _laid_out(rows, table.columns, headers=header, tablefmt="pipe")
    notes = "\n".join(f"- {_escaped(note)}" for note in table.notes)
    return f"## {_escaped(table.title)}\n\n{grid}\n\n{notes}".rstrip()


def _laid_out(rows: list[list[str]], columns: list[str], **options: Any) -> str:
    sides = ["left" if name in _WORD_COLUMNS else "right" for name in columns]
    return tabulate(
        rows, colalign=sides, disable_numparse=True, preserve_whitespace=True, **options
    )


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
