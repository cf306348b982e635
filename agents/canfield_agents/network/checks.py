"""Refusing what is not the `cards` encoding as it comes. Kernels check no bounds."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from canfield_agents.network.features import Observation
from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.card_features import (
    CARD_FEATURES,
    GLOBALS_AT,
    OBSERVATION_SIZE,
    CardRow,
    Global,
)
from canfield_env.envs.encodings.extras import ExtraGlobal
from canfield_env.envs.encodings.registry import ENCODINGS
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_env.wrappers import refuse_truncated

_SHAPES = (OBSERVATION_SIZE,), (OBSERVATION_SIZE + len(ExtraGlobal),)
_HIGH = ENCODINGS["cards"].high
_PILE_SIZES = [
    *(GLOBALS_AT + pile for pile in (Global.RESERVE, Global.STOCK, Global.WASTE, Global.HOME)),
    *range(CardRow.COLUMN, GLOBALS_AT, CARD_FEATURES),
]
_CHANGED = (
    "the card network needs observations as they come, not normalised or rescaled. Remove "
    "RescaleObservation and NormalizeObservation, and give VecNormalize norm_obs=False"
)


def check_spaces(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
    is_cards = isinstance(observations, spaces.Box) and observations.shape in _SHAPES
    if not is_cards or actions != spaces.Discrete(ACTIONS):
        raise CanfieldError("the card network needs the spaces of the encoding 'cards', unwrapped")
    refuse_truncated(observations)


def checked_batch(given: Array, masks: Array) -> tuple[Observation, NDArray[np.bool_]]:
    """The arrays as kernels take them. A row of zeros passes, as trainers pad with those."""
    if given.shape[1:] not in _SHAPES or masks.shape != (len(given), ACTIONS):
        raise CanfieldError(
            f"the card network takes observations of shape (batch, {_SHAPES[0][0]}) or (batch, "
            f"{_SHAPES[1][0]}) and masks of shape (batch, {ACTIONS}), from the encoding 'cards'; "
            f"not {given.shape} and {masks.shape}"
        )
    with np.errstate(invalid="ignore"):
        observations = np.require(given, np.uint8, ["C", "W"])
    lacks_cards = observations[:, _PILE_SIZES].sum(axis=1) != CARDS
    if (
        (given.dtype != np.uint8 and not np.array_equal(observations, given))
        or (observations[:, :OBSERVATION_SIZE].max(axis=0, initial=0) > _HIGH).any()
        or observations[lacks_cards].any()
    ):
        raise CanfieldError(_CHANGED)
    return observations, np.require(masks, np.bool_, ["C", "W"])
