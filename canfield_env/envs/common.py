"""What the single environment and the batches share: seeds, actions and reset options."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from canfield_env.deals.streams import stream_key
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.pool import Start
from canfield_env.errors import CanfieldError, one_of, unknown_name, whole_number
from canfield_env.rules import Rules

RENDER_MODES = ("ansi", "rgb_array", "human")
RENDER_FPS = 4
ENV_METHODS = ("action_masks", "describe", "action_of", "record", "game")

_SET_BY_HAND = -1  # Gymnasium's `np_random_seed` for a generator that the user has assigned


def checked_render_mode(render_mode: str | None) -> str | None:
    return None if render_mode is None else one_of("render_mode", render_mode, RENDER_MODES)


def checked_action(action: Any, actions: int) -> int:
    try:
        number = operator.index(action)
    except TypeError:
        number = -1
    if not 0 <= number < actions:
        raise CanfieldError(
            f"action {action!r:.40} is outside the space: whole numbers from 0 to {actions - 1}"
        )
    return number


def checked_seed(seed: Any) -> int | None:
    return None if seed is None else whole_number("seed", seed, 0)


def implied_seed(
    env: gym.Env[Any, Any] | gym.vector.VectorEnv[Any, Any, Any], started: bool
) -> int | None:
    """The seed of a reset that gives none, or None if the stream of deals just goes on."""
    if env.np_random_seed == _SET_BY_HAND:
        return random_seed(env.np_random)
    return None if started else env.np_random_seed


def random_seed(generator: np.random.Generator | None = None) -> int:
    return int.from_bytes(np.random.default_rng(generator).bytes(16))


def seed_stream(episodes: EpisodeBatch, row: int, seed: int) -> None:
    episodes.set_stream(row, stream_key("env", seed))


def checked_options(options: Any, known: tuple[str, ...]) -> Mapping[str, Any]:
    if not isinstance(options, Mapping | None):
        raise CanfieldError(f"the reset options must be a dict, not {options!r:.40}")
    for name in options or {}:
        if name not in known:
            raise unknown_name("reset option", name, known)
    return options or {}


def requested_start(
    episodes: EpisodeBatch, deal: Any = None, moves: Any = None, rules: Any = None
) -> Start | None:
    """The game that reset options ask for, or None for the stream's next."""
    if deal is not None:
        return episodes.checked_start(deal, moves, rules)
    if moves is not None or rules is not None:
        raise CanfieldError(
            f"the reset option '{'rules' if moves is None else 'moves'}' needs a 'deal' to go with"
        )
    return None


def start_all(episodes: EpisodeBatch, starts: Mapping[int, Start | None]) -> None:
    """Start each of these rows: as requested, or else from its stream."""
    for row, start in starts.items():
        if start is not None:
            episodes.start(row, start)
    episodes.deal(np.array([row for row in starts if starts[row] is None], np.int64))


def call_each(
    episodes: EpisodeBatch,
    rows: Iterable[int],
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> list[Any]:
    """What one of the `ENV_METHODS` of a single env would give in each of `rows`."""
    if name == "action_masks":
        return list(episodes.observe_all().masks[list(rows)])
    if name == "describe":
        args, kwargs = (
            [checked_action(args[0] if args else kwargs.get("action"), episodes.encoding.actions)],
            {},
        )
    return [getattr(episodes, name)(row, *args, **kwargs) for row in rows]


class PlainSpec:
    """Keeps the options in `env.spec` as plain values, so that `spec.to_json()` works."""

    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec
        if spec is not None:
            spec.kwargs = {name: _plain(value) for name, value in spec.kwargs.items()}
            if isinstance(rules := spec.kwargs.get("rules"), list | tuple):
                spec.kwargs["rules"] = [_plain(each) for each in rules]


def _plain(value: Any) -> Any:
    match value:
        case os.PathLike():
            return os.fspath(value)
        case Rules():
            return value.to_json()
        case gym.vector.AutoresetMode():
            return value.value
        case np.ndarray() | np.generic():
            return value.tolist()
    return value
