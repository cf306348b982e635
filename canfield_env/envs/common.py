"""What the single, vector and SB3 environments share: seeds, reset options and rendering."""

import operator
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from canfield_env.deals import stream_key
from canfield_env.engine.stock import draws_per_pass
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.pool import Start
from canfield_env.errors import CanfieldError, needs_extra, one_of, unknown_name, whole_number
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules

if TYPE_CHECKING:
    import pygame

RENDER_MODES = ("ansi", "rgb_array", "human")
RENDER_FPS = 4
ENV_METHODS = ("action_masks", "describe", "action_of", "record", "game", "observe", "get_state")

_MOST_GAMES_IN_A_WINDOW = 9
_SET_BY_HAND = -1  # Gymnasium's `np_random_seed` for a generator that the user has assigned


def checked_render_mode(render_mode: str | None) -> str | None:
    return None if render_mode is None else one_of("render_mode", render_mode, RENDER_MODES)


def checked_action(action: Any, actions: int) -> int:
    """Return an action as an int, or raise if it is not in `range(actions)`."""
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
    """Return the seed for a reset that was given none, or None if the stream of deals goes on.

    A first reset takes Gymnasium's own seed. If the user has assigned `np_random`, every reset
    takes a new seed from that generator.
    """
    if env.np_random_seed == _SET_BY_HAND:
        return random_seed(env.np_random)
    return None if started else env.np_random_seed


def random_seed(generator: np.random.Generator | None = None) -> int:
    """Sample a seed of 128 bits from a generator, or else from the system's entropy."""
    return int.from_bytes(np.random.default_rng(generator).bytes(16))


def seed_stream(episodes: EpisodeBatch, row: int, seed: int) -> None:
    """Make a row deal the games of a Gymnasium seed, from the first."""
    episodes.set_stream(row, stream_key("env", seed))


def checked_options(options: Any, known: tuple[str, ...]) -> Mapping[str, Any]:
    """Return the reset options as a mapping, or raise if one is not `known`."""
    if not isinstance(options, Mapping | None):
        raise CanfieldError(f"the reset options must be a dict, not {options!r:.40}")
    for name in options or {}:
        if name not in known:
            raise unknown_name("reset option", name, known)
    return options or {}


def requested_start(
    episodes: EpisodeBatch, deal: Any = None, moves: Any = None, rules: Any = None
) -> Start | None:
    """Return the game that reset options ask for, or None for the stream's next game."""
    if deal is not None:
        return episodes.checked_start(deal, moves, rules)
    if moves is not None or rules is not None:
        given = "rules" if moves is None else "moves"
        raise CanfieldError(f"the reset option {given!r} needs a 'deal' to go with")
    return None


def start_all(episodes: EpisodeBatch, starts: Mapping[int, Start | None]) -> None:
    """Start each row of `starts`: with its given game, or else with its stream's next."""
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
    """Return, for each of `rows`, what one of a single environment's `ENV_METHODS` would."""
    if name == "action_masks":
        return list(episodes.observe_all().masks[list(rows)])
    if name == "observe":
        return list(episodes.observe(*args, **kwargs)[list(rows)])
    if name == "get_state":
        return [episodes.get_state(np.array([row])) for row in rows]
    if name == "describe":
        action = args[0] if args else kwargs.get("action")
        args, kwargs = [checked_action(action, episodes.encoding.actions)], {}
    return [getattr(episodes, name)(row, *args, **kwargs) for row in rows]


class PlainSpec:
    """A mixin that keeps `env.spec.kwargs` as plain values, so that `spec.to_json()` works."""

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


class Renderer:
    """Renders a batch in any render mode. It imports pygame only for the first picture.

    It holds no object of pygame's, so an environment can be copied and pickled at any time.
    """

    def __init__(self) -> None:
        self._shown_at: float | None = None

    def render(
        self, episodes: EpisodeBatch, mode: str, fps: float
    ) -> tuple[str | Array | None, ...]:
        """Return, for each episode, what a single environment's `render()` would."""
        rows = range(episodes.count)
        if mode == "ansi":
            return tuple(episodes.text(row) for row in rows)
        try:
            from canfield_env.rendering import scene, window
        except ModuleNotFoundError as error:
            raise gym.error.DependencyNotInstalled(
                f"a picture {needs_extra('pygame', 'render')}"
            ) from error
        if mode == "rgb_array":
            return tuple(scene.pixels(_render_row(episodes, row)) for row in rows)
        in_window = rows[:_MOST_GAMES_IN_A_WINDOW]
        pictures = [
            _render_row(episodes, row, window.scale_to_fill(len(in_window))) for row in in_window
        ]
        if self._shown_at is not None:
            time.sleep(max(1 / fps - abs(time.monotonic() - self._shown_at), 0))
        window.show_unattended(pictures)
        self._shown_at = time.monotonic()
        return (None,) * episodes.count

    def close(self) -> None:
        if self._shown_at is not None:
            from canfield_env.rendering import window

            window.close()
            self._shown_at = None


def _render_row(episodes: EpisodeBatch, row: int, scale: float = 1) -> "pygame.Surface":
    """Render one game with its last move marked. The opening look does not count as a move."""
    from canfield_env.rendering.scene import base_suit_of, render_scene

    game = episodes.game(row)
    look = draws_per_pass(game.rules.draw) if episodes.settings.stock == "reach" else 0
    last_move = game.moves[-1] if len(game.moves) > look else None
    return render_scene(episodes.layout(row), last_move, base_suit_of(game), scale)
