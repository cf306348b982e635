"""A run's folder: choosing one, holding it, and the recipe and weights that it goes on from."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from canfield_agents.network.checkpoints import BEST, LAST, Weights, read_weights
from canfield_agents.network.shipped import (
    SHIPPED_NAMES,
    find_weights,
    read_shipped,
    without_number,
)
from canfield_agents.trained.history import FILE_NAME, read_history
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.files import FilePath
from canfield_train.training.recipe import DEFAULT_RECIPE, Recipe, load_recipe

CONFIG = "config.toml"
TENSORBOARD = "tensorboard"
RUNS = Path("runs")
MAY_CHANGE_ON_RESUME = ("steps", "device", "threads", "final_games", "save_seconds")

_SHAPE_KEYS = {"cards": ("width", "layers"), "mlp": ("width", "layers", "activation")}
_LOCK = ".lock"
_BEFORE_A_CHECKPOINT = (CONFIG, FILE_NAME, TENSORBOARD)
_DRAFT = re.compile(r"\.(config\.toml|run\.json|(best|last)\.safetensors)\.\w+\.tmp")


def default_folder(config: FilePath | None, resume: bool) -> Path:
    """`runs/NAME-N`, with a new number, or the highest in use to resume."""
    name = Path(config or DEFAULT_RECIPE).stem
    matches = (re.fullmatch(rf"{re.escape(name)}-(\d+)", each.name) for each in RUNS.glob("*"))
    highest = max((int(match[1]) for match in matches if match), default=0)
    return RUNS / f"{name}-{highest if resume and highest else highest + 1}"


def choose_recipe(
    config: FilePath | None, overrides: Mapping[str, Any], folder: Path, resume: bool
) -> Recipe:
    """The recipe that is asked for. To resume, it is the folder's own, or must agree with that."""
    if not (resume and (folder / CONFIG).exists()):
        if resume and config is None and not overrides:
            raise CanfieldError(f"there is no run to resume in {folder}")
        return load_recipe(config, overrides)
    # The default recipe may have been tuned again since the run began.
    recipe = load_recipe(folder / CONFIG if config in (None, DEFAULT_RECIPE) else config, overrides)
    check_same_run(recipe, load_recipe(folder / CONFIG).to_json(), folder)
    return recipe


def keeping_plan_features(recipe: Recipe, of_weights: Mapping[str, Any]) -> Recipe:
    """A run that starts from weights with the plan features keeps them, whatever its key says."""
    inherits = recipe.start_from and of_weights.get("plan_features") is True
    return replace(recipe, plan_features=True) if inherits else recipe


def check_same_run(recipe: Recipe, began_with: Mapping[str, Any], folder: Path) -> None:
    if without_number(str(began_with.get("start_from"))) == recipe.start_from:
        began_with = {**began_with, "start_from": recipe.start_from}
    for key, value in keeping_plan_features(recipe, began_with).to_json().items():
        if key not in MAY_CHANGE_ON_RESUME and began_with.get(key, value) != value:
            raise CanfieldError(
                f"cannot resume {folder} with {key} = {value!r}: it began with "
                f"{began_with[key]!r}. Only {', '.join(MAY_CHANGE_ON_RESUME)} may change"
            )


@contextmanager
def holding(folder: Path, resume: bool) -> Iterator[None]:
    """Make the folder, and keep other trainers out of it. The lock dies with its process."""
    check_free(folder, resume)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise CanfieldError(f"another process is training in {folder}") from None
    with held:
        check_free(folder, resume)  # again, as another may have finished in the meantime
        for path in folder.iterdir():
            if _DRAFT.fullmatch(path.name):  # left by a process that was killed while it wrote
                path.unlink()
        yield


def check_free(folder: Path, resume: bool) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise CanfieldError(f"{folder} is a file, where a folder is needed")
    if (folder / CONFIG).exists():
        if not (resume or _never_started(folder)):
            raise CanfieldError(
                f"{folder} already holds a run: go on with --resume, or choose another --out"
            )
    elif any(path.name != _LOCK and not _DRAFT.fullmatch(path.name) for path in folder.iterdir()):
        raise CanfieldError(f"{folder} is not empty and has no {CONFIG}: choose another --out")


@contextmanager
def cleared_if_it_never_starts(folder: Path) -> Iterator[None]:
    """A run that fails before its first checkpoint leaves nothing. Hold the folder meanwhile."""
    try:
        yield
    except Exception:
        if _never_started(folder):
            shutil.rmtree(folder / TENSORBOARD, ignore_errors=True)
            for name in (FILE_NAME, CONFIG, _LOCK):
                with suppress(OSError):
                    (folder / name).unlink()
            with suppress(OSError):
                folder.rmdir()
        raise


def _never_started(folder: Path) -> bool:
    """Whether it holds only what a trainer writes before its first checkpoint."""
    names = {path.name for path in folder.iterdir() if not _DRAFT.fullmatch(path.name)}
    if not names <= {*_BEFORE_A_CHECKPOINT, _LOCK}:
        return False
    # With no history, a config is the user's own.
    return read_history(folder).steps == 0 if FILE_NAME in names else CONFIG not in names


def last_checkpoint(folder: Path) -> Weights | None:
    if (folder / LAST).exists():
        last = read_weights(folder / LAST)
        if not last.state:
            raise CanfieldError(f"{last.path} holds weights alone, and is no checkpoint")
        return last
    if (folder / FILE_NAME).exists() and read_history(folder).steps:
        raise CanfieldError(
            f"cannot resume: {folder / LAST} is missing. A new run can start_from this one's {BEST}"
        )
    return None


def starting_weights(recipe: Recipe) -> Weights | None:
    name = recipe.start_from
    if not name:
        return None
    with blamed_on("start_from"):
        # A folder that happens to be called `standard` must not change what a recipe means.
        weights = read_shipped(name) if name in SHIPPED_NAMES else find_weights(name)
        # A network of the user's own shows whether it fits when the weights are loaded.
        own = ("policy", *_SHAPE_KEYS[recipe.policy]) if recipe.policy in _SHAPE_KEYS else ()
        for key in (*own, "encoding"):
            if weights.config[key] != getattr(recipe, key):
                raise CanfieldError(
                    f"{weights.path} has {key} = {weights.config[key]!r}, "
                    f"but the config has {getattr(recipe, key)!r}"
                )
    return weights
