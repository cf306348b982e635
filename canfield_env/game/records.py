"""Files of game records. They are written one JSON object a line, and read in any layout."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from canfield_env.cards import parse_deal
from canfield_env.errors import CanfieldError, prefix_errors
from canfield_env.game.notation import canonical_move
from canfield_env.io import (
    MAX_CHARACTERS,
    FileKind,
    FilePath,
    check_format,
    join_lines,
    json_error,
    parse_json,
    read_lines,
)
from canfield_env.rules import Rules, rules_from_json

RECORD_FORMAT = 1

Entry = dict[str, Any] | str
"""What a file of records or deals holds: a JSON object, or a line of other text."""

_LINE_START = b'{"format": 1, "rules": '
_DECODER = json.JSONDecoder()
_TOKEN = re.compile(r"[\[\]{]|[^\s,].*")
_REQUIRED: dict[str, tuple[type | tuple[type, ...], str]] = {
    "rules": ((str, dict), "a preset's name or an object of rule fields"),
    "deal": (str, "52 cards in one string"),
    "moves": (list, "a list of moves"),
    "won": (bool, "true or false"),
}


@dataclass(frozen=True)
class Record:
    """A well-formed record. Its moves have not been replayed."""

    rules: Rules
    deal: tuple[int, ...]
    moves: list[str]
    """In the usual spelling, such as `draw` and `7H-home`, however the file has them."""
    won: bool
    fields: dict[str, Any]
    """The whole object, with the keys that only some writers add."""
    line: int


def read_records(path: FilePath) -> Iterator[Record]:
    """Stream a file's records, skipping blank lines and comments. Raise if it holds none."""
    found = False
    for number, entry in read_entries(path, read_lines(path)):
        if isinstance(entry, dict) or not entry.startswith("#"):
            found = True
            yield to_record(entry, path, number)
    if not found:
        raise CanfieldError(f"{path} holds no game record")


def parse_record(line: bytes, path: FilePath, number: int) -> Record:
    """The record on line `number` of a file that has one record a line."""
    return to_record(parse_json(line.decode(errors="replace"), path, number), path, number)


def to_record(entry: Entry, path: FilePath, line: int) -> Record:
    """Check that an entry is a well-formed record. An error names the file and the line."""
    with prefix_errors(f"{path}, line {line}"):
        if isinstance(entry, str):
            raise CanfieldError(f"expected a game record (a JSON object), not {entry!r:.40}")
        fields = _tidied(entry, depth=2)
        _check_fields(fields)
        rules, deal = rules_from_json(fields["rules"]), parse_deal(fields["deal"])
    moves = list(map(_tidied_move, fields["moves"]))
    return Record(rules, deal, moves, fields["won"], fields, line)


def _tidied(fields: dict[str, Any], depth: int) -> dict[str, Any]:
    """Undo what a data frame does to a record: null or NaN for a missing key, and 13.0 for 13."""
    tidy = {}
    for key, value in fields.items():
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        elif isinstance(value, dict) and depth > 1:
            value = _tidied(value, depth - 1)
        tidy[key] = value
    return tidy


@lru_cache(maxsize=1024)
def _tidied_move(move: str) -> str:
    """Spell a move as we write it. Text that is no move is left for the replay to report."""
    try:
        return canonical_move(move)
    except CanfieldError:
        return move


def _check_fields(fields: dict[str, Any]) -> None:
    if not fields.keys() & {"format", "deal"}:
        raise CanfieldError(
            f'this JSON is no game record, which has a "deal" of 52 cards in one string; its keys '
            f"are {list(fields)!r:.120}"
        )
    check_format(fields.get("format"), RECORD_FORMAT, "the record")
    for key, (kind, wanted) in _REQUIRED.items():
        if key not in fields:
            raise CanfieldError(f'the record has no "{key}"')
        if not isinstance(fields[key], kind):
            raise CanfieldError(f'"{key}" must be {wanted}, not {fields[key]!r:.40}')
    if not set(map(type, fields["moves"])) <= {str}:
        raise CanfieldError('"moves" must hold text only, such as "draw" or "7H-8S"')


def read_entries(path: FilePath, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Entry]]:
    """Yield (line number, entry) for each JSON object, and each other line that is not blank.

    Objects may be in a list. They are streamed for as long as each is on one line. From the first
    that is indented over several lines, the rest of the file is read as one text.
    """
    lines, open_lists, last = iter(lines), 0, None
    for first, line in lines:
        try:
            tokens: Iterable[tuple[int, Entry]] = list(_tokens(path, first, line))
        except CanfieldError:
            tokens = _tokens(path, first, join_lines(path, chain([(first, line)], lines)))
        for number, token in tokens:
            if token in ("[", "]"):
                open_lists += 1 if token == "[" else -1
            else:
                last = token
                yield number, token
    if open_lists > 0 and isinstance(last, dict):
        raise CanfieldError(f"{path}: not valid JSON: its list of records is cut short")


def _tokens(path: FilePath, line: int, text: str) -> Iterator[tuple[int, Entry]]:
    """Split `text`, which starts on `line`, into brackets, JSON objects and lines of other text."""
    start = end = 0
    while match := _TOKEN.search(text, end):
        line += text.count("\n", start, match.start())
        token, (start, end) = match[0], match.span()
        if token == "{":
            try:
                token, end = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                raise json_error(error, path, line, start) from None
        yield line, token


def record_line(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def player_kind(fields: Mapping[str, Any]) -> Literal["person", "solver", "agent", "other"]:
    """Who played a record's game.

    "other" is a record that none of our commands wrote as it stands: one from `Game.record`, or
    a person's game under another name.
    """
    if fields.get("agent") == "person":
        return "person"
    if "verdict" in fields:
        return "solver"
    return "agent" if "agent" in fields and "assisted" not in fields else "other"


def _holds_only(kind: str, path: Path) -> bool:
    """Whether each line is a record of this kind of player. A kill may have cut the last short."""
    found = False
    with path.open("rb") as file:
        for line in iter(partial(file.readline, MAX_CHARACTERS), b""):
            if line.isspace():
                continue
            try:
                fields = json.loads(line)
            except (ValueError, RecursionError):
                return _is_cut_short(line) and not file.peek()
            if not (isinstance(fields, dict) and "deal" in fields and player_kind(fields) == kind):
                return False
            found = True
    return found


def _is_cut_short(line: bytes) -> bool:
    """Whether a line is the start of one record, and no more."""
    is_start = _LINE_START.startswith(line[: len(_LINE_START)])
    return is_start and not line.endswith(b"\n") and b'"format"' not in line[len(_LINE_START) :]


AGENT_RECORDS = FileKind("a file of agents' records alone", partial(_holds_only, "agent"))
SOLVER_RECORDS = FileKind("a file of the solver's results alone", partial(_holds_only, "solver"))
