"""A run's folder: claiming it, and the recipe and checkpoint that it goes on from."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from canfield_agents.network.checkpoints import BEST, LAST, Weights, read_weights
from canfield_agents.runs import FILE_NAME, read_history
from canfield_env.errors import CanfieldError
from canfield_env.io import claim_folder, claim_new_folder, highest_number, is_file, names_in
from canfield_train.migrations import current_weights_name
from canfield_train.tables import for_the_shell
from canfield_train.training.recipe import DEFAULT_RECIPE, Recipe, RecipeLike, load_recipe

CONFIG = "config.toml"
TENSORBOARD = "tensorboard"
RUNS = Path("runs")
MAY_CHANGE_ON_RESUME = ("steps", "device", "threads", "final_games", "save_seconds")


def newest_folder(name: str) -> Path:
    return RUNS / f"{name}-{highest_number(RUNS, name) or 1}"


def choose_recipe(config: RecipeLike, overrides: Mapping[str, Any], resumed: Path | None) -> Recipe:
    """The recipe that is asked for. It is that of the folder to resume, or must agree with it."""
    if resumed is None or not (resumed / CONFIG).exists():
        if resumed and config is None and not overrides:
            raise CanfieldError(f"there is no run to resume in {resumed}")
        return load_recipe(config, overrides)
    # The default recipe may have been tuned again since the run began.
    recipe = load_recipe(
        resumed / CONFIG if config in (None, DEFAULT_RECIPE) else config, overrides
    )
    check_same_run(recipe, load_recipe(resumed / CONFIG).to_json(), resumed)
    return recipe


def keeping_plan_features(recipe: Recipe, of_weights: Mapping[str, Any]) -> Recipe:
    """A run that starts from weights with the plan features keeps them, whatever its key says."""
    inherits = recipe.start_from and of_weights.get("plan_features") is True
    return replace(recipe, plan_features=True) if inherits else recipe


def check_same_run(recipe: Recipe, began_with: Mapping[str, Any], folder: Path) -> None:
    if current_weights_name(str(began_with.get("start_from"))) == recipe.start_from:
        began_with = {**began_with, "start_from": recipe.start_from}
    for key, value in keeping_plan_features(recipe, began_with).to_json().items():
        if key not in MAY_CHANGE_ON_RESUME and began_with.get(key, value) != value:
            raise CanfieldError(
                f"cannot resume {folder} with {key} = {value!r:.200}: it began with "
                f"{began_with[key]!r:.200}. Only {', '.join(MAY_CHANGE_ON_RESUME)} may change. "
                f"To go on as it began: canfield train --out {for_the_shell(folder)} --resume"
            )


@contextmanager
def claiming(folder: Path | None, resume: bool, name: str = "") -> Iterator[Path]:
    """Keep other trainers out of `folder`, or of a new one that is called after `name`.

    A run that fails before its first checkpoint leaves nothing.
    """
    if folder:
        check_free(folder, resume)
    claim = claim_folder(folder) if folder else claim_new_folder(RUNS, name)
    try:
        with claim:
            check_free(claim.path, resume)  # again, as another may have finished in the meantime
            was_empty = not names_in(claim.path)
            try:
                yield claim.path
            except Exception:
                if was_empty and _never_started(claim.path):
                    shutil.rmtree(claim.path / TENSORBOARD, ignore_errors=True)
                    for each in (CONFIG, FILE_NAME):
                        (claim.path / each).unlink(missing_ok=True)
                raise
    finally:
        if not folder:
            with suppress(OSError):  # unless it is empty
                claim.path.rmdir()


def check_free(folder: Path, resume: bool) -> None:
    if is_file(folder):
        raise CanfieldError(f"{folder} is a file, where a folder is needed")
    names = names_in(folder)
    if names and CONFIG not in names:
        raise CanfieldError(f"{folder} is not empty and has no {CONFIG}: choose another --out")
    # With no history, a config is the user's own.
    if names and not (resume or (FILE_NAME in names and _never_started(folder))):
        raise CanfieldError(
            f"{folder} already holds a run: go on with --resume, or choose another --out"
        )


def _never_started(folder: Path) -> bool:
    """Whether it holds only what a trainer writes before its first checkpoint."""
    return names_in(folder) <= {CONFIG, FILE_NAME, TENSORBOARD} and not steps_in(folder)


def steps_in(folder: Path) -> int:
    return read_history(folder).steps if (folder / FILE_NAME).exists() else 0


def last_checkpoint(folder: Path) -> Weights | None:
    if (folder / LAST).exists():
        last = read_weights(folder / LAST)
        if not last.state:
            raise CanfieldError(f"{last.path} holds weights alone, and is no checkpoint")
        return last
    if steps_in(folder):
        raise CanfieldError(
            f"cannot resume: {folder / LAST} is missing. A new run can start_from this one's {BEST}"
        )
    return None
