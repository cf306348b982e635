"""Files of game records: one JSON object a line."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from canfield_env.cards import parse_deal
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.files import FilePath, check_format, error_at, parse_json, read_lines
from canfield_env.rules import PRESETS, Rules, load_rules

RECORD_FORMAT = 1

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
    for number, line in read_lines(path):
        if line.strip() and not line.lstrip().startswith("#"):
            found = True
            yield parse_record(line, path, number)
    if not found:
        raise CanfieldError(f"{path} holds no game record")


def parse_record(text: str, path: FilePath, line: int) -> Record:
    """The record on one line of a file."""
    if not text.lstrip().startswith("{"):
        raise error_at(path, line, f"expected a game record (a JSON object), not {text!r:.40}")
    fields = parse_json(text, path, line)
    try:
        _check_fields(fields)
        rules, deal = _rules_of(json.dumps(fields["rules"])), tuple(parse_deal(fields["deal"]))
    except CanfieldError as error:
        raise error_at(path, line, error) from None
    return Record(rules, deal, fields["moves"], fields["won"], fields, line)


def record_line(record: Mapping[str, Any]) -> bytes:
    """A record as a line of a file."""
    return json.dumps(record).encode() + b"\n"


def _check_fields(fields: dict[str, Any]) -> None:
    check_format(fields.get("format"), RECORD_FORMAT, "the record")
    for key, (kind, wanted) in _REQUIRED.items():
        if key not in fields:
            raise CanfieldError(f'the record has no "{key}"')
        if not isinstance(fields[key], kind):
            raise CanfieldError(f'"{key}" must be {wanted}, not {fields[key]!r:.40}')
    if not set(map(type, fields["moves"])) <= {str}:
        raise CanfieldError('"moves" must hold text only, such as "draw" or "7H-8S"')


@lru_cache(maxsize=128)
def _rules_of(as_json: str) -> Rules:
    rules = json.loads(as_json)
    # `load_rules` would take any other text for a path, and a record must not open files.
    if isinstance(rules, str) and rules not in PRESETS:
        raise unknown_name("preset", rules, PRESETS)
    return load_rules(rules)
