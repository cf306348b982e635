"""The file of a person's games: one record a line, each updated in place as its game goes on."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record, player_kind, read_entries, read_records, record_line
from canfield_env.io import (
    MAX_CHARACTERS,
    Claim,
    claim_file,
    is_file,
    is_stream,
    read_lines,
    write_atomically,
)
from canfield_env.rules import Rules

_WAIT_SECONDS = 5
_ID = re.compile("[0-9a-f]{16}")
_PLAIN_LINE = re.compile(rb'(\{"[^\r]*\}|#[^\r]*)?\r?')
_TWO_RECORDS = re.compile(rb"\}[ \t,]*\{")
_NEEDED_TO_GO_ON = {"id": str, "deal_name": str, "attempt": int, "help": dict}


def default_path() -> Path:
    """Where a person's games are kept without `--records`."""
    folder = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(folder or Path.home() / ".local" / "share", "canfield-env", "games.jsonl")


def read_games(path: Path) -> list[Record]:
    """The games that a person played. A file of anything but records is an error."""
    if path.is_dir():
        raise CanfieldError(f"{path} is a folder, not a file of game records")
    if not any(map(bytes.strip, _lines(path))):
        return []
    return [record for record in read_records(path) if player_kind(record.fields) == "person"]


def unfinished(games: list[Record], rules: Rules) -> list[Record]:
    """The games that can go on under these rules, the latest first.

    A later try at the same deal ends one, as it may have shown the hidden cards.
    """
    latest_tries = {game.deal: game for game in games}.values()
    can_go_on = (game for game in latest_tries if game.rules == rules and _can_go_on(game))
    return sorted(can_go_on, key=lambda game: -game.line)


def claim(path: Path, game_id: str) -> Claim:
    """Claim one game, so that no other session goes on with it. Raise if one has it."""
    return claim_file(path if is_stream(path) else path.resolve().with_name(game_id))


def save_game(path: Path, record: Mapping[str, Any]) -> None:
    """Append a record or, if one with its `id` is there, bring that line up to date."""
    with claim_file(path, _WAIT_SECONDS):  # two sessions may share a file
        lines, own_id = [] if is_stream(path) else _lines(path), f'"{record["id"]}"'.encode()
        own = [at for at, line in enumerate(lines) if own_id in line and line.startswith(b"{")]
        # Files that were joined may hold a game twice, and `unfinished` takes the last.
        at = own[-1] if own else len(lines)
        lines[at : at + 1] = [record_line(record)]
        write_atomically(path, b"".join(lines))


def check_writable(path: Path) -> None:
    """Raise now if the file cannot be written, and not only at the first move."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        return
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise CanfieldError(f"cannot write {path}: {folder} is not a folder")
    if not all(os.access(each, os.W_OK) for each in (folder, target) if each.exists()):
        raise CanfieldError(f"cannot write {path}: no permission; choose a file with --records")


def _can_go_on(game: Record) -> bool:
    """Whether a game is unfinished, and its record has all that a session needs."""
    fields = game.fields
    return (
        fields.get("unfinished") is True
        and not game.won
        and all(type(fields.get(key)) is kind for key, kind in _NEEDED_TO_GO_ON.items())
        and all(type(times) is int for times in fields["help"].values())
        and _ID.fullmatch(fields["id"]) is not None  # it names a lock file
    )


def _lines(path: Path) -> list[bytes]:
    """The file as lines of UTF-8 with their endings, and at most one record on each."""
    if not is_file(path):
        return []
    if path.stat().st_size > MAX_CHARACTERS:
        raise CanfieldError(f"{path} is over the limit of {MAX_CHARACTERS:,} bytes for play")
    content = path.read_bytes()
    lines = content.removesuffix(b"\n").split(b"\n") if content else []
    # This runs at every move, so a file as we write it is not parsed.
    if all(map(_PLAIN_LINE.fullmatch, lines)) and not _TWO_RECORDS.search(content):
        return [line + b"\n" for line in lines]
    return [
        record_line(entry) if isinstance(entry, dict) else f"{entry}\n".encode()
        for _, entry in read_entries(path, read_lines(path))
    ]
