"""A sweep: one run for each combination of seeds and settings, here or on a Ray cluster.

On a cluster a run is trained in segments, each from one timed checkpoint to the next. A segment
takes the run's files with it and brings the new ones back, so a lost machine costs only a segment.
"""

import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from canfield_agents.runs import read_history
from canfield_agents.user_code import cause_of
from canfield_env.errors import CanfieldError
from canfield_env.jit.threads import available_cpus
from canfield_train.parallel import ChunkMap, local_map
from canfield_train.ray import on_ray
from canfield_train.tables import Format, Table, percent, thousands
from canfield_train.training.plan import Inputs, Plan, check_resumable, plan_run, read_inputs
from canfield_train.training.recipe import (
    DEFAULT_RECIPE,
    Recipe,
    normal_key,
    parse_setting,
    split_array,
)
from canfield_train.training.run_folder import (
    CONFIG,
    TRAINER,
    RunFolder,
    check_free,
    steps_in,
    unpack,
)

MAX_RUNS = 10_000

_SEEDS = re.compile(r"\s*(\d{1,19})(?:-(\d{1,19}))?\s*")
_LONGEST_LABEL = 40


class PlannedRun(NamedTuple):
    folder: Path
    plan: Plan

    @property
    def recipe(self) -> Recipe:
        return self.plan.recipe


class Progress(NamedTuple):
    """How far a run has come, or why it cannot go on."""

    run: PlannedRun
    steps: int
    error: str | None = None


class _Choice(NamedTuple):
    """One value of one key, and its part of a folder's name."""

    key: str
    value: Any
    label: str


class _Segment(NamedTuple):
    run: PlannedRun
    files: dict[str, bytes]
    inputs: Inputs


def plan_runs(
    config: str | None,
    fixed: Sequence[str],
    varied: Sequence[str],
    seeds: str | None,
    out: Path,
    resume: bool,
    trust: bool = False,
) -> list[PlannedRun]:
    """Plan and check a run for each combination of the `varied` values and the `seeds`."""
    grid = _grid(fixed, varied, seeds)
    begun = [name for name in grid if resume and (out / name / CONFIG).exists()]
    runs: list[PlannedRun] = []
    names_by_recipe: dict[str, str] = {}
    for name, overrides in grid.items():
        check_free(out / name, TRAINER, resume)
        plan = plan_run(config, overrides, out / name if name in begun else None, trust)
        if (twin := names_by_recipe.setdefault(plan.recipe.to_toml(), name)) != name:
            raise CanfieldError(f"the runs {twin} and {name} would be the same")
        runs.append(PlannedRun(out / name, plan))
    if resume and config is None and len(begun) < len(grid):
        _check_began_with_default(out, {name: grid[name] for name in begun})
    return runs


def _check_began_with_default(out: Path, begun: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise unless the runs so far are of the default recipe, which the new ones would get."""
    advice = f"To add runs, name their recipe, such as {DEFAULT_RECIPE}"
    if not begun:
        raise CanfieldError(f"none of these runs is in {out}, so there is none to resume. {advice}")
    name, overrides = next(iter(begun.items()))
    try:
        began_with = read_history(out / name).config
        check_resumable(out / name, plan_run(None, overrides, None), began_with)
    except CanfieldError:
        raise CanfieldError(f"{out / name} is not of the default recipe. {advice}") from None


def _grid(fixed: Sequence[str], varied: Sequence[str], seeds: str | None) -> dict[str, Any]:
    """Return the overrides of each run, by the name of its folder."""
    settings = list(map(parse_setting, fixed))
    axes = [*map(_parse_values, varied), *([] if seeds is None else [_parse_seeds(seeds)])]
    keys = [normal_key(key) for key, _ in settings] + [axis[0].key for axis in axes]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise CanfieldError(f"{twice[0]} is given twice; to try several values: --vary KEY=A,B")
    if not axes:
        raise CanfieldError("a sweep needs --seeds, such as 0-2, or --vary, such as width=32,64")
    _check_size(math.prod(map(len, axes)))

    grid: dict[str, Any] = {}
    taken = set()
    for choices in product(*axes):
        name = "_".join(choice.label for choice in choices)
        if name.lower() in taken:  # some file systems ignore case
            raise CanfieldError(
                f"two runs would both be called {name}: give each value once, and files other names"
            )
        taken.add(name.lower())
        grid[name] = dict(settings) | {choice.key: choice.value for choice in choices}
    return grid


def _parse_values(text: str) -> list[_Choice]:
    """Parse `KEY=A,B`, where a value may itself be a list or a table."""
    key, equals, values = text.partition("=")
    if not equals:
        raise CanfieldError(f"expected KEY=VALUE,VALUE, not {text!r:.40}")
    return [_choice(key, each) for each in split_array(values)]


def _parse_seeds(text: str) -> list[_Choice]:
    seeds: list[int] = []
    for part in text.split(","):
        span = _SEEDS.fullmatch(part)
        if span is None or (last := int(span[2] or span[1])) < (first := int(span[1])):
            raise CanfieldError(f"expected seeds such as 1,2,3 or 0-4, not {text!r:.40}")
        _check_size(len(seeds) + last - first + 1)
        seeds += range(first, last + 1)
    return [_choice("seed", str(seed)) for seed in seeds]


def _choice(written_key: str, text: str) -> _Choice:
    key, value = parse_setting(f"{written_key}={text}")
    word = "_".join(re.findall(r"[\w.+-]+", text))[-_LONGEST_LABEL:]
    return _Choice(normal_key(key), value, f"{normal_key(key)}-{word}")


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise CanfieldError(f"that makes {runs:,} runs, over the limit of {MAX_RUNS:,}")


def sweep(runs: Sequence[PlannedRun], ray: str | None, workers: int | None) -> dict[Path, str]:
    """Finish every run that can be finished, and return the errors of the others, by folder."""
    done = {run.folder: min(steps_in(run.folder), run.recipe.steps) for run in runs}
    waiting = [run for run in runs if done[run.folder] < run.recipe.steps]
    errors = {}
    total = sum(run.recipe.steps for run in runs)
    initial = sum(done.values())
    with tqdm(total=total, initial=initial, unit="step", unit_scale=True, disable=None) as bar:
        for run, steps, error in _train_all(waiting, ray, workers):
            if error is not None:
                errors[run.folder] = error
            reached = run.recipe.steps if error else min(steps, run.recipe.steps)
            bar.update(reached - done[run.folder])
            done[run.folder] = reached
    return errors


def summary(runs: Sequence[PlannedRun], errors: Mapping[Path, str]) -> Table:
    """Tabulate each run's steps, time and best validation."""
    rows = []
    for run in runs:
        row: dict[str, Any] = {"runs": str(run.folder), "steps": "failed"}
        if run.folder not in errors:
            history = read_history(run.folder)
            row |= {"steps": history.steps, "seconds": history.seconds}
            row["best validation"] = history.best and history.best.win_rate
        rows.append(row)
    note = "Validation deals chose each run's best weights, and so flatter them."
    columns: dict[str, Format] = {
        "runs": str,
        "steps": thousands,
        "seconds": thousands,
        "best validation": percent,
    }
    return Table("The sweep", rows, columns, [note])


def _train_all(
    runs: Sequence[PlannedRun], ray: str | None, workers: int | None
) -> Iterator[Progress]:
    """Train the runs that need no GPU, and then the others, so that none waits for one in vain."""
    for on_gpu in (False, True):
        group = [run for run in runs if uses_a_gpu(run.recipe, ray is not None) == on_gpu]
        if not group:
            continue
        threads = max(run.recipe.threads for run in group)
        with on_ray(ray, workers, cpus=threads, wants_gpu=on_gpu) as map_chunks:
            if map_chunks is not None:
                yield from train_in_segments(group, map_chunks)
                continue
        at_once = min(workers or (1 if on_gpu else max(available_cpus() // threads, 1)), len(group))
        with local_map(at_once) as map_chunks:
            yield from map_chunks(partial(_train, progress=at_once == 1), group)


def uses_a_gpu(recipe: Recipe, is_remote: bool) -> bool:
    """Whether a run will take a GPU. On a cluster, `auto` takes one if there is any."""
    if recipe.device != "auto" or recipe.policy == "cards":
        return recipe.device not in ("auto", "cpu")
    if is_remote:
        return True
    from canfield_train.training.ppo import device_of  # a cluster's driver needs no torch

    return device_of(recipe).type != "cpu"


def train_in_segments(runs: Sequence[PlannedRun], map_chunks: ChunkMap) -> Iterator[Progress]:
    """Train the runs wherever `map_chunks` works, and yield the progress after every segment."""
    while runs:
        unfinished: list[PlannedRun] = []
        failed: list[Progress] = []
        for progress, files in map_chunks(_train_segment, _next_segments(runs, failed)):
            try:
                unpack(files, progress.run.folder, trust=True)
            except (CanfieldError, OSError) as error:
                progress = Progress(progress.run, 0, cause_of(error))
            if progress.error is None and progress.steps < progress.run.recipe.steps:
                unfinished.append(progress.run)
            yield progress
        yield from failed
        runs = unfinished


def _next_segments(runs: Sequence[PlannedRun], failed: list[Progress]) -> Iterator[_Segment]:
    """Pack what each run needs on another machine. One that cannot be packed goes in `failed`."""
    for run in runs:
        try:
            with RunFolder(run.folder, TRAINER, resume=True) as folder:
                files, inputs = folder.pack(), read_inputs(run.plan, run.folder)
        except (CanfieldError, OSError) as error:
            failed.append(Progress(run, 0, cause_of(error)))
            continue
        if run.recipe.has_own_network:
            from canfield_agents.run_policies import blank_policy  # needs torch

            # Making the network may import more of the user's modules, which the source then gains.
            with suppress(CanfieldError):  # the segment will report it
                blank_policy(run.recipe.to_json(), inputs.source, run.recipe.settings())
        yield _Segment(run, files, inputs)


def _train_segment(segment: _Segment) -> tuple[Progress, dict[str, bytes]]:
    """Train one segment in a temporary folder, and return the files that it changed."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        unpack(segment.files, scratch)
        progress = _train(segment.run, False, scratch, segment.inputs)
        files = {
            path.relative_to(scratch).as_posix(): path.read_bytes()
            for path in scratch.rglob("*")
            if path.is_file()
        }
    return progress, dict(files.items() - segment.files.items())


def _train(
    run: PlannedRun, progress: bool, scratch: Path | None = None, inputs: Inputs | None = None
) -> Progress:
    """Train a whole run in its own folder, or one segment of it in `scratch`, with its `inputs`."""
    from canfield_train.training.trainer import train_in  # a cluster's driver needs no torch

    path = scratch or run.folder
    try:
        with RunFolder(path, TRAINER, resume=True) as folder:
            inputs = inputs or read_inputs(run.plan, path)
            train_in(folder, run.plan, inputs, pause=scratch is not None, progress=progress)
    except Exception as error:  # whatever it is, the other runs go on
        return Progress(run, 0, cause_of(error).replace(str(path), str(run.folder)))
    return Progress(run, folder.history.steps)
