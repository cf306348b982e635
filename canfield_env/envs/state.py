"""A snapshot of games in progress."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `get_state` gives. It is opaque, and for use within one release: it is no stored format.

    It has a length, and can be indexed like an array of games and pickled.
    """

    settings: Settings
    step_limit: int
    episodes: Array
    histories: Array
    logs: Array

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: Any) -> Self:
        rows = np.ravel(np.arange(len(self))[index])
        # `take` copies whole records, where indexing would go field by field.
        episodes, histories, logs = (
            array.take(rows, axis=0) for array in (self.episodes, self.histories, self.logs)
        )
        return replace(self, episodes=episodes, histories=histories, logs=logs)

    def __repr__(self) -> str:
        return f"<state of {len(self):,} Canfield game{'s' * (len(self) != 1)}>"

    def check_fits(self, settings: Settings, step_limit: int, count: int) -> None:
        theirs = vars(self.settings) | {"max_episode_steps": self.step_limit or None}
        for name, own in (vars(settings) | {"max_episode_steps": step_limit or None}).items():
            if theirs[name] != own:
                other = "another pool" if name == "pool" else f"{name} {theirs[name]}, not {own}"
                raise CanfieldError(f"the state is from an environment with {other}")
        if len(self) != count:
            raise CanfieldError(
                f"the state's length is {len(self):,} and num_envs is {count:,}: "
                "index it with a row for each env"
            )
