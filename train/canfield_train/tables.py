"""Tables for the terminal, and in Markdown."""

import os
import re
import shlex
import subprocess
import sys
import textwrap
from typing import Any, NamedTuple

from tabulate import tabulate

from canfield_train.benchmark.statistics import Interval

WIDTH = 80

_SMALLEST_P = 1e-6
_NAMES_WIDTH = 56
_NAME_COLUMNS = ("agent", "against", "runs")
_TERMS = ("rules", "view", "stock")
_WORD_COLUMNS = _NAME_COLUMNS + _TERMS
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
    """It fits `WIDTH`: terms that all rows share go above, and columns that do not fit go below."""
    table = _with_folder_in_title(table)
    values = {name: {row[name] for row in table.rows if name in row} for name in table.columns}
    shared = [name for name in _TERMS if len(values.get(name, ())) == 1]
    terms = ", ".join(f"{name} {values[name].pop()}" for name in shared)
    keys = [name for name in table.columns if name in _NAME_COLUMNS]
    blocks = [keys]
    for name in (name for name in table.columns if name not in keys + shared):
        if max(map(len, _grid(table, [*blocks[-1], name], keys).splitlines())) > WIDTH:
            blocks.append(keys)
        blocks[-1] = [*blocks[-1], name]
    parts = [wrapped(table.title + (f", with {terms}" if terms else ""))]
    parts += [_grid(table, block, keys) for block in blocks]
    return "\n\n".join([*parts, "\n".join(map(wrapped, table.notes))]).rstrip()


def _with_folder_in_title(table: TextTable) -> TextTable:
    """Pairs of long paths leave no room for figures, so a folder that all share is said once."""
    keys = [name for name in table.columns if name in _NAME_COLUMNS]
    names = [row[key] for row in table.rows for key in keys if key in row]
    folder = re.sub(r"[^/\\]*$", "", os.path.commonprefix(names))  # noqa: RUF071
    if len(keys) < 2 or not folder or max(map(len, names)) <= _NAMES_WIDTH // 3:
        return table
    rows = [row | {key: row[key][len(folder) :] for key in keys} for row in table.rows]
    return table._replace(title=f"{table.title}, in {folder}", rows=rows)


def _grid(table: TextTable, columns: list[str], keys: list[str]) -> str:
    rows = [row for row in table.rows if any(row.get(name) for name in columns[len(keys) :])]
    width = _NAMES_WIDTH // max(len(keys), 1)
    cells = [[wrapped(row.get(name, ""), width) for name in columns] for row in rows]
    return _laid_out([columns, *cells], columns, tablefmt="plain")


def wrapped(text: str, width: int = WIDTH) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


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


def for_the_shell(word: object) -> str:
    """cmd keeps single quotes."""
    return (
        subprocess.list2cmdline([str(word)]) if sys.platform == "win32" else shlex.quote(str(word))
    )
