"""A snapshot of games in progress."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from canfield_env.envs.episode import EpisodeState
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `get_state` gives. It is opaque, and for use within one release: it is no stored format.

    It has a length, and can be indexed like an array of games and pickled.
    """

    options: dict[str, Any]
    """Those of its environment. A pool is there in summary only."""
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


def checked_state(given: Any, options: dict[str, Any]) -> State:
    """A state, or a list of them joined, if all are from environments with these `options`."""
    states: Sequence[Any] = given if isinstance(given, list | tuple) and given else [given]
    for state in states:
        if not isinstance(state, State) or state.episodes.dtype != EpisodeState.dtype:
            raise CanfieldError(
                f"expected a state from this release's get_state, not {state!r:.40}"
            )
        for name in {} if state.options == options else options | state.options:
            if (theirs := state.options.get(name)) != (own := options.get(name)):
                other = "another pool" if name == "pool" else f"{name} {theirs}, not {own}"
                raise CanfieldError(f"the state is from an environment with {other}")
    episodes = np.concatenate([state.episodes.view(np.uint8) for state in states])
    histories = _stacked([state.histories for state in states])
    logs = _stacked([state.logs for state in states])
    return State(options, episodes.view(EpisodeState.dtype), histories, logs)


def _stacked(arrays: list[Array]) -> Array:
    """One under another, padded to the widest."""
    if len(arrays) == 1:
        return arrays[0]
    width = max(array.shape[1] for array in arrays)
    stacked, first = np.zeros((sum(map(len, arrays)), width, 2), arrays[0].dtype), 0
    for array in arrays:
        stacked[first : first + len(array), : array.shape[1]] = array
        first += len(array)
    return stacked
