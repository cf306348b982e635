"""Reading the recipes, checkpoints and reports that earlier releases stored."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from canfield_agents.migrations import REMOVED_KEYS
from canfield_env.jit.structs import Array

# Release 0.2.0 shipped each stage of a long training under a number.
_NUMBERED_WEIGHTS = re.compile(r"standard-[23]|published-[2-6]|strict-[2-4]|standard-table-2")

# Where these fields lay in an episode of release 0.1.0. They must never follow `EpisodeState`.
_EPISODE_OF_FORMAT_1 = np.dtype(
    {
        "names": ["steps", "stream", "dealt"],
        "formats": ["<i8"] * 3,
        "offsets": [336, 368, 376],
        "itemsize": 392,
    }
)


def current_weights_name(name: str) -> str:
    """Return today's name for shipped weights such as `standard-3`. Any other stays as it is."""
    is_numbered = _NUMBERED_WEIGHTS.fullmatch(name) and not Path(name).exists()
    return name.rpartition("-")[0] if is_numbered else name


def migrate_recipe(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Bring the keys of the recipe file `path` up to date, with a warning for each change."""
    migrated = dict(table)
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key == "start_from" and (name := current_weights_name(str(value))) != str(value):
            migrated[written] = name
            warnings.warn(f"{path}: the shipped weights {value!r} are now {name!r}", stacklevel=1)
        if key in REMOVED_KEYS and migrated.pop(written):
            warnings.warn(f"{path}: {key} has been removed, and is left out", stacklevel=1)
    return migrated


def migrate_games(games: dict[str, Array], checkpoint_format: int) -> dict[str, Array]:
    """Convert a checkpoint's games in progress to the arrays of `TrainingEnv.state`.

    Format 1 held the raw bytes of each episode, and a padded log of its actions.
    """
    if checkpoint_format > 1:
        return games
    episodes, logs = np.frombuffer(games["tables"].tobytes(), _EPISODE_OF_FORMAT_1), games["logs"]
    logged = logs[np.arange(logs.shape[1]) < episodes["steps"][:, None]]
    # An action that made no move was logged as its complement.
    actions = np.maximum(logged, ~logged).astype(np.uint8)
    fields = {name: episodes[name] for name in ("steps", "stream", "dealt")}
    return games | fields | {"actions": actions}


def files_of_old_report(data: Mapping[str, Any], page: str) -> set[str]:
    """Name the files of a report of release 0.2.0, which has no manifest.

    `data` is its `comparison.json` and `page` its `comparison.md`, which links to its plots.
    """
    sheets = {"results": "comparison.csv", "pairs": "pairs.csv", "across_seeds": "seeds.csv"}
    plots = re.findall(r"\]\(([\w-]+\.png)\)", page)
    return {"comparison.md", *(name for key, name in sheets.items() if data.get(key)), *plots}
