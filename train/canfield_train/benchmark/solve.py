"""Solving a list of deals on several cores, and resuming from the records of an earlier run."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from tqdm import tqdm

from canfield_env.cards import deal_text
from canfield_env.deals import Deals
from canfield_env.game.game import Game
from canfield_env.game.records import SOLVER_RECORDS, Record, parse_record, record_line
from canfield_env.io import append_output, error_at, is_stream
from canfield_env.jit.threads import available_cpus
from canfield_env.rules import Rules
from canfield_env.solver.search import workspace_bytes
from canfield_env.solver.solving import VERDICTS, Solver
from canfield_train.benchmark.result import first_of_each
from canfield_train.benchmark.stats import wilson
from canfield_train.parallel import ChunkMap, available_memory, chunked, local_map
from canfield_train.tables import Table, counted, thousands

_MAX_DEALS_PER_CHUNK = 16
_MIN_CHUNKS = 256  # a short list may be all hard deals, so it goes to the workers one at a time
_BYTES_PER_PROCESS = 300 * 10**6  # Python and the compiler, beside the search


@dataclass(frozen=True)
class SolveChunk:
    """A picklable function from a list of deals to the solver's records of them."""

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


def solve_deals(
    job: SolveChunk,
    deals: Deals,
    out: Path | None,
    workers: int | None,
    map_chunks: ChunkMap | None,
) -> list[str]:
    """Return each deal's verdict, in order.

    `out` gets each record as it comes, and the deals that it holds already are not solved again.
    The work goes to `map_chunks` if that is given, and otherwise to `workers` processes.
    """
    unsolved, verdicts, file = iter(deals), [], None
    with ExitStack() as stack:
        if map_chunks is None:
            map_chunks = stack.enter_context(
                local_map(min(workers or _default_workers(job), len(deals)))
            )
        if out is not None:
            file = stack.enter_context(append_output(out, SOLVER_RECORDS))
            if not is_stream(out):
                verdicts = _resume(out, file, job, unsolved)
        bar = tqdm(total=len(deals), initial=len(verdicts), unit="deal", leave=False, disable=None)
        stack.enter_context(bar)
        chunk_size = min(max(len(deals) // _MIN_CHUNKS, 1), _MAX_DEALS_PER_CHUNK)
        for records in map_chunks(job, chunked(unsolved, chunk_size)):
            if file is not None:
                file.write(b"".join(map(record_line, records)))
                file.flush()
            verdicts += [sys.intern(record["verdict"]) for record in records]
            bar.update(len(records))
    return verdicts


def verdicts_table(verdicts: list[str], deals: Deals, rules: Rules) -> Table:
    """Count the verdicts. A deal that comes up twice is counted once."""
    counts = Counter(verdicts[index] for index in first_of_each(deals))
    total = counts.total()
    rows = [
        {"verdict": verdict, "deals": counts[verdict], "share": counts[verdict] / total}
        for verdict in ("won", "lost", "unknown")
    ]
    low, high = wilson(counts["won"], total)[0], wilson(total - counts["lost"], total)[1]
    notes = [
        f"Winnable: {low:.2%} to {high:.2%} (95% interval). The range counts unknown deals first "
        "as lost, and then as won."
    ]
    if repeats := len(deals) - total:
        notes.append(f"{counted(repeats, 'repeat')} of a deal not counted.")
    title = f"Verdicts of {deals.name} under {rules}, with all cards known"
    return Table(title, rows, {"verdict": str, "deals": thousands, "share": "{:.2%}".format}, notes)


def _default_workers(job: SolveChunk) -> int:
    """Return one for each CPU that we may use, or as many as fit in memory at their largest."""
    per_worker = workspace_bytes(job.max_nodes, job.memory_mb) + _BYTES_PER_PROCESS
    return max(1, min(available_cpus(), available_memory() // per_worker))


def _resume(path: Path, file: BinaryIO, job: SolveChunk, deals: Iterator[str]) -> list[str]:
    """Return the verdicts that `path` holds, and take their deals from `deals`.

    `file` is `path`, open for appending. A last line that a kill cut short is dropped. A file that
    is not the start of this very run is refused, and left as it is.
    """
    verdicts, kept_bytes, last_line = [], 0, b"\n"
    with path.open("rb") as earlier:
        for number, line in enumerate(earlier, 1):
            if _is_cut_short(line):
                break
            record = parse_record(line, path, number)
            if mismatch := _mismatch(record, job, next(deals, None)):
                advice = "repeat the command that wrote the file; otherwise write to another file"
                raise error_at(path, number, f"{mismatch}. To resume, {advice}")
            verdicts.append(sys.intern(record.fields["verdict"]))
            kept_bytes, last_line = kept_bytes + len(line), line
    file.truncate(kept_bytes)
    if not last_line.endswith(b"\n"):
        file.write(b"\n")
    return verdicts


def _is_cut_short(line: bytes) -> bool:
    if line.endswith(b"\n"):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _mismatch(record: Record, job: SolveChunk, deal: str | None) -> str | None:
    """Say why a record is not this run's record of `deal`, or return None if it is."""
    if record.fields.get("verdict") not in VERDICTS:
        return "the solver did not write this record"
    if record.rules != job.rules:
        return f"the rules are {record.rules}"
    if deal is None:
        return "the file holds more deals than this run"
    if deal != deal_text(record.deal):
        return "this is another deal than this run's"
    if (limits := record.fields.get("limits")) != job.limits:
        known = limits if isinstance(limits, dict) else {}
        nodes, memory = known.get("max_nodes"), known.get("memory_mb")
        return f"it was solved with --max-nodes {nodes!r:.30} --memory {memory!r:.30}"
    return None
