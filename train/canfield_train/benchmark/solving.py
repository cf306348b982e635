"""The solver's file of records: written as results come, and taken up again after a kill."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from canfield_env.cards import deal_text
from canfield_env.errors import CanfieldError
from canfield_env.files import MAX_LINE_CHARACTERS, error_at, locked
from canfield_env.game.game import Game
from canfield_env.game.records import RECORD_FORMAT, parse_record, record_line
from canfield_env.rules import Rules
from canfield_env.solver.solving import VERDICTS, Solver

_ADVICE = "To resume, repeat the command that wrote the file; otherwise write to another file"

_MOST_DEALS_A_CHUNK = 16
_LEAST_CHUNKS = 256


def chunk_size(deals: int) -> int:
    """A short list may well be of hard deals, so it goes one deal at a time, to every core."""
    return min(max(deals // _LEAST_CHUNKS, 1), _MOST_DEALS_A_CHUNK)


@dataclass(frozen=True)
class SolveChunk:
    """A picklable function from deals to their records."""

    rules: Rules
    max_nodes: int
    memory_mb: int

    @property
    def limits(self) -> dict[str, int]:
        return {"max_nodes": self.max_nodes, "memory_mb": self.memory_mb}

    def __call__(self, deals: list[str]) -> list[dict[str, Any]]:
        solver = Solver(self.max_nodes, self.memory_mb)
        solutions = (solver.solve(Game(deal, self.rules)) for deal in deals)
        return [solution.record() | {"limits": self.limits} for solution in solutions]


class Journal:
    """The verdicts so far, and the file, if any, that holds their records."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self.verdicts: Counter[str] = Counter()
        self._file = file

    def add(self, records: list[dict[str, Any]]) -> None:
        self.verdicts.update(record["verdict"] for record in records)
        if self._file is not None:
            self._file.write(b"".join(map(record_line, records)))
            self._file.flush()


@contextmanager
def open_journal(path: Path | None, job: SolveChunk, deals: Iterator[str]) -> Iterator[Journal]:
    """A journal that goes on from the records in `path`, whose deals it takes from `deals`.

    A file that is anything but the start of this very run is refused, and left as it is.
    """
    if path is None:
        yield Journal()
        return
    try:
        with locked(path), path.open("ab") as file:
            journal = Journal(file)
            if path.is_file():
                file.truncate(_take_up(path, job, deals, journal.verdicts))
            yield journal
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file by itself
            error.filename = str(path)
        raise


def _take_up(path: Path, job: SolveChunk, deals: Iterator[str], verdicts: Counter[str]) -> int:
    """Count the whole records, and return where they end: a kill may have cut the last short."""
    own_start = record_line({"format": RECORD_FORMAT, "rules": job.rules.to_json()})[: -len("}\n")]
    end = 0
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), b""), 1):
            if not line.endswith(b"\n") and _is_cut_short(line, own_start):
                break
            try:
                record = parse_record(line.decode(errors="replace"), path, number)
            except CanfieldError as error:
                raise CanfieldError(f"{error}. {_ADVICE}") from None
            fields, deal = record.fields, next(deals, None)
            limits = fields.get("limits")
            faults = {
                "the solver did not write this record": fields.get("verdict") not in VERDICTS,
                f"the rules are {record.rules}": record.rules != job.rules,
                "the file holds more deals than this run": deal is None,
                "this is another deal than this run's": deal != deal_text(record.deal),
                f"it was solved with {_as_flags(limits)}": limits != job.limits,
            }
            for fault in filter(faults.get, faults):
                raise error_at(path, number, f"{fault}. {_ADVICE}")
            verdicts[fields["verdict"]] += 1
            end += len(line)
            if not line.endswith(b"\n"):
                with path.open("ab") as tail:
                    end += tail.write(b"\n")
                break
    return end


def _as_flags(limits: object) -> str:
    known = limits if isinstance(limits, dict) else {}
    return f"--max-nodes {known.get('max_nodes')!r:.30} --memory {known.get('memory_mb')!r:.30}"


def _is_cut_short(line: bytes, own_start: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        begins_well = line.startswith(own_start) or own_start.startswith(line)
        return begins_well and len(line) < MAX_LINE_CHARACTERS
    return False
