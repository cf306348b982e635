"""Deals files: one deal a line, a table with a `deal` column, or game records."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from canfield_env.cards import parse_deal
from canfield_env.errors import CanfieldError
from canfield_env.files import FilePath, error_at, read_lines
from canfield_env.game.records import parse_record

MAX_LINES_ABOVE_HEADER = 20

_Line = tuple[int, str]

_DELIMITERS = "\t;,|"
_BETWEEN_CARDS = re.compile(r"""[\s,;|"'\[\]]+""")
_CARD = re.compile(r"(?:10|[A2-9TJQK])[CDHS♣♦♥♠♧♢♡♤]", re.IGNORECASE)
_WORD = re.compile(r"[\w♣♦♥♠♧♢♡♤]+")
_CARDS_OF_A_MISTYPED_DEAL = 26
# Emoji selectors, zero-width spaces and direction marks come along with pasted text.
_INVISIBLE = dict.fromkeys(map(ord, "\ufe0e\ufe0f\ufeff\u200b\u200e\u200f"))


@dataclass(frozen=True)
class _Header:
    delimiter: str
    names: list[str]


def read_deals(path: FilePath) -> Iterator[tuple[int, ...]]:
    """Stream a file's deals. A fault names its line, and a file with no deal is an error."""
    found = False
    for deal in _deals(path):
        found = True
        yield deal
    if not found:
        raise CanfieldError(f"{path} holds no deal")


def _deals(path: FilePath) -> Iterator[tuple[int, ...]]:
    lines = read_lines(path)
    titles: list[_Line] = []
    body: list[_Line] = []
    for number, line in lines:
        if not _is_record(line) and (header := _header(path, number, line)):
            yield from _table_deals(path, lines, header)
            return
        if _is_skipped(line):
            continue
        if _is_record(line) or not _is_title(line) or len(titles) == MAX_LINES_ABOVE_HEADER:
            body.append((number, line))
            break
        titles.append((number, line))
    # With no header below them, only the first of these lines can be a title.
    for number, line in chain(titles[1:], body, lines):
        if _is_record(line):
            yield parse_record(line, path, number).deal
        elif not _is_skipped(line):
            yield _parse(path, number, line.partition("#")[0])


def _table_deals(
    path: FilePath, lines: Iterator[_Line], header: _Header
) -> Iterator[tuple[int, ...]]:
    column = header.names.index("deal")
    for number, line in lines:
        if _is_skipped(line):
            continue
        # A quoted cell may run on over the next lines.
        rest = (more + "\n" for _, more in lines)
        try:
            cells = _first_row(chain([line + "\n"], rest), header.delimiter)
        except csv.Error as error:
            raise error_at(path, number, f"this row's quotes do not pair up ({error})") from None
        if _names(cells) == header.names:  # tables that were joined
            continue
        if header.names == ["deal"]:
            cells = [" ".join(cells)]
        if column >= len(cells) or not cells[column].strip():
            raise error_at(path, number, "the row has nothing in its deal column")
        yield _parse(path, number, cells[column])


def _header(path: FilePath, number: int, line: str) -> _Header | None:
    """The header that this line is, if one of its cells is `deal`."""
    if "deal" not in line.lower() or not _is_title(line):
        return None
    for delimiter in _DELIMITERS:
        try:
            names = _names(_first_row(iter([line]), delimiter))
        except csv.Error:
            continue
        is_comment = line.lstrip().startswith("#") and names[:1] != ["#"]
        if names.count("deal") > 1 and not is_comment:
            raise error_at(path, number, "more than one column is named deal")
        if "deal" in names and not is_comment:
            return _Header(delimiter, names)
    return None


def _first_row(lines: Iterator[str], delimiter: str) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))


def _names(cells: list[str]) -> list[str]:
    names = [_plain(cell).strip().strip("'").lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _parse(path: FilePath, number: int, text: str) -> tuple[int, ...]:
    try:
        return tuple(parse_deal(_BETWEEN_CARDS.sub(" ", _plain(text))))
    except CanfieldError as error:
        raise error_at(path, number, error) from None


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_INVISIBLE)


def _is_record(line: str) -> bool:
    return line.lstrip().startswith("{")


def _is_skipped(line: str) -> bool:
    """A blank line, a spreadsheet's empty row or a comment."""
    text = _plain(line)
    return text.lstrip(' \t"').startswith("#") or bool(_BETWEEN_CARDS.fullmatch(text + " "))


def _is_title(line: str) -> bool:
    """Most of its words are not cards, nor is it a deal with its cards run together."""
    text = _plain(line)
    words = _WORD.findall(text)
    cards = sum(bool(_CARD.fullmatch(word)) for word in words)
    mostly_other = cards == 0 or cards < len(words) / 2
    return mostly_other and len(_CARD.findall(text)) < _CARDS_OF_A_MISTYPED_DEAL
