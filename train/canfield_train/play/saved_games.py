"""The file of a person's games."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record, json_or_text, read_records, record_line
from canfield_env.io import Claim, claim_file, is_file, is_stream, read_lines, write_atomically
from canfield_env.rules import Rules

PERSON = "person"
MAX_BYTES = 50_000_000
_WAIT_SECONDS = 5
_ID = re.compile("[0-9a-f]{16}")
_OUR_LINE = re.compile(rb'(\{".*\}|#.*)?')
_TWO_RECORDS = re.compile(rb"\}[ \t,]*\{")
_NEEDED_TO_GO_ON = {"id": str, "deal_name": str, "attempt": int, "help": dict}


def usual_path() -> Path:
    folder = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(folder or Path.home() / ".local" / "share", "canfield-env", "games.jsonl")


def read_games(path: Path) -> list[Record]:
    """The games that a person played. A file of anything but records is an error."""
    if path.is_dir():
        raise CanfieldError(f"{path} is a folder, not a file of game records")
    if not _content(path).strip():
        return []
    return [record for record in read_records(path) if record.fields.get("agent") == PERSON]


def unfinished(games: list[Record], rules: Rules) -> list[Record]:
    """The games that can go on under these rules, the latest first.

    A later try at the same deal ends one, as it may have shown the hidden cards.
    """
    latest_tries = {game.deal: game for game in games}.values()
    can_go_on = (game for game in latest_tries if game.rules == rules and _can_go_on(game))
    return sorted(can_go_on, key=lambda game: -game.line)


def claim(path: Path, game_id: str) -> Claim:
    """Keep other sessions from going on with a game. It raises if one has it already."""
    return claim_file(path if is_stream(path) else path.resolve().with_name(game_id))


def save_game(path: Path, record: Mapping[str, Any]) -> None:
    """Append a record or, if one with its `id` is there, bring that line up to date."""
    with claim_file(path, _WAIT_SECONDS):  # two sessions may share a file
        content = _content(path)
        if content and not content.endswith(b"\n"):
            content += b"\n"
        start = end = len(content)
        if same_id := re.search(rf'"id"\s*:\s*"{record["id"]}"'.encode(), content):
            found = same_id.start()
            start, end = content.rfind(b"\n", 0, found) + 1, content.index(b"\n", found) + 1
        write_atomically(path, content[:start] + record_line(record) + content[end:])


def check_writable(path: Path) -> None:
    """Find out before the game what would otherwise stop it at the first move."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        return
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise CanfieldError(f"cannot write {path}: {folder} is not a folder")
    if not all(os.access(each, os.W_OK) for each in (folder, target) if each.exists()):
        raise CanfieldError(f"cannot write {path}: no permission; choose a file with --records")


def _can_go_on(game: Record) -> bool:
    fields = game.fields
    return (
        fields.get("unfinished") is True
        and not game.won
        and all(type(fields.get(key)) is kind for key, kind in _NEEDED_TO_GO_ON.items())
        and all(type(times) is int for times in fields["help"].values())
        and _ID.fullmatch(fields["id"]) is not None  # it names a lock file
    )


def _content(path: Path) -> bytes:
    if not is_file(path):
        return b""
    if path.stat().st_size > MAX_BYTES:
        raise CanfieldError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a person's games")
    content = path.read_bytes()
    if all(map(_OUR_LINE.fullmatch, content.splitlines())) and not _TWO_RECORDS.search(content):
        return content
    # Another program has saved it, perhaps indented or as UTF-16, and no line could be added.
    entries = (entry for _, entry in json_or_text(path, read_lines(path)))
    return b"".join(
        record_line(entry) if isinstance(entry, dict) else f"{entry}\n".encode()
        for entry in entries
    )
