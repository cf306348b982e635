"""Tables for the terminal, Markdown, LaTeX and CSV, and the formats of their cells.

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

WIDTH = 80

_LEAST_ROOM_FOR_NAMES = 24
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]|^[-+#](?=[ #])")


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

    def side(self, rows: Sequence[Row]) -> str:
        values = (value for row in rows for value in self.values(row))
        return "right" if any(isinstance(each, int | float | tuple) for each in values) else "left"


Columns = Mapping[str, Format | Column]


@dataclass(frozen=True)
class Table:
    """Rows of plain values, and how to show them.

    A column may be just a format, if its heading is also the rows' key. A key that is missing or
    None gives a blank cell, and a column that is blank throughout is left out.
    """

    title: str
    rows: Sequence[Row]
    columns: Columns
    notes: Sequence[str] = ()
    subtitle: str = ""

    def only(self, *headings: str) -> Self:
        return replace(self, columns={heading: self.columns[heading] for heading in headings})

    def with_shared_in_title(self, *headings: str) -> Self:
        """Move to the subtitle each of these columns whose filled cells are all the same."""
        kept, shared = self.filled_columns(), []
        for heading in headings:
            cells = {kept[heading].cell(row) for row in self.rows if heading in kept} - {""}
            if len(cells) == 1:
                shared.append(f"{heading} {cells.pop()}")
                del kept[heading]
        return replace(self, columns=kept, subtitle=f"with {', '.join(shared)}" if shared else "")

    def filled_columns(self) -> dict[str, Column]:
        columns = {
            heading: column if isinstance(column, Column) else Column(column, heading)
            for heading, column in self.columns.items()
        }
        return {name: each for name, each in columns.items() if any(map(each.values, self.rows))}


def as_cells(table: Table) -> list[list[str]]:
    """Format a table's cells, row by row, with the headings first."""
    columns = table.filled_columns()
    cells = [[column.cell(row) for column in columns.values()] for row in table.rows]
    return [list(map(printable, columns)), *cells]


def as_text(table: Table) -> str:
    """Lay out a table for a terminal. A name too long for `WIDTH` goes on a line above its row."""
    grid = as_cells(table)
    widths = [max(map(len, column)) + 2 for column in zip(*grid, strict=True)]
    room = max(WIDTH - sum(widths[1:]), _LEAST_ROOM_FOR_NAMES)
    long_names = {index: row[0] for index, row in enumerate(grid) if row and len(row[0]) > room}
    for index in long_names:
        grid[index][0] = ""
    # The headings go in as a row, since tabulate would widen each by two spaces.
    lines = _tabulate(table, grid, tablefmt="plain").split("\n")
    for index, name in long_names.items():
        lines[index] = f"{name}\n{lines[index]}"
    above = [wrapped(printable(line)) for line in (table.title, table.subtitle) if line]
    below = [wrapped(printable(note)) for note in table.notes if note]
    return "\n".join([*above, "", *lines, "", *below]).strip("\n")


def as_markdown(table: Table) -> str:
    """Lay out a table as a section of a Markdown page."""
    headings, *cells = ([_escape_markdown(cell) for cell in row] for row in as_cells(table))
    rows = _tabulate(table, cells, headers=headings, tablefmt="pipe")
    notes = "\n".join(f"- {_escape_markdown(printable(note))}" for note in table.notes)
    return f"## {_escape_markdown(printable(table.title))}\n\n{rows}\n\n{notes}".rstrip()


def as_latex(table: Table) -> str:
    """Lay out a table for a paper. It needs the package booktabs."""
    headings, *cells = as_cells(table)
    rows = _tabulate(table, cells, headers=headings, tablefmt="latex_booktabs")
    rows = re.sub(r"(?m)^ +(?=[*\[])", " {}", rows)  # or it would be an option of the line break
    comments = (f"% {printable(line)}\n" for line in (table.title, *table.notes))
    return "".join(comments) + rows


def as_csv(rows: Sequence[Row]) -> str:
    """Write every key of the rows, with its numbers in full."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _tabulate(table: Table, cells: list[list[str]], **options: Any) -> str:
    sides = [column.side(table.rows) for column in table.filled_columns().values()]
    return tabulate(
        cells, colalign=sides, disable_numparse=True, preserve_whitespace=True, **options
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
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def thousands(number: float) -> str:
    return f"{number:,.0f}"


def percent(share: float) -> str:
    """Format a share of 1, with a second decimal where one would read as 0% or 100%."""
    return f"{share:.2%}" if 0 < min(share, 1 - share) < 0.001 else f"{share:.1%}"


def percent_range(interval: tuple[float, float]) -> str:
    """Format two shares as `1.0% to 2.0%`, or as one if they read the same."""
    return " to ".join(dict.fromkeys(map(percent, interval)))


def p_text(p: float) -> str:
    return "< 1e-06" if p < 1e-6 else f"{p:.2g}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun: `1 game`, `2,000 games`."""
    return f"{count:,} {noun}" + "s" * (count != 1)


def printable(text: str) -> str:
    """Escape control characters, which could steer a terminal or break a row."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrapped(text: str) -> str:
    """Wrap prose at spaces only, so that names and paths stay whole."""
    return textwrap.fill(text, WIDTH, break_on_hyphens=False, break_long_words=False)


def shell_quote(word: object) -> str:
    """Quote a word, such as a path, for this platform's shell."""
    if sys.platform == "win32":
        return subprocess.list2cmdline([str(word)])
    return shlex.quote(str(word))
