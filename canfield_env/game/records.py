"""Files of game records. They are written one JSON object a line, and read in any layout."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from canfield_env.cards import parse_deal
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.io import (
    MAX_LINE_CHARACTERS,
    FileKind,
    FilePath,
    check_format,
    error_at,
    is_file,
    read_lines,
)
from canfield_env.rules import Rules, stored_rules

RECORD_FORMAT = 1

_LINE_START = b'{"format": 1, "rules": '
_DECODER = json.JSONDecoder()
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_REST_OF_THE_LINE = re.compile(r".*")
_BY_A_PERSON = re.compile(r'"assisted"\s*:')  # a key that only `canfield play` writes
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
    won: bool
    fields: dict[str, Any]
    """The whole object, with the keys that only some writers add."""
    line: int


def read_records(path: FilePath) -> Iterator[Record]:
    """Stream a file's records. Blank lines and comments are skipped; no record is an error."""
    found = False
    for number, entry in json_or_text(path, read_lines(path)):
        if isinstance(entry, dict) or not entry.lstrip().startswith("#"):
            found = True
            yield checked_record(entry, path, number)
    if not found:
        raise CanfieldError(f"{path} holds no game record")


def json_or_text(
    path: FilePath, lines: Iterable[tuple[int, str]]
) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Each JSON object, alone or in a list, and each other line that is not blank, by its line."""
    waiting: list[str] = []
    first = size = retry_at = open_lists = 0
    found: dict[str, Any] | str = ""
    for number, line in chain(lines, [(0, "")]):  # line 0 is the end of the file
        first, size = first if waiting else number, size + len(line) + 1
        waiting.append(line)
        if number and size < retry_at:  # trying at every line would take quadratic time
            continue
        text, at = "\n".join(waiting), 0
        while (start := _BETWEEN_OBJECTS.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            open_lists += text.count("[", at, start) - text.count("]", at, start)
            first, at = first + text.count("\n", at, start), start
            if text[at] != "{":
                found = _REST_OF_THE_LINE.match(text, at)[0]  # type: ignore[index]
                end = at + len(found)
            else:
                may_go_on = bool(number) and len(text) - at <= MAX_LINE_CHARACTERS
                if (decoded := _decoded(text, at, path, first, may_go_on)) is None:
                    break
                found, end = decoded
            yield first, found
            first, at = first + text.count("\n", at, end), end
        else:
            open_lists += text.count("[", at) - text.count("]", at)
            at = len(text)
        waiting, size = [text[at:]] if at < len(text) else [], len(text) - at
        retry_at = 2 * size
    if open_lists > 0 and isinstance(found, dict):
        raise CanfieldError(f"{path}: not valid JSON: its list of records is cut short")


def _decoded(
    text: str, at: int, path: FilePath, line: int, may_go_on: bool
) -> tuple[dict[str, Any], int] | None:
    """The object that starts `at`, and where it ends; or None if more lines may complete it."""
    try:
        return _DECODER.raw_decode(text, at)
    except json.JSONDecodeError as error:
        ends_early = not text[error.pos :].strip()
        if ends_early and may_go_on:
            return None
        if ends_early and len(text) - at > MAX_LINE_CHARACTERS:
            cause = f"it is over the limit of {MAX_LINE_CHARACTERS:,} characters"
        elif ends_early or text.startswith(("\n", "{"), error.pos) or "Unterminated" in error.msg:
            cause = "it is cut short"
        else:
            line, cause = (
                line + text.count("\n", at, error.pos),
                f"{error.msg}, column {error.colno}",
            )
    except (RecursionError, ValueError):
        cause = "too deep, or a number too long"
    raise error_at(path, line, f"not valid JSON: {cause}")


def checked_record(fields: dict[str, Any] | str, path: FilePath, line: int) -> Record:
    """The record that `json_or_text` has found."""
    if isinstance(fields, str):
        raise error_at(path, line, f"expected a game record (a JSON object), not {fields!r:.40}")
    with blamed_on(f"{path}, line {line}"):
        _check_fields(fields)
        rules, deal = stored_rules(fields["rules"]), tuple(parse_deal(fields["deal"]))
    return Record(rules, deal, fields["moves"], fields["won"], fields, line)


def record_line(record: Mapping[str, Any]) -> bytes:
    """A record as a line of a file."""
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
        for line in iter(partial(file.readline, MAX_LINE_CHARACTERS), b""):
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


def refuse_a_persons_games(path: FilePath) -> None:
    """They cannot be played again, so no command replaces a file that holds any."""
    if is_file(path):
        found = False
        with suppress(CanfieldError):  # it is not text
            found = any(_BY_A_PERSON.search(line) for _, line in read_lines(path))
        if found:
            raise CanfieldError(f"{path} holds a person's games; write to another file")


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
