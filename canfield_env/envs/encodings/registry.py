"""The encodings, by the name that the option `encoding` takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces

from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.encodings import card_features, cards, move_features, moves, slots
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.structs import Array


@dataclass(frozen=True)
class Encoding:
    """How an agent sees a position and names a move. The game is the same under all."""

    low: Array
    high: Array
    flags: Array
    """Where the observation is only ever 0 or 1."""
    actions: int
    """How many there are. The last is `draw`."""
    observe: Callable[[EpisodeState, Array, Array], None]
    """A kernel that writes the observation and the mask."""
    move_of: Callable[[EpisodeState, int], int]
    """A kernel for the engine's move, or for its complement where it replaces a masked action."""
    action_of: Callable[[EpisodeState, int], int]
    """The inverse, or -1 for a move that has no action now."""

    def observation_space(self) -> spaces.Box:
        return spaces.Box(self.low, self.high, dtype=self.high.dtype.type)

    def could_be(self, observations: Array) -> bool:
        """False for observations that a wrapper has scaled, shifted or put in another order."""
        inside = ((self.low <= observations) & (observations <= self.high)).all()
        whole = self.high.dtype.kind == "f" or (observations % 1 == 0).all()
        flags = observations[..., self.flags]
        return bool(inside and whole and np.isin(flags, (0, 1)).all())

    def action_space(self) -> "spaces.Discrete[np.int64]":
        return spaces.Discrete(self.actions)


ENCODINGS = {
    "cards": Encoding(
        *card_features.bounds(), ACTIONS, cards.observe, cards.move_of, cards.action_of
    ),
    "moves": Encoding(
        *move_features.bounds(), move_features.SLOTS, moves.observe, slots.move_of, slots.action_of
    ),
}
