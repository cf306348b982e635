"""Planning a run before it starts: its recipe, and the files that the recipe names.

A run's folder keeps a copy of each such file. Resuming it, or training on its `config.toml`, uses
those copies, so the folder alone repeats the run.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from canfield_agents.network.weights import LAST, Weights, find_weights
from canfield_agents.runs import SourceFile
from canfield_env.deals import SPLITS, load_deals
from canfield_env.envs.pool import MAX_POOL_SIZE
from canfield_env.envs.settings import DEALS
from canfield_env.errors import CanfieldError, prefix_errors, whole_number
from canfield_env.io import is_file
from canfield_train.migrations import current_weights_name
from canfield_train.tables import shell_quote
from canfield_train.training.recipe import (
    DEFAULT_RECIPE,
    Recipe,
    RecipeLike,
    Unused,
    drop_unused,
    load_recipe,
    normal_key,
    read_recipe,
    unused_keys,
)
from canfield_train.training.run_folder import (
    CONFIG,
    DEALS_COPY,
    START_COPY,
    check_same_run,
    read_run,
    trainer_code,
)

MAY_CHANGE_ON_RESUME = ("steps", "device", "threads", "final_games", "save_seconds")

_FILE_KEYS = ("policy", "deals", "start_from")
_SHAPE_KEYS = {"cards": ("width", "layers"), "mlp": ("width", "layers", "activation")}
_UNUSED_WITH_A_STATE = {
    "skip_forced": Unused("would hide steps from a network with a state", False),
    "keep": Unused("would hide steps from a network with a state", 1.0),
    "critic_view": Unused("is for a network without a state", "none"),
}
_SPLIT_AND_COUNT = re.compile(rf"({'|'.join(SPLITS)})(?:[: ]\s*(\d[\d_]{{0,20}}(?<!_)))?", re.I)


class Plan(NamedTuple):
    """A checked recipe, and where to find the files that it names."""

    recipe: Recipe
    copies: dict[str, Path]
    """For a key that comes from an earlier run, the folder that holds a copy of its file."""
    unused: tuple[str, ...] = ()
    """The keys that can have no effect on this run."""


class Inputs(NamedTuple):
    """The contents of the files that a recipe names."""

    weights: Weights | None
    """Those of `start_from`. A run that has a checkpoint needs none."""
    deals: str | Sequence[str]
    source: dict[str, SourceFile]
    """The modules of a user's network. Any that are missing are read when it is made."""


def plan_run(
    config: RecipeLike, overrides: Mapping[str, Any], resumed: Path | None, trust: bool = False
) -> Plan:
    """Plan a new run, or the rest of the one in `resumed`, and raise for any mistake in it."""
    if resumed is not None and not (resumed / CONFIG).exists():
        if config is None:
            raise CanfieldError(
                f"there is no run to resume in {resumed}. To start one there, name its recipe"
            )
        resumed = None
    # The default recipe may have been tuned again since the run began.
    if resumed is not None and config in (None, DEFAULT_RECIPE):
        config = resumed / CONFIG
    recipe, sources = read_recipe(config, overrides)

    original = resumed  # or the run that is repeated
    if resumed is None and isinstance(config, str | os.PathLike) and Path(config).name == CONFIG:
        original = Path(config).parent
    history = None if original is None else read_run(original)[1]
    copies = {}
    if original is not None and history is not None:
        changed = set() if resumed else {normal_key(str(key)) for key in overrides}
        for key in set(_FILE_KEYS) - changed:
            if _same_file(history.config.get(key), getattr(recipe, key)):
                copies[key] = original
        if resumed or "policy" in copies:
            trainer_code(history).check(original, trust)
    inputs = read_inputs(Plan(recipe, copies), resumed)

    began_with: Mapping[str, Any] = {}
    if resumed is not None:
        began_with = history.config if history else load_recipe(resumed / CONFIG).to_json()
    first_config = inputs.weights.config if inputs.weights else began_with
    unused = _unused_by_network(recipe, inputs.source, first_config)
    plan = Plan(drop_unused(recipe, unused, sources), copies, (*unused_keys(recipe), *unused))
    if resumed is not None:
        check_resumable(resumed, plan, began_with)
    return plan


def _unused_by_network(
    recipe: Recipe, source: dict[str, SourceFile], first_config: Mapping[str, Any]
) -> dict[str, Unused]:
    """Return the keys that the network itself settles. `first_config` is that of its weights."""
    if recipe.has_own_network:
        from canfield_agents.run_policies import network_class  # needs torch

        if hasattr(network_class(recipe.policy, source), "initial_state"):
            return _UNUSED_WITH_A_STATE
    if recipe.policy == "cards" and recipe.start_from and first_config.get("plan_features") is True:
        return {"plan_features": Unused("cannot be turned off for weights that have them", True)}
    return {}


def check_resumable(folder: Path, plan: Plan, began_with: Mapping[str, Any]) -> None:
    """Raise unless `plan` is that of the run in `folder`, but for the keys that may change."""
    ignored = {*MAY_CHANGE_ON_RESUME, *plan.unused}
    if _same_file(began_with.get("start_from"), plan.recipe.start_from):
        ignored.add("start_from")
    config = {key: value for key, value in plan.recipe.to_json().items() if key not in ignored}
    advice = (
        f"Only {', '.join(MAY_CHANGE_ON_RESUME)} may change. "
        f"To go on as it began: canfield train --out {shell_quote(folder)} --resume"
    )
    check_same_run(folder, config, began_with, advice)


def read_inputs(plan: Plan, folder: Path | None = None) -> Inputs:
    """Read the files that a plan names. A run in `folder` that has a checkpoint uses its own."""
    recipe, copies = plan.recipe, plan.copies
    has_checkpoint = folder is not None and (folder / LAST).exists()
    if folder is not None and has_checkpoint:
        copies = dict.fromkeys(_FILE_KEYS, folder)

    def copy_of(key: str, name: str) -> Path | None:
        return copies[key] / name if key in copies and is_file(copies[key] / name) else None

    weights = None
    if not has_checkpoint:
        weights = starting_weights(recipe, copy_of("start_from", START_COPY))
    deals = training_deals(recipe, copy_of("deals", DEALS_COPY))
    history = read_run(copies["policy"])[1] if "policy" in copies else None
    return Inputs(weights, deals, history.source if history else {})


def starting_weights(recipe: Recipe, copy: Path | None = None) -> Weights | None:
    """Read the weights of `start_from`, or a `copy` of them, and check that they fit the recipe."""
    if not recipe.start_from:
        return None
    with prefix_errors("start_from"):
        weights = find_weights(copy or recipe.start_from)
        # A user's network shows whether it fits when the weights are loaded into it.
        shape = () if recipe.has_own_network else ("policy", *_SHAPE_KEYS[recipe.policy])
        for key in (*shape, "encoding"):
            if weights.config[key] != getattr(recipe, key):
                raise CanfieldError(
                    f"{weights.path} has {key} = {weights.config[key]!r}, "
                    f"but the config has {getattr(recipe, key)!r}"
                )
    return weights


def training_deals(recipe: Recipe, copy: Path | None = None) -> str | Sequence[str]:
    """Return the environment's option `deals`: a word, or the deals of a file or a split."""
    with prefix_errors("deals"):
        if names_a_deals_file(recipe):
            return load_deals(copy or recipe.deals)
        if not (named := _SPLIT_AND_COUNT.fullmatch(recipe.deals)):
            return recipe.deals.lower()
        if not named[2]:
            raise CanfieldError(f"say how many, as in '{named[1]}:100'")
        count = whole_number("the count", int(named[2].replace("_", "")), 1, MAX_POOL_SIZE)
        return load_deals(named[1].lower(), count)


def names_a_deals_file(recipe: Recipe) -> bool:
    return recipe.deals.lower() not in DEALS and not _SPLIT_AND_COUNT.fullmatch(recipe.deals)


def _same_file(stored: Any, named: str) -> bool:
    """Whether a stored config and a recipe name the same file or shipped weights."""
    return Path(current_weights_name(str(stored))) == Path(named)
