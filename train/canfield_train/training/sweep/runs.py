"""Training a sweep's runs: in their own folders here, or leg by leg on other machines.

A leg is the stretch from one timed checkpoint to the next. It takes the run's files with it and
brings the new ones back, so a machine that is lost costs no more than a leg.
"""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from canfield_agents.network.checkpoints import BEST, LAST, Weights
from canfield_agents.trained.history import FILE_NAME, History, read_history
from canfield_env.errors import CanfieldError
from canfield_env.outputs import write_atomically
from canfield_train.parallel.processes import ChunkMap
from canfield_train.training.folder import CONFIG, holding, starting_weights
from canfield_train.training.recipe import POLICIES
from canfield_train.training.sweep.grid import Run

# In the order of writing, which leaves a run that can be resumed wherever it is cut off.
_CARRIED = (CONFIG, BEST, LAST, FILE_NAME)


class Report(NamedTuple):
    """How far a run has come, or why it cannot go on."""

    run: Run
    steps: int
    error: str | None = None


class _Leg(NamedTuple):
    run: Run
    files: dict[str, bytes]
    start: Weights | None


def steps_done(run: Run) -> int:
    return read_history(run.folder).steps if (run.folder / FILE_NAME).exists() else 0


def train_here(run: Run, progress: bool) -> Report:
    try:
        return Report(run, _train(run, run.folder, progress=progress).steps)
    except CanfieldError as error:
        return Report(run, 0, str(error))


def train_in_legs(runs: Sequence[Run], map_chunks: ChunkMap) -> Iterator[Report]:
    """A report after every leg."""
    run_leg = partial(_run_leg, networks=own_networks(runs))
    while runs:
        unfinished = []
        for report, files in map_chunks(run_leg, map(_packed, runs)):
            _unpack(files, report.run.folder)
            if report.error is None and report.steps < report.run.recipe.steps:
                unfinished.append(report.run)
            yield report
        runs = unfinished


def own_networks(runs: Sequence[Run]) -> dict[str, Any]:
    """The classes of the user's own networks, for machines that lack their files."""
    references = {run.recipe.policy for run in runs} - set(POLICIES)
    if not references:
        return {}
    from canfield_agents.trained.run_policies import network_class  # needs torch

    return {reference: network_class(reference) for reference in references}


def _packed(run: Run) -> _Leg:
    with holding(run.folder, resume=True):
        paths = (run.folder / name for name in _CARRIED)
        files = {path.name: path.read_bytes() for path in paths if path.exists()}
    return _Leg(run, files, None if LAST in files else starting_weights(run.recipe))


def _run_leg(leg: _Leg, networks: dict[str, Any]) -> tuple[Report, dict[str, bytes]]:
    from canfield_agents.trained.run_policies import brought_along

    brought_along.update(networks)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _unpack(leg.files, folder)
        try:
            report = Report(leg.run, _train(leg.run, folder, start=leg.start, pause=True).steps)
        except CanfieldError as error:
            report = Report(leg.run, 0, str(error).replace(scratch, str(leg.run.folder)))
        paths = [*(folder / name for name in _CARRIED), *folder.glob("*/*")]
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}
    return report, {name: data for name, data in files.items() if data != leg.files.get(name)}


def _unpack(files: dict[str, bytes], folder: Path) -> None:
    with holding(folder, resume=True):
        for name, content in files.items():
            write_atomically(folder / name, content)


def _train(
    run: Run,
    folder: Path,
    *,
    start: Weights | None = None,
    pause: bool = False,
    progress: bool = False,
) -> History:
    from canfield_train.training.run import train  # a cluster's driver needs no torch

    every_key = run.recipe.to_json()
    return train(
        None, folder, overrides=every_key, resume=True, start=start, pause=pause, progress=progress
    )
