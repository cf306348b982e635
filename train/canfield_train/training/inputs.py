"""What a run reads from outside its folder: weights, deals and a user's network."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from canfield_agents.network.checkpoints import LAST, Weights
from canfield_agents.network.shipped import SHIPPED_NAMES, find_weights, read_shipped
from canfield_agents.runs import SourceFile
from canfield_env.deals.streams import SPLITS, load_deals
from canfield_env.envs.pool import MAX_POOL_SIZE
from canfield_env.envs.settings import DEALS
from canfield_env.errors import CanfieldError, blamed_on, whole_number
from canfield_train.training.recipe import Recipe

_SHAPE_KEYS = {"cards": ("width", "layers"), "mlp": ("width", "layers", "activation")}
_SPLIT_AND_COUNT = re.compile(rf"({'|'.join(SPLITS)})(?:[: ]\s*(\d[\d_]{{0,20}}(?<!_)))?", re.I)


class Inputs(NamedTuple):
    weights: Weights | None
    deals: str | Sequence[str]
    source: dict[str, SourceFile]
    """Of a user's network. What it lacks is read when the network is made."""


def read_inputs(recipe: Recipe, folder: Path) -> Inputs:
    """A run that has a checkpoint needs no other weights."""
    weights = None if (folder / LAST).exists() else starting_weights(recipe)
    return Inputs(weights, training_deals(recipe), {})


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


def training_deals(recipe: Recipe) -> str | Sequence[str]:
    """The environment's option `deals`."""
    if recipe.deals.lower() in DEALS:
        return recipe.deals.lower()
    with blamed_on("deals"):
        if not (named := _SPLIT_AND_COUNT.fullmatch(recipe.deals)):
            return load_deals(recipe.deals)
        if not named[2]:
            raise CanfieldError(f"say how many, as in '{named[1]}:100'")
        count = whole_number("the count", int(named[2].replace("_", "")), 1, MAX_POOL_SIZE)
        return load_deals(named[1].lower(), count)
