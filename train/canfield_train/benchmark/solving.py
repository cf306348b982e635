"""Solving a list of deals: the unit of work, and going on from the records of an earlier run."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from canfield_env.cards import deal_text
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game
from canfield_env.game.records import RECORD_FORMAT, checked_record, json_or_text
from canfield_env.io import MAX_LINE_CHARACTERS, error_at
from canfield_env.jit.threads import available_cpus
from canfield_env.rules import Rules
from canfield_env.solver.solving import VERDICTS, Solver
from canfield_env.solver.workspace import workspace_bytes
from canfield_train.benchmark.journal import Journal
from canfield_train.parallel.processes import available_memory

_ADVICE = "To resume, repeat the command that wrote the file; otherwise write to another file"

_MOST_DEALS_PER_CHUNK = 16
_LEAST_CHUNKS = 256
_BYTES_PER_PROCESS = 300 * 10**6  # Python and the compiler, beside the search


def chunk_size(deals: int) -> int:
    """A short list may well be of hard deals, so it goes one deal at a time, to every core."""
    return min(max(deals // _LEAST_CHUNKS, 1), _MOST_DEALS_PER_CHUNK)


@dataclass(frozen=True)
class SolveChunk:
    """A picklable function from deals to their records."""

    rules: Rules
    max_nodes: int
    memory_mb: int

    @property
    def limits(self) -> dict[str, int]:
        return {"max_nodes": self.max_nodes, "memory_mb": self.memory_mb}

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.max_nodes, self.memory_mb)

    def __call__(self, deals: list[str]) -> list[dict[str, Any]]:
        solutions = (self._solver.solve(Game(deal, self.rules)) for deal in deals)
        return [solution.record() | {"limits": self.limits} for solution in solutions]


def default_workers(job: SolveChunk) -> int:
    """One for each CPU that we may use, or as many as fit in memory at their fullest."""
    per_worker = workspace_bytes(job.max_nodes, job.memory_mb) + _BYTES_PER_PROCESS
    return max(1, min(available_cpus(), available_memory() // per_worker))


def take_up(journal: Journal, path: Path, job: SolveChunk, deals: Iterator[str]) -> list[str]:
    """The verdicts that `path` already holds. Their deals are taken from `deals`.

    A file that is anything but the start of this very run is refused, and left as it is.
    """
    own_start, verdicts = {"format": RECORD_FORMAT, "rules": job.rules.to_json()}, []
    for number, line in enumerate(journal.earlier(own_start, MAX_LINE_CHARACTERS), 1):
        try:
            entries = [*json_or_text(path, [(number, line.decode(errors="replace").rstrip())])]
            record = checked_record(entries[0][1] if len(entries) == 1 else "", path, number)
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
        verdicts.append(sys.intern(fields["verdict"]))
        journal.keep()
    journal.add([])
    return verdicts


def _as_flags(limits: object) -> str:
    known = limits if isinstance(limits, dict) else {}
    return f"--max-nodes {known.get('max_nodes')!r:.30} --memory {known.get('memory_mb')!r:.30}"
