"""What the single environment and the batch share: spaces, seeds and reset options."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from canfield_env.deals.streams import stream_key
from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.encodings.card_features import highest_values
from canfield_env.errors import CanfieldError, one_of, unknown_name, whole_number
from canfield_env.game.game import Game

RENDER_MODES = ("ansi", "rgb_array", "human")
RENDER_FPS = 4


def observation_space() -> spaces.Box:
    high = highest_values()
    return spaces.Box(np.zeros_like(high), high, dtype=np.uint8)


def checked_render_mode(render_mode: str | None) -> str | None:
    return None if render_mode is None else one_of("render_mode", render_mode, RENDER_MODES)


def checked_action(action: Any) -> int:
    try:
        number = operator.index(action)
    except TypeError:
        number = -1
    if not 0 <= number < ACTIONS:
        raise CanfieldError(
            f"action {action!r:.40} is outside the space: whole numbers from 0 to {ACTIONS - 1}"
        )
    return number


def checked_seed(seed: Any) -> int | None:
    return None if seed is None else whole_number("seed", seed, 0)


def seed_stream(episodes: EpisodeBatch, row: int, seed: int | None) -> None:
    """Deal an episode's games from `seed`, or from the system's entropy."""
    episodes.set_stream(row, stream_key("env", _entropy() if seed is None else seed))


def _entropy() -> int:
    return int.from_bytes(np.random.default_rng().bytes(16))


def check_option_names(options: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for name in options:
        if name not in known:
            raise unknown_name("reset option", name, known)


def requested_game(episodes: EpisodeBatch, deal: Any, moves: Any) -> Game | None:
    """The game that reset options ask for, or None for the stream's next."""
    if deal is not None:
        return episodes.opened_game(deal, [] if moves is None else moves)
    if moves is not None:
        raise CanfieldError("the reset option 'moves' needs a 'deal' to make them in")
    return None
