"""Where deals come from: the train, validation and test splits, and a user's lists and files."""

import csv
import hashlib
import os
import re
import tempfile
import unicodedata
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from canfield_env.cards import deal_text, parse_deal
from canfield_env.engine.pack import CARDS, shuffle
from canfield_env.errors import CanfieldError, one_of, prefix_errors, unknown_name, whole_number
from canfield_env.game.records import read_entries, to_record
from canfield_env.io import FilePath, error_at, is_file, read_lines
from canfield_env.jit.structs import Array

MAX_DEALS = 10_000_000
SPLITS = ("train", "validation", "test")
SUITE_VERSION = 1
SUITE_SIZE = 20_000
SUITE_NAME = f"test deals (suite v{SUITE_VERSION})"


@dataclass(frozen=True)
class Deals:
    """A named list of deals as text. Each is made or read when it is needed, to save memory."""

    name: str
    count: int
    deal_at: Callable[[int], str]
    """The deal at an index of this list."""
    number_at: Callable[[int], int] = int
    """From an index of this list to the deal's index in the split or file that it came from."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        return map(self.deal_at, range(self.count))

    def only(self, places: Sequence[int] | Array) -> "Deals":
        return Deals(
            self.name,
            len(places),
            lambda index: self.deal_at(int(places[index])),
            lambda index: self.number_at(int(places[index])),
        )


DealsLike = Deals | FilePath | Iterable[str]
_Deal = tuple[int, ...]
_Line = tuple[int, str]


def load_deals(source: FilePath, count: int | None = None) -> list[str]:
    """Deals as text, to use as a pool or to evaluate on.

    Args:
        source: The split `train`, `validation` or `test`, or else the path of a deals file.
        count: How many of the first to take. The default is 20,000 of a split, and all of a file.
    """
    if source in SPLITS:
        return list(split_deals(str(source), SUITE_SIZE if count is None else count))
    if not isinstance(source, str | os.PathLike):
        raise CanfieldError(f"expected a split's name or a deals file, not {source!r:.40}")
    if isinstance(source, str) and source.isalpha() and not is_file(source):
        raise unknown_name("split or file", source, SPLITS)
    deals = choose_deals(source)
    if count is not None and whole_number("count", count, 1) > len(deals):
        raise CanfieldError(f"{source} holds only {len(deals):,} of the {count:,} deals asked for")
    return list(islice(deals, count))


def split_deals(split: str, games: int = SUITE_SIZE) -> Deals:
    """The first deals of a split. Tune on `validation`, and never train or tune on `test`."""
    count = whole_number("games", games, 1, MAX_DEALS)
    name = f"{one_of('split', split, SPLITS)} deals"
    if split == "test":
        name = SUITE_NAME if count <= SUITE_SIZE else f"{name} (suite v{SUITE_VERSION} and beyond)"
    return Deals(name, count, partial(stream_deal, stream_key(split)))


def choose_deals(
    deals: DealsLike | None = None, games: int | None = None, split: str | None = None
) -> Deals:
    """The deals of a file or a list, or else the first `games` of a split.

    The default is the benchmark's 20,000 test deals. A file or a list is checked in full here,
    before any game is played.
    """
    if deals is None:
        return split_deals(
            "test" if split is None else split, SUITE_SIZE if games is None else games
        )
    if games is not None or split is not None:
        raise CanfieldError("give either deals, or a split and a number of games, not both")
    if isinstance(deals, Deals):
        return deals
    if isinstance(deals, str | os.PathLike):
        return _spooled(f"deals of {deals}", _read_deals(deals), f"{deals} holds no deal")
    if not isinstance(deals, Iterable):
        raise CanfieldError(f"deals must be a file or a list of deals, not {deals!r:.40}")
    return _spooled("given deals", _parsed(deals), "the list of deals is empty")


def suite_index(deal: str) -> int | None:
    """A deal's index among the 20,000 test deals, or None. Give it as `deal_text` writes it."""
    return _suite_indexes().get(deal)


@cache
def _suite_indexes() -> dict[str, int]:
    return {deal: index for index, deal in enumerate(split_deals("test"))}


@cache
def splits_by_deal() -> dict[bytes, str]:
    """Map the first 20,000 deals of each split, as 52 bytes of card numbers, to its name."""
    cards, found = np.zeros(CARDS, np.int8), {}
    for split in SPLITS:
        key = stream_key(split)
        for index in range(SUITE_SIZE):
            shuffle(cards, key, index)
            found[cards.tobytes()] = split
    return found


def _parsed(deals: Iterable[str]) -> Iterator[_Deal]:
    for number, deal in enumerate(deals, 1):
        with prefix_errors(f"deal {number}"):
            yield parse_deal(deal)


def _spooled(name: str, deals: Iterable[_Deal], if_empty: str) -> Deals:
    """Copy the deals to a temporary file, as their source may be a pipe, or may change."""
    store = tempfile.TemporaryFile()  # noqa: SIM115

    def deal_at(index: int) -> str:
        store.seek(index * CARDS)
        return deal_text(store.read(CARDS))

    weakref.finalize(deal_at, store.close)
    store.writelines(map(bytes, islice(deals, MAX_DEALS + 1)))
    count = store.tell() // CARDS
    if count == 0:
        raise CanfieldError(if_empty)
    if count > MAX_DEALS:
        raise CanfieldError(f"the {name} are over the limit of {MAX_DEALS:,}")
    return Deals(name, count, deal_at)


def stream_key(name: str, seed: int = 0) -> int:
    """The shuffle key of a named stream of deals. It is hashed, so nearby seeds share no deals."""
    digest = hashlib.sha256(f"{name}:{seed:x}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def stream_deal(key: int, index: int) -> str:
    cards = np.zeros(CARDS, np.int8)
    shuffle(cards, key, index)
    return deal_text(cards.tolist())


# Deals files: one deal a line, a table with a `deal` column, or game records

_MAX_TITLE_LINES = 20
_MAX_TITLE_TERMS = 39
_DELIMITERS = "\t;,|"
_BETWEEN_CARDS = re.compile(r"""[\s,;|"'\[\]]+""")
# A card with its rank and suit either way round, or else a word.
_TERM = re.compile(r"((?:10|[A2-9TJQK])[CDHS♣♦♥♠♧♢♡♤]|[CDHS♣♦♥♠♧♢♡♤](?:10|[A2-9TJQK]))|\w+", re.I)
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# Emoji selectors, zero-width spaces and direction marks come along with pasted text.
_INVISIBLE = dict.fromkeys(map(ord, "\ufe0e\ufe0f\ufeff\u200b\u200e\u200f"))


class _Header(NamedTuple):
    delimiter: str
    names: list[str]


def _read_deals(path: FilePath) -> Iterator[_Deal]:
    """Skip the titles, and read the rest as a table if there is a header, or else as a list."""
    lines = read_lines(path)
    titles: list[_Line] = []
    for number, line in lines:
        is_json = line.lstrip(" \t[").startswith("{") or line.strip() == "["
        if not is_json and (header := _header(path, number, line)):
            return _csv_deals(path, lines, header)
        if not is_json and (_is_comment(line) or _is_blank(line)):
            continue
        if is_json or not _is_title(line) or len(titles) == _MAX_TITLE_LINES:
            lines = chain([(number, line)], lines)
            break
        titles.append((number, line))
    # With no header below them, only the first of these lines can be a title.
    return _listed_deals(path, chain(titles[1:], lines), titles[0] if titles else None)


def _listed_deals(path: FilePath, lines: Iterable[_Line], title: _Line | None) -> Iterator[_Deal]:
    """Read records, or one deal a line. `title` is the line that was skipped above them."""
    for number, entry in read_entries(path, lines):
        if isinstance(entry, dict):
            yield to_record(entry, path, number).deal
        elif not (_is_comment(entry) or _is_blank(entry)):
            try:
                yield _parse(path, number, entry.partition("#")[0])
            except CanfieldError as error:
                hint = title and f". If line {title[0]} is a header, it has no column named deal"
                raise CanfieldError(f"{error}{hint or ''}") from None
            title = None


def _csv_deals(path: FilePath, lines: Iterator[_Line], header: _Header) -> Iterator[_Deal]:
    """Read the `deal` column of the rows below a header."""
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
        if _column_names(cells) == header.names:  # files that were joined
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
    column = header.names.index("deal")
    try:
        cell = _first_row([line], header.delimiter, strict=False)[column].strip()
    except (csv.Error, IndexError):
        return False
    # In the first column, the # is part of the cell, which is then a deal that was commented out.
    return bool(_ERROR_CELL.fullmatch(cell)) or (column > 0 and not _is_title(cell))


def _header(path: FilePath, number: int, line: str) -> _Header | None:
    """Parse a line as a table's header. Return None unless one of its cells is `deal`."""
    for delimiter in _DELIMITERS:
        try:
            names = _column_names(_first_row([line], delimiter))
        except csv.Error:
            continue
        if "deal" in names and (names[0] == "#" or not _is_comment(line)):
            if names.count("deal") > 1:
                raise error_at(path, number, "more than one column is named deal")
            return _Header(delimiter, names)
    return None


def _first_row(lines: Iterable[str], delimiter: str, strict: bool = True) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict))


def _column_names(cells: list[str]) -> list[str]:
    """The cells in lower case, without quotes, and without the empty ones at the end."""
    names = [_normalized(cell).strip().strip("'").lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _parse(path: FilePath, number: int, text: str) -> _Deal:
    with prefix_errors(f"{path}, line {number}"):
        return parse_deal(_BETWEEN_CARDS.sub(" ", _normalized(text)))


def _normalized(text: str) -> str:
    """Turn wide letters and special spaces into ASCII, and drop invisible marks."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_INVISIBLE)


def _is_comment(line: str) -> bool:
    return _normalized(line).lstrip(' \t"').startswith("#")


def _is_blank(line: str) -> bool:
    """Whether a line holds only separators, as a spreadsheet's empty row does."""
    return bool(_BETWEEN_CARDS.fullmatch(_normalized(line) + " "))


def _is_title(line: str) -> bool:
    """Whether a line is too short to be a deal in any notation, and is mostly not cards."""
    cards = [term[1] for term in islice(_TERM.finditer(_normalized(line)), _MAX_TITLE_TERMS + 1)]
    return len(cards) <= _MAX_TITLE_TERMS and 2 * sum(map(bool, cards)) <= len(cards)
