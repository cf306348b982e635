import csv
import io
import sys

import pytest

from canfield_train.tables import (
    Column,
    Table,
    as_csv,
    as_markdown,
    as_text,
    percent,
    shell_quote,
    thousands,
)

COLUMNS = {
    "agent": str,
    "rules": str,
    "games": thousands,
    "95% interval": Column(percent, "low", "high"),
    "unused": str,
}
ROWS = [
    {"agent": "tips", "rules": "strict", "games": 2000, "low": 0.33, "high": 0.375},
    {"agent": "007", "rules": "strict", "games": "failed", "low": None},
]


def test_one_map_formats_the_terminal_and_markdown_and_csv_keeps_the_values():
    table = Table("Wins", ROWS, COLUMNS, ["A note."])
    assert as_text(table.with_shared_in_title("agent", "rules")).splitlines() == [
        "Wins",
        "with rules strict",
        "",
        "agent   games    95% interval",
        "tips    2,000  33.0% to 37.5%",
        "007    failed",
        "",
        "A note.",
    ]
    cells = as_markdown(table.only("agent", "95% interval")).splitlines()[4].split("|")
    assert [cell.strip() for cell in cells] == ["", "tips", "33.0% to 37.5%", ""]
    assert as_csv(ROWS).splitlines() == [
        "agent,rules,games,low,high",
        "tips,strict,2000,0.33,0.375",
        "007,strict,failed,,",
    ]


@pytest.mark.parametrize(("length", "lines"), [(49, 1), (50, 2), (130, 2)])
def test_a_name_that_would_make_a_table_too_wide_goes_whole_above_its_row(length, lines):
    name = ("runs/a-long-name" * 10)[:length]
    text = as_text(Table("Wins", [ROWS[0] | {"agent": name}, ROWS[0]], COLUMNS, [f"{name} won."]))
    heading, *row, other = text.split("\n\n")[1].splitlines()
    assert " ".join(row).split() == [name, "strict", "2,000", "33.0%", "to", "37.5%"]
    assert len(row) == lines and len(heading) == len(row[-1]) == len(other) <= 80
    assert text.count(name) == 2


def test_a_users_text_stays_text_in_cells_titles_and_notes():
    name = "=SUM(1)|<b>\n\x1b[31m"
    table = Table(name, [{"agent": name}], {"agent": str}, [name, "# big"])
    assert as_text(table).count(r"=SUM(1)|<b>\n\x1b[31m") == 3
    assert as_markdown(table).count(r"=SUM(1)\|\<b\>\\n\\x1b\[31m") == 3
    assert as_markdown(table).endswith(r"- \# big")
    (row,) = csv.DictReader(io.StringIO(as_csv([{"agent": name, "gain": -1.5}])))
    assert row == {"agent": r"'=SUM(1)|<b>\n\x1b[31m", "gain": "-1.5"}


def test_a_share_near_none_or_all_does_not_read_as_such():
    assert [*map(percent, (0, 0.0002, 0.9998, 1))] == ["0.0%", "0.02%", "99.98%", "100.0%"]


@pytest.mark.parametrize(("platform", "quoted"), [("linux", "'my runs'"), ("win32", '"my runs"')])
def test_a_path_is_quoted_for_the_platforms_shell(monkeypatch, platform, quoted):
    monkeypatch.setattr(sys, "platform", platform)
    assert shell_quote("my runs") == quoted
