"""Reading what earlier releases stored: recipes, and the games of a checkpoint of format 1."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.network.shipped import without_number
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array

REMOVED_METHODS = ("control_variate",)

# Where these fields lay in an episode of release 0.1.0. They must never follow `EpisodeState`.
_EPISODE = np.dtype(
    {
        "names": ["steps", "stream", "dealt"],
        "formats": ["<i8"] * 3,
        "offsets": [336, 368, 376],
        "itemsize": 392,
    }
)


def migrated_recipe(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """The keys of the recipe in `path`, as this release takes them. Each change is said."""
    migrated = dict(table)
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key == "start_from" and isinstance(value, str) and without_number(value) != value:
            migrated[written] = name = without_number(value)
            warnings.warn(f"{path}: the shipped weights {value!r} are now {name!r}", stacklevel=1)
        if key in REMOVED_METHODS and migrated.pop(written):
            warnings.warn(f"{path}: {key} has been removed, and is left out", stacklevel=1)
    return migrated


def games_of_format_1(old: dict[str, Array]) -> dict[str, Array]:
    """The named fields of today's format. Restoring them checks them."""
    try:
        episodes, logs = np.frombuffer(old["tables"].tobytes(), _EPISODE), old["logs"]
        taken = logs[np.arange(logs.shape[1]) < episodes["steps"][:, None]]
        # An action that made no move was logged as its complement.
        actions = np.maximum(taken, ~taken).astype(np.uint8)
    except (KeyError, IndexError, TypeError, ValueError):
        raise CanfieldError("games.tables or games.logs is not of format 1") from None
    return (
        old | {name: episodes[name] for name in ("steps", "stream", "dealt")} | {"actions": actions}
    )
