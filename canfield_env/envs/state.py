"""Snapshots of games in progress, for `get_state` and `set_state`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from canfield_env.envs.episode import EpisodeState
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """A snapshot of one or more games, as `get_state` returns it.

    It has a length, can be indexed like an array of games, and can be pickled. It is not a stored
    format: it is opaque, and fits only the release that made it.
    """

    options: dict[str, Any]
    """The stamp of its environment, which holds only a summary of a pool."""
    episodes: Array  # (games,), of `EpisodeState`
    histories: Array  # (games, rows, 2), int64
    logs: Array  # (games, rows, 2), uint8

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


def checked_state(given: Any, options: dict[str, Any]) -> State:
    """Join a state, or a list of states, into one copy. Raise if any has other `options`."""
    states: Sequence[Any] = given if isinstance(given, list | tuple) and given else [given]
    for state in states:
        if not isinstance(state, State) or state.episodes.dtype != EpisodeState.dtype:
            raise CanfieldError(
                f"expected a state from this release's get_state, not {state!r:.40}"
            )
        if state.options != options:
            difference = _first_difference(state.options, options)
            raise CanfieldError(f"the state is from an environment with {difference}")
    # As bytes, since NumPy would join records field by field.
    episodes = np.concatenate([state.episodes.view(np.uint8) for state in states])
    histories = _stacked([state.histories for state in states])
    logs = _stacked([state.logs for state in states])
    return State(options, episodes.view(EpisodeState.dtype), histories, logs)


def _first_difference(theirs: dict[str, Any], own: dict[str, Any]) -> str:
    name = next(name for name in own | theirs if theirs.get(name) != own.get(name))
    return "another pool" if name == "pool" else f"{name} {theirs.get(name)}, not {own.get(name)}"


def _stacked(arrays: list[Array]) -> Array:
    """Concatenate histories or logs, padding each with zeros to the longest."""
    if len(arrays) == 1:
        return arrays[0]
    width = max(array.shape[1] for array in arrays)
    stacked, first = np.zeros((sum(map(len, arrays)), width, 2), arrays[0].dtype), 0
    for array in arrays:
        stacked[first : first + len(array), : array.shape[1]] = array
        first += len(array)
    return stacked
