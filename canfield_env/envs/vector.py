"""The Gymnasium vector environment: a thin layer on an `EpisodeBatch`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from canfield_env.envs import common
from canfield_env.envs.batch import EpisodeBatch, State
from canfield_env.envs.kernels import Step, blank_step
from canfield_env.envs.pool import START_KEYS
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, explain_memory_errors, unknown_name, whole_number
from canfield_env.jit.structs import Array

Infos = dict[str, Any]

# Looked up once, as Python finds the members of an enum slowly.
_NEXT_STEP, _SAME_STEP = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP
_DISABLED = AutoresetMode.DISABLED


class CanfieldVectorEnv(common.BatchEnv, common.PlainSpec, VectorEnv[Array, Array, Array]):
    """Many games in one compiled loop, equal step for step to `SyncVectorEnv` of `CanfieldEnv`.

    It takes the options of `CanfieldEnv` too. The reset options `deal`, `moves` and `rules` may
    also be lists with one entry for each env.

    Args:
        num_envs: How many games are played side by side.
        autoreset_mode: When a finished game is dealt again, as in Gymnasium.
        threads: How many threads share a step. It changes no result.
        max_episode_steps: Truncates a game, like `TimeLimit`.
        render_mode: `ansi`, `rgb_array` or `human`.
        copy: With False, each step writes over the observations that the one before returned.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        copy: bool = True,
        **options: Any,
    ) -> None:
        settings = Settings.choose(**options)
        episodes = EpisodeBatch(
            settings, num_envs, threads=threads, max_episode_steps=max_episode_steps
        )
        super().__init__(episodes, render_mode)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self.num_envs = episodes.count
        self.metadata = {
            "render_modes": list(common.RENDER_MODES),
            "render_fps": common.RENDER_FPS,
            "autoreset_mode": self.autoreset_mode,
        }
        self.single_observation_space, self.single_action_space = settings.spaces()
        with explain_memory_errors(f"{self.num_envs:,} envs"):
            self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._buffer = None if copy else blank_step(episodes.encoding, num_envs).observations
        self._all_present = np.ones(self.num_envs, np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, Infos]:
        """Start a game in each env, and return the observations and the infos.

        Env `i` gets `seed + i`. The `options` are `deal`, `moves`, `rules` and `reset_mask`.
        """
        given = common.checked_options(options, (*START_KEYS, "reset_mask"))
        chosen, seeds = self._reset_mask(given.pop("reset_mask", None)), self._seeds(seed)
        starts = self._checked_starts(self._options_by_row(given, chosen))
        super().reset(seed=seeds[0])
        if seed is None:
            seeds = self._seeds(common.implied_seed(self, self._started))
        if not self._started:
            seeds = [common.random_seed() if each is None else each for each in seeds]
        self._start_games(starts, seeds)
        return self._first_observations(chosen)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, Infos]:
        """Take one action in each env. `actions` holds whole numbers, of shape (num_envs,)."""
        episodes, mode = self._started_episodes(), self.autoreset_mode
        if mode is _DISABLED and episodes.finished.any():
            raise gym.error.ResetNeeded(
                f"env {episodes.finished.argmax()} has finished and autoreset is disabled: "
                "call reset(options={'reset_mask': ...}) first"
            )
        step = episodes.step(actions, mode is _NEXT_STEP, self._buffer)
        terminated, truncated, final_infos = step.terminated, step.truncated, {}
        if mode is _SAME_STEP and (ended := terminated | truncated).any():
            # The new games overwrite their rows of `step`, so keep how the old ones ended.
            terminated, truncated = terminated.copy(), truncated.copy()
            final_infos = _final_infos(step.observations, self._info_arrays(step), ended)
            rows = np.flatnonzero(ended)
            episodes.deal(rows)
            episodes.observe_all(rows, into=step)
        infos = self._info_arrays(step)
        for key in self._presence_keys:
            infos[key] = self._all_present.copy()
        infos.update(final_infos)
        if self.render_mode == "human":
            self.render()
        return step.observations, step.rewards, terminated, truncated, infos

    def render(self) -> Any:
        """Return a tuple of what each env's `render()` would return."""
        return tuple(self._render_each(self.render_mode))

    def action_masks(self) -> Array:
        """Return the action masks: int8 (num_envs, actions), with a 1 for each legal action."""
        return self._started_episodes().observe_all().masks

    def record(self, index: int) -> dict[str, Any]:
        """Return the record of one env's game so far."""
        return self._started_episodes().record(whole_number("index", index, 0, self.num_envs - 1))

    def get_state(self) -> State:
        """Return an exact snapshot of length `num_envs`, with the records and streams of deals."""
        return self._started_episodes().get_state()

    def set_state(
        self,
        state: State | Sequence[State],
        resample: int | None = None,
        rows: Sequence[int] | Array | None = None,
    ) -> tuple[Array, Infos]:
        """Restore a `state`, and return the observations and the infos of all envs.

        Args:
            state: From `get_state` under the same options, and perhaps indexed by an array of
                rows; or a list of such states, which are joined. It has a game for each env.
            resample: A seed with which to shuffle the cards that the player has never seen.
                Each row gets an order of its own.
            rows: The envs that take the state's games, in order. The others go on as they were.
        """
        episodes = self.episodes if rows is None else self._started_episodes()
        episodes.set_state(state, resample, rows)
        return self._first_observations()

    def observe(self, view: str | None = None) -> Array:
        """Return the observations under another `view`, such as `oracle` for a critic."""
        return self._started_episodes().observe(view)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return, for each env, the result of its method `name` or the value of that attribute."""
        if name in common.ENV_METHODS:
            return tuple(self._call_each(range(self.num_envs), name, *args, **kwargs))
        if name in ("observation_space", "action_space"):
            return (getattr(self, f"single_{name}"),) * self.num_envs
        if name in ("settings", "metadata", "render_mode", "spec"):
            return (getattr(self, name),) * self.num_envs
        raise AttributeError(f"the envs of a vector environment have no attribute {name!r}")

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return each env's attribute. As in `SyncVectorEnv`, a method is called."""
        return self.call(name)

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "episodes"):  # Gymnasium also closes an env whose `__init__` raised
            self._close()

    def _first_observations(self, chosen: Array | None = None) -> tuple[Array, Infos]:
        """Return what `reset` and `set_state` do, with the infos of only the `chosen` envs."""
        self._show()
        step = self.episodes.observe_all()
        arrays = self._info_arrays(step)
        self._presence_keys = [f"_{key}" for key in arrays]  # Gymnasium's, which `step` adds too
        return step.observations, _infos_of(arrays, self._all_present if chosen is None else chosen)

    def _info_arrays(self, step: Step) -> Infos:
        arrays = info_arrays(step)
        return arrays | self.episodes.extra_infos() if self.episodes.has_extra_infos else arrays

    def _reset_mask(self, mask: Any) -> Array:
        """Check the reset option `reset_mask`, and return it as bool (num_envs,)."""
        if mask is None:
            return np.ones(self.num_envs, np.bool_)
        try:
            chosen = np.asarray(mask)
        except ValueError:  # ragged lists
            chosen = np.empty(0)
        if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
            raise CanfieldError(f"reset_mask must be {self.num_envs} bools, one for each env")
        if not (self._started or chosen.all()):
            raise gym.error.ResetNeeded("the first reset must be of every env")
        return chosen

    def _seeds(self, seed: Any) -> list[int | None]:
        """Return each env's seed, from one seed, a list of them, or None."""
        if isinstance(seed, list | tuple | np.ndarray):
            return [common.checked_seed(each) for each in self._one_per_env("seed", seed)]
        first = common.checked_seed(seed)
        return [None if first is None else first + row for row in range(self.num_envs)]

    def _options_by_row(self, given: dict[str, Any], chosen: Array) -> dict[int, Any]:
        """Return the reset options of each of the `chosen` envs."""
        rows, moves = np.flatnonzero(chosen).tolist(), given.get("moves")
        if not given:
            return dict.fromkeys(rows)
        if isinstance(moves, Sequence) and all(isinstance(move, str) for move in moves):
            given = given | {"moves": [moves] * self.num_envs}  # the same opening for all
        columns = {name: self._one_per_env(name, values) for name, values in given.items()}
        return {row: {name: values[row] for name, values in columns.items()} for row in rows}

    def _one_per_env(self, name: str, values: Any) -> list[Any]:
        """Return a value for each env, from a list of them or from one value for all."""
        if not isinstance(values, list | tuple | np.ndarray):
            return [values] * self.num_envs
        if len(values) != self.num_envs:
            raise CanfieldError(f"{name} has {len(values)} entries for {self.num_envs} envs")
        return list(values)


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise unknown_name("autoreset_mode", mode, [each.value for each in AutoresetMode]) from None


def info_arrays(step: Step) -> Infos:
    """Return a step's arrays under their keys in `info`."""
    return {
        "action_mask": step.masks,
        "is_success": step.won,
        "illegal_action": step.illegal,
        "cards_home": step.cards_home,
    }


def _infos_of(arrays: Infos, chosen: Array) -> Infos:
    """Return a copy of the infos of the `chosen` envs, with zeros for the others."""
    infos = {}
    for key, values in arrays.items():
        infos[key], infos[f"_{key}"] = np.zeros_like(values), chosen.copy()
        infos[key][chosen] = values[chosen]
    return infos


def _final_infos(observations: Array, arrays: Infos, ended: Array) -> Infos:
    """Return the keys that same-step autoreset adds for the games that have `ended`."""
    final_obs = np.full(len(ended), None, object)
    for row in np.flatnonzero(ended):
        final_obs[row] = observations[row].copy()
    return {
        "final_obs": final_obs,
        "_final_obs": ended.copy(),
        "final_info": _infos_of(arrays, ended),
        "_final_info": ended.copy(),
    }
