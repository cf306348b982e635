"""A file of JSON lines that is written as results come, and taken up again after a kill."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from canfield_env.game.records import record_line
from canfield_env.io import claim_file, naming


class Journal:
    """Read `earlier` lines for as long as they are this run's, `keep` those, and then `add`."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._read_to = self._kept_to = 0
        self._read_last = self._lacks_a_newline = self._is_tidy = False

    def earlier(self, own_start: Mapping[str, Any], limit: int = -1) -> Iterator[bytes]:
        """The lines so far, but for a last one that a kill has cut short.

        Each of this run's lines begins with the fields `own_start`, and is shorter than `limit`.
        """
        if not self._path.is_file():
            return
        start = record_line(own_start)[: -len("}\n")]
        with self._path.open("rb") as file:
            for line in iter(lambda: file.readline(limit), b""):
                begins_well = line.startswith(start) or start.startswith(line)
                is_last = not line.endswith(b"\n") and len(line) != limit
                if is_last and begins_well and not _is_json(line):
                    return
                self._read_to, self._read_last = file.tell(), is_last
                yield line

    def keep(self) -> None:
        """Keep the lines read so far. The first `add` drops all after them."""
        self._kept_to, self._lacks_a_newline = self._read_to, self._read_last

    def add(self, lines: Iterable[Mapping[str, Any]]) -> None:
        with naming(self._path):
            if not self._is_tidy and self._path.is_file():
                self._file.truncate(self._kept_to)
                self._file.write(b"\n" * self._lacks_a_newline)
            self._is_tidy = True
            self._file.write(b"".join(map(record_line, lines)))
            self._file.flush()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    with claim_file(path), naming(path), path.open("ab") as file:
        yield Journal(path, file)


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
