"""A whole sweep, from its planned runs to its table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from tqdm import tqdm

from canfield_agents.runs import read_history
from canfield_env.jit.threads import available_cpus
from canfield_train.parallel.processes import local_map
from canfield_train.parallel.ray_option import on_ray
from canfield_train.tables import TextTable
from canfield_train.training.folder import steps_in
from canfield_train.training.recipe import POLICIES, Recipe
from canfield_train.training.sweep.grid import PlannedRun
from canfield_train.training.sweep.runs import Report, train_here, train_in_segments


def sweep(runs: Sequence[PlannedRun], ray: str | None, workers: int | None) -> dict[Path, str]:
    """Finish every run that can be finished, and return the errors of the others."""
    done = {run.folder: min(steps_in(run.folder), run.recipe.steps) for run in runs}
    waiting = [run for run in runs if done[run.folder] < run.recipe.steps]
    errors = {}
    total = sum(run.recipe.steps for run in runs)
    with tqdm(
        total=total, initial=sum(done.values()), unit="step", unit_scale=True, disable=None
    ) as bar:
        for run, steps, error in _reports(waiting, ray, workers) if waiting else ():
            if error is not None:
                errors[run.folder] = error
            reached = run.recipe.steps if error else min(steps, run.recipe.steps)
            bar.update(reached - done[run.folder])
            done[run.folder] = reached
    return errors


def summary(runs: Sequence[PlannedRun], errors: Mapping[Path, str]) -> TextTable:
    rows = []
    for run in runs:
        row = {"runs": str(run.folder), "steps": "failed", "seconds": "", "best validation": ""}
        if run.folder not in errors:
            history = read_history(run.folder)
            row |= {"steps": f"{history.steps:,}", "seconds": f"{history.seconds:,.0f}"}
            row["best validation"] = f"{history.best.win_rate:.1%}" if history.best else ""
        rows.append(row)
    return TextTable(
        "The sweep", rows, ["Validation deals chose each run's best, and so flatter it."]
    )


def _reports(runs: Sequence[PlannedRun], ray: str | None, workers: int | None) -> Iterator[Report]:
    """The runs that will use a GPU go apart from the others, which need not wait for one."""
    for reference in {run.recipe.policy for run in runs if not steps_in(run.folder)} - {*POLICIES}:
        from canfield_agents.trained.own_policy import network_class  # needs torch

        network_class(reference, {})  # a mistake shows before any run starts
    is_remote = ray is not None
    for on_gpu in (False, True):
        group = [run for run in runs if uses_a_gpu(run.recipe, is_remote) == on_gpu]
        if not group:
            continue
        threads = max(run.recipe.threads for run in group)
        with on_ray(ray, workers, cpus=threads, wants_gpu=on_gpu) as map_chunks:
            if map_chunks is not None:
                yield from train_in_segments(group, map_chunks)
                continue
        at_once = min(workers or (1 if on_gpu else max(available_cpus() // threads, 1)), len(group))
        with local_map(at_once) as map_chunks:
            yield from map_chunks(partial(train_here, progress=at_once == 1), group)


def uses_a_gpu(recipe: Recipe, is_remote: bool) -> bool:
    if recipe.device != "auto" or recipe.policy == "cards":
        return recipe.device not in ("auto", "cpu")
    if is_remote:  # it takes one if the cluster has any
        return True
    from canfield_train.training.ppo import device_of  # a cluster's driver needs no torch

    return device_of(recipe).type != "cpu"
