"""The encodings: how a position becomes an observation, and an action a move."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.encodings import card_features, cards, move_features, moves
from canfield_env.envs.encodings.extras import FLAGS_IN_GLOBAL, HIGHEST_EXTRAS
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.structs import Array


@dataclass(frozen=True, eq=False)
class Encoding:
    """How an agent sees a position and names a move. The game is the same under all."""

    low: Array
    high: Array
    binary: Array  # for each feature, whether it is only ever 0 or 1
    extras_at: int  # where an extended observation has its `ExtraGlobal`
    actions: int  # how many there are; the last is `draw`
    observe: Callable[[EpisodeState, Array, Array], None]
    """A kernel that writes the observation and the mask."""
    move_of: Callable[[EpisodeState, int], int]
    """A kernel that gives an action's move, or `~move` for one that replaces a masked action."""
    action_of: Callable[[EpisodeState, int], int]
    """Gives a move's action, or -1 if it has none now."""
    plays_masked_actions: bool
    """Whether a masked action plays the first unmasked move. Otherwise it changes nothing."""
    names_cards: bool  # whether the observation has a row for each card
    env_id: str  # an id that has this encoding by default

    @cached_property
    def extended(self) -> "Encoding":
        """This encoding with `ExtraGlobal` in its observation."""
        return self._with_extras(HIGHEST_EXTRAS)

    @cached_property
    def with_all_rules(self) -> "Encoding":
        """The extended `moves`, with the rule fields of `Global` after `ExtraGlobal`."""
        return self._with_extras(np.append(HIGHEST_EXTRAS, [1] * FLAGS_IN_GLOBAL))

    def could_be(self, observations: Array) -> bool:
        """Whether these could be raw observations: no wrapper has scaled or reordered them."""
        inside = ((self.low <= observations) & (observations <= self.high)).all()
        whole = self.high.dtype.kind == "f" or (observations % 1 == 0).all()
        return bool(inside and whole and np.isin(observations[..., self.binary], (0, 1)).all())

    def _with_extras(self, highest: Array) -> "Encoding":
        """Insert features that go from 0 to `highest`."""
        return replace(
            self,
            low=np.insert(self.low, self.extras_at, 0 * highest),
            high=np.insert(self.high, self.extras_at, highest),
            binary=np.insert(self.binary, self.extras_at, highest == 1),
        )


ENCODINGS = {
    "cards": Encoding(
        *card_features.bounds(),
        extras_at=card_features.OBSERVATION_SIZE,
        actions=ACTIONS,
        observe=cards.observe,
        move_of=cards.move_of,
        action_of=cards.action_of,
        plays_masked_actions=False,
        names_cards=True,
        env_id="Canfield-v0",
    ),
    "moves": Encoding(
        *move_features.bounds(),
        extras_at=move_features.ROWS_AT,
        actions=move_features.SLOTS,
        observe=moves.observe,
        move_of=moves.move_of,
        action_of=moves.action_of,
        plays_masked_actions=True,
        names_cards=False,
        env_id="CanfieldMoves-v0",
    ),
}
