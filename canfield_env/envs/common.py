"""What the single, vector and SB3 environments share: seeds, reset options and rendering."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from canfield_env.deals import stream_key
from canfield_env.engine.stock import draws_per_pass
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.pool import START_KEYS, Start
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, needs_extra, one_of, unknown_name, whole_number
from canfield_env.rules import Rules

RENDER_MODES = ("ansi", "rgb_array", "human")
RENDER_FPS = 4
ENV_METHODS = (
    "action_masks",
    "describe",
    "action_of",
    "record",
    "game",
    "observe",
    "get_state",
    "render",
)

_MOST_GAMES_IN_A_WINDOW = 9
_SET_BY_HAND = -1  # Gymnasium's `np_random_seed` for a generator that the user has assigned


class BatchEnv:
    """The base of every environment, each of which is a thin layer on an `EpisodeBatch`.

    It holds no object of pygame's, so an environment can be copied and pickled at any time.
    """

    metadata: dict[str, Any]

    def __init__(self, episodes: EpisodeBatch, render_mode: str | None) -> None:
        if render_mode is not None:
            one_of("render_mode", render_mode, RENDER_MODES)
        self.episodes, self.render_mode = episodes, render_mode
        self._started = False
        self._shown_at: float | None = None  # when the window was last updated

    @property
    def settings(self) -> Settings:
        """The options, with their defaults filled in."""
        return self.episodes.settings

    def _started_episodes(self) -> EpisodeBatch:
        if not self._started:
            raise gym.error.ResetNeeded("there is no game yet: call reset() first")
        return self.episodes

    def _checked_starts(self, options: Mapping[int, Any]) -> dict[int, Start | None]:
        """Return the game that each row's reset options ask for, or None for its stream's next."""
        starts: dict[int, Start | None] = dict.fromkeys(options)
        for row in options:
            try:
                if given := checked_options(options[row], START_KEYS):
                    if "deal" not in given:
                        name = next(iter(given))
                        raise CanfieldError(f"the reset option {name!r} needs a 'deal' to go with")
                    starts[row] = self.episodes.checked_start(**given)
            except CanfieldError as error:
                where = f"env {row}: " if self.episodes.count > 1 else ""
                raise CanfieldError(f"{where}{error}") from None
        return starts

    def _start_games(
        self, starts: Mapping[int, Start | None], seeds: Sequence[int | None], kind: str = "env"
    ) -> None:
        """Start a game in each row of `starts`. A row with a seed gets that seed's stream first."""
        for row, start in starts.items():
            if (seed := seeds[row]) is not None:
                self.episodes.set_stream(row, stream_key(kind, seed))
            if start is not None:
                self.episodes.start(row, start)
        self.episodes.deal(np.array([row for row in starts if starts[row] is None], np.int64))

    def _show(self) -> None:
        """Note that there are games, which have just changed, and update any window."""
        self._started = True
        if self.render_mode == "human":
            self._render_each("human")

    def _call_each(self, rows: Sequence[int], name: str, *args: Any, **kwargs: Any) -> list[Any]:
        """Return, for each of `rows`, what one of a single environment's `ENV_METHODS` would."""
        episodes = self._started_episodes()
        if name == "action_masks":
            return list(episodes.observe_all().masks[list(rows)])
        if name == "observe":
            return list(episodes.observe(*args, **kwargs)[list(rows)])
        if name == "get_state":
            return [episodes.get_state(np.array([row])) for row in rows]
        if name == "render":
            rendered = self._render_each(self.render_mode)
            return [rendered[row] for row in rows]
        return [getattr(episodes, name)(row, *args, **kwargs) for row in rows]

    def _render_each(self, mode: str | None) -> list[Any]:
        """Return, for each row, what a single environment's `render()` would under `mode`."""
        rows = range(self.episodes.count)
        if mode is None:
            return [None for _ in rows]
        episodes = self._started_episodes()
        if mode == "ansi":
            return [episodes.text(row) for row in rows]
        try:
            from canfield_env.rendering import scene, window
        except ModuleNotFoundError as error:
            raise gym.error.DependencyNotInstalled(
                f"a picture {needs_extra('pygame', 'render')}"
            ) from error

        def picture(row: int, scale: float) -> Any:
            """Render a game with its last move marked. The opening look is not a move."""
            game = episodes.game(row)
            look = draws_per_pass(game.rules.draw) if self.settings.stock == "reach" else 0
            last = game.moves[-1] if len(game.moves) > look else None
            return scene.render_scene(episodes.layout(row), last, scene.base_suit_of(game), scale)

        if mode == "rgb_array":
            return [scene.pixels(picture(row, 1)) for row in rows]
        in_window = rows[:_MOST_GAMES_IN_A_WINDOW]
        pictures = [picture(row, window.scale_to_fill(len(in_window))) for row in in_window]
        if self._shown_at is not None:
            elapsed = abs(time.monotonic() - self._shown_at)
            time.sleep(max(1 / self.metadata["render_fps"] - elapsed, 0))
        window.show_unattended(pictures)
        self._shown_at = time.monotonic()
        return [None for _ in rows]

    def _close(self) -> None:
        self.episodes.close()
        if self._shown_at is not None:
            from canfield_env.rendering import window

            window.close()
            self._shown_at = None


def checked_options(options: Any, known: tuple[str, ...]) -> dict[str, Any]:
    """Return the reset options that are not None, or raise if one is not `known`."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise CanfieldError(f"the reset options must be a dict, not {options!r:.40}")
    for name in options:
        if name not in known:
            raise unknown_name("reset option", name, known)
    return {name: value for name, value in options.items() if value is not None}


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
