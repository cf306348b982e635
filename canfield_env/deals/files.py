"""Deals files: one deal a line, a CSV file with a `deal` column, or game records."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from canfield_env.cards import parse_deal
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.game.records import checked_record, json_or_text
from canfield_env.io import FilePath, error_at, read_lines

MAX_LINES_ABOVE_HEADER = 20

_Line = tuple[int, str]
_Deal = tuple[int, ...]

_DELIMITERS = "\t;,|"
_BETWEEN_CARDS = re.compile(r"""[\s,;|"'\[\]]+""")
# A card with its rank and suit either way round, or else a word.
_TERM = re.compile(r"((?:10|[A2-9TJQK])[CDHS♣♦♥♠♧♢♡♤]|[CDHS♣♦♥♠♧♢♡♤](?:10|[A2-9TJQK]))|\w+", re.I)
_MOST_TERMS_OF_A_TITLE = 39
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# Emoji selectors, zero-width spaces and direction marks come along with pasted text.
_INVISIBLE = dict.fromkeys(map(ord, "\ufe0e\ufe0f\ufeff\u200b\u200e\u200f"))


class _Header(NamedTuple):
    delimiter: str
    names: list[str]


def read_deals(path: FilePath) -> Iterator[_Deal]:
    """Stream a file's deals. A fault names its line, and a file with no deal is an error."""
    found = False
    for deal in _deals(path):
        found = True
        yield deal
    if not found:
        raise CanfieldError(f"{path} holds no deal")


def _deals(path: FilePath) -> Iterator[_Deal]:
    lines = read_lines(path)
    titles: list[_Line] = []
    for number, line in lines:
        is_json = line.lstrip(" \t[").startswith("{") or line.strip() == "["
        if not is_json and (header := _header(path, number, line)):
            return _csv_deals(path, lines, header)
        if not is_json and (_is_comment(line) or _is_blank(line)):
            continue
        if is_json or not _is_title(line) or len(titles) == MAX_LINES_ABOVE_HEADER:
            lines = chain([(number, line)], lines)
            break
        titles.append((number, line))
    # With no header below them, only the first of these lines can be a title.
    return _listed_deals(path, chain(titles[1:], lines), titles[0] if titles else None)


def _listed_deals(path: FilePath, lines: Iterable[_Line], title: _Line | None) -> Iterator[_Deal]:
    for number, entry in json_or_text(path, lines):
        if isinstance(entry, dict):
            yield checked_record(entry, path, number).deal
        elif not (_is_comment(entry) or _is_blank(entry)):
            try:
                yield _parse(path, number, entry.partition("#")[0])
            except CanfieldError as error:
                hint = title and f". If line {title[0]} is a header, it has no column named deal"
                raise CanfieldError(f"{error}{hint or ''}") from None
            title = None


def _csv_deals(path: FilePath, lines: Iterator[_Line], header: _Header) -> Iterator[_Deal]:
    column, like_comments = header.names.index("deal"), 0
    for number, line in lines:
        if _is_blank(line) or (_is_comment(line) and not _holds_a_deal(line, header)):
            continue
        like_comments += _is_comment(line)
        # A quoted cell may run on over the next lines.
        rest = (more + "\n" for _, more in lines)
        try:
            cells = _first_row(chain([line + "\n"], rest), header.delimiter)
        except csv.Error as error:
            raise error_at(path, number, f"this row's quotes do not pair up ({error})") from None
        if _names(cells) == header.names:  # files that were joined
            continue
        if header.names == ["deal"]:
            cells = [" ".join(cells)]
        if column >= len(cells) or not cells[column].strip():
            raise error_at(path, number, "the row has nothing in its deal column")
        yield _parse(path, number, cells[column])
    if like_comments:
        rows = f"{like_comments:,} row{'s' * (like_comments != 1)}"
        notice = f"{path}: read the deal in {rows} starting with #; to leave a row out, delete it"
        warnings.warn(notice, stacklevel=1)


def _holds_a_deal(line: str, header: _Header) -> bool:
    """Whether a row that starts with # has a deal, or a spreadsheet's error, in its deal column."""
    try:
        cell = _first_row([line], header.delimiter, strict=False)[
            header.names.index("deal")
        ].strip()
    except (csv.Error, IndexError):
        return False
    is_first = header.names[0] == "deal"  # then the # is in that very cell
    return bool(_ERROR_CELL.fullmatch(cell)) or not (is_first or _is_title(cell))


def _header(path: FilePath, number: int, line: str) -> _Header | None:
    """The header that this line is, if one of its cells is `deal`."""
    for delimiter in _DELIMITERS:
        try:
            names = _names(_first_row([line], delimiter))
        except csv.Error:
            continue
        if "deal" in names and (names[0] == "#" or not _is_comment(line)):
            if names.count("deal") > 1:
                raise error_at(path, number, "more than one column is named deal")
            return _Header(delimiter, names)
    return None


def _first_row(lines: Iterable[str], delimiter: str, strict: bool = True) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict))


def _names(cells: list[str]) -> list[str]:
    names = [_plain(cell).strip().strip("'").lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _parse(path: FilePath, number: int, text: str) -> _Deal:
    with blamed_on(f"{path}, line {number}"):
        return parse_deal(_BETWEEN_CARDS.sub(" ", _plain(text)))


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_INVISIBLE)


def _is_comment(line: str) -> bool:
    return _plain(line).lstrip(' \t"').startswith("#")


def _is_blank(line: str) -> bool:
    """Or a spreadsheet's empty row."""
    return bool(_BETWEEN_CARDS.fullmatch(_plain(line) + " "))


def _is_title(line: str) -> bool:
    """It has too few terms to be a deal in any notation, and most of them are not cards."""
    cards = _TERM.findall(_plain(line))
    return len(cards) <= _MOST_TERMS_OF_A_TITLE and 2 * sum(map(bool, cards)) <= len(cards)
