"""Tables for the terminal, Markdown and CSV, and the formats of their cells.

A table is rows of plain values, which `json.dumps` takes as they are, and one map from each
column's heading to its format:

    rows = [{"agent": "tips", "games": 2000, "low": 0.33, "high": 0.37}]
    columns = {"agent": str, "games": thousands, "95% interval": Column(percent, "low", "high")}
    print(as_text(Table("Win rates", rows, columns)))

Names come from users and their files, so each output escapes what it would otherwise obey.
"""

import csv
import io
import json
import re
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tabulate import tabulate

Row = Mapping[str, Any]
Format = Callable[[Any], str]

PROSE_WIDTH = 80

_SMALLEST_P = 1e-6
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]|^[-+#](?=[ #])")
_FORMULA_STARTS = ("=", "+", "-", "@")


class Column:
    """A format, with the keys of a row that it shows.

    Two keys make a range, `1% to 3%`, and three a value with its range, `2% (1% to 3%)`.
    """

    def __init__(self, format_value: Format, *keys: str) -> None:
        self.format_value, self.keys = format_value, keys

    def values(self, row: Row) -> list[Any]:
        return [row[key] for key in self.keys if row.get(key) is not None]

    def cell(self, row: Row) -> str:
        """Return a row's cell. Text, such as `failed` among numbers, is shown as it is."""
        values = self.values(row)
        texts = [value if isinstance(value, str) else self.format_value(value) for value in values]
        pattern = ("", "{}", "{} to {}", "{} ({} to {})")[len(texts)]
        return printable(pattern.format(*texts))


@dataclass(frozen=True)
class Table:
    """Rows of plain values, and how to show them.

    Attributes:
        title: Goes above the table.
        rows: A key that is missing or None gives a blank cell.
        columns: Maps each heading to a `Column`, or to just a format if the heading is also the
            row's key. A column that is blank throughout is left out.
        notes: Sentences that go below the table.
        subtitle: Goes below the title, in a terminal.
    """

    title: str
    rows: Sequence[Row]
    columns: Mapping[str, Format | Column]
    notes: Sequence[str] = ()
    subtitle: str = ""

    def only(self, *headings: str) -> Self:
        """Return the table with only these columns, to keep it short in a terminal."""
        return replace(self, columns={heading: self.columns[heading] for heading in headings})

    def with_shared_in_title(self, *headings: str) -> Self:
        """Move to the subtitle each of these columns whose filled cells are all the same."""
        shared = {}
        for heading in filter(self.columns.__contains__, headings):
            cells = {self.column(heading).cell(row) for row in self.rows} - {""}
            if len(cells) == 1:
                shared[heading] = cells.pop()
        terms = ", ".join(f"{heading} {cell}" for heading, cell in shared.items())
        table = self.only(*(heading for heading in self.columns if heading not in shared))
        return replace(table, subtitle=f"with {terms}" if terms else "")

    def column(self, heading: str) -> Column:
        column = self.columns[heading]
        return column if isinstance(column, Column) else Column(column, heading)


def as_cells(table: Table) -> list[list[str]]:
    """Format a table's cells, row by row, with the headings first."""
    return _grid(table)[0]


def as_text(table: Table) -> str:
    """Lay out a table for a terminal. The title and notes are wrapped, but never a row."""
    grid, sides = _grid(table)
    # The headings go in as a row, since tabulate would widen each by two spaces.
    rows = _tabulate(grid, sides, tablefmt="plain")
    above, below = (
        "\n".join(wrapped(printable(line)) for line in lines if line)
        for lines in ((table.title, table.subtitle), table.notes)
    )
    return f"{above}\n\n{rows}\n\n{below}".strip("\n")


def as_markdown(table: Table) -> str:
    """Lay out a table as a section of a Markdown page."""
    grid, sides = _grid(table)
    headings, *cells = ([_escape_markdown(cell) for cell in row] for row in grid)
    rows = _tabulate(cells, sides, headers=headings, tablefmt="pipe")
    notes = "\n".join(f"- {_escape_markdown(printable(note))}" for note in table.notes)
    return f"## {_escape_markdown(printable(table.title))}\n\n{rows}\n\n{notes}".rstrip()


def as_csv(rows: Sequence[Row]) -> str:
    """Write every key of the rows, with its numbers in full."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _grid(table: Table) -> tuple[list[list[str]], list[str]]:
    """Return the rows of cells, headings first, and each column's side: numbers go right."""
    columns, sides = [], []
    for heading in table.columns:
        column = table.column(heading)
        if values := [value for row in table.rows for value in column.values(row)]:
            columns.append([printable(heading), *map(column.cell, table.rows)])
            has_numbers = any(isinstance(value, int | float | tuple) for value in values)
            sides.append("right" if has_numbers else "left")
    return [list(row) for row in zip(*columns, strict=True)], sides


def _tabulate(rows: list[list[str]], sides: list[str], **options: Any) -> str:
    return tabulate(
        rows, colalign=sides, disable_numparse=True, preserve_whitespace=True, **options
    )


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run such a name as a formula.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def thousands(number: float) -> str:
    """Format a count: `20,000`."""
    return f"{number:,.0f}"


def percent(share: float) -> str:
    """Format a share of 1, with a second decimal where one would read as 0% or 100%."""
    return f"{share:.2%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"


def percent_range(interval: tuple[float, float]) -> str:
    """Format two shares as `1.0% to 2.0%`, or as one if they read the same."""
    return " to ".join(dict.fromkeys(map(percent, interval)))


def p_text(p: float) -> str:
    """Format a p-value to two figures."""
    return f"< {_SMALLEST_P:.0e}" if p < _SMALLEST_P else f"{p:.2g}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun: `1 game`, `2,000 games`."""
    return f"{count:,} {noun}" + "s" * (count != 1)


def printable(text: str) -> str:
    """Escape control characters, which could steer a terminal or break a row."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrapped(text: str) -> str:
    """Wrap prose at spaces only, so that names and paths stay whole."""
    return textwrap.fill(text, PROSE_WIDTH, break_on_hyphens=False, break_long_words=False)


def shell_quote(word: object) -> str:
    """Quote a word, such as a path, for this platform's shell."""
    if sys.platform == "win32":
        return subprocess.list2cmdline([str(word)])
    return shlex.quote(str(word))
