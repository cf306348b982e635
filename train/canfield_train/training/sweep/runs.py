"""Training a sweep's runs: in their own folders here, or in segments on other machines.

A segment goes from one timed checkpoint to the next. It takes the run's files with it and brings
the new ones back, so a machine that is lost costs no more than a segment.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from canfield_agents.network.checkpoints import BEST, LAST
from canfield_agents.runs import FILE_NAME, SourceFile
from canfield_agents.user_code import cause_of
from canfield_env.errors import CanfieldError
from canfield_env.io import write_atomically
from canfield_train.parallel.processes import ChunkMap
from canfield_train.training.folder import CONFIG, claiming
from canfield_train.training.inputs import Inputs, read_inputs
from canfield_train.training.recipe import POLICIES, Recipe
from canfield_train.training.sweep.grid import PlannedRun

# In the order of writing, which leaves a run that can be resumed wherever it is cut off.
_CARRIED = (CONFIG, BEST, LAST, FILE_NAME)


class Report(NamedTuple):
    """How far a run has come, or why it cannot go on."""

    run: PlannedRun
    steps: int
    error: str | None = None


class _Segment(NamedTuple):
    run: PlannedRun
    files: dict[str, bytes]
    inputs: Inputs


def train_here(run: PlannedRun, progress: bool) -> Report:
    return _train(run, run.folder, None, progress)


def train_in_segments(runs: Sequence[PlannedRun], map_chunks: ChunkMap) -> Iterator[Report]:
    """A report after every segment."""
    while runs:
        unfinished: list[PlannedRun] = []
        failed: list[Report] = []
        for report, files in map_chunks(_train_segment, _segments(runs, failed)):
            try:
                _unpack(files, report.run.folder)
            except (CanfieldError, OSError) as error:
                report = Report(report.run, 0, cause_of(error))
            if report.error is None and report.steps < report.run.recipe.steps:
                unfinished.append(report.run)
            yield report
        yield from failed
        runs = unfinished


def _segments(runs: Sequence[PlannedRun], failed: list[Report]) -> Iterator[_Segment]:
    for run in runs:
        try:
            with claiming(run.folder, resume=True):
                paths = (run.folder / name for name in _CARRIED)
                files = {path.name: path.read_bytes() for path in paths if path.exists()}
            inputs = read_inputs(run.recipe, run.folder)._replace(source=_source_of(run.recipe))
        except (CanfieldError, OSError) as error:
            failed.append(Report(run, 0, cause_of(error)))
        else:
            yield _Segment(run, files, inputs)


def _source_of(recipe: Recipe) -> dict[str, SourceFile]:
    """Of a user's network, for machines that lack its files. Making it may import more of them."""
    source: dict[str, SourceFile] = {}
    if recipe.policy not in POLICIES:
        from canfield_agents.trained.run_policies import blank_policy  # needs torch

        with suppress(CanfieldError):  # the run will say so, unless it has its source already
            blank_policy(recipe.to_json(), source, recipe.settings())
    return source


def _train_segment(segment: _Segment) -> tuple[Report, dict[str, bytes]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _unpack(segment.files, folder)
        report = _train(segment.run, folder, segment.inputs, progress=False)
        paths = [*(folder / name for name in _CARRIED), *folder.glob("*/*")]
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}
    return report, {name: data for name, data in files.items() if data != segment.files.get(name)}


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    with claiming(folder, resume=True):
        for name, content in files.items():
            write_atomically(folder / name, content)


def _train(run: PlannedRun, folder: Path, carried: Inputs | None, progress: bool) -> Report:
    """With `carried` inputs, this trains one segment."""
    from canfield_train.training.trainer import train_in  # a cluster's driver needs no torch

    try:
        with claiming(folder, resume=True):
            inputs, pause = carried or read_inputs(run.recipe, folder), carried is not None
            history = train_in(folder, run.recipe, inputs, pause=pause, progress=progress)
    except Exception as error:  # whatever it is, the other runs go on
        return Report(run, 0, cause_of(error).replace(str(folder), str(run.folder)))
    return Report(run, history.steps)
