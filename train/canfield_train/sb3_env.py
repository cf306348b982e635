"""The Stable-Baselines3 `VecEnv`: a thin layer on an `EpisodeBatch`."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from canfield_env.envs import common
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, one_of
from canfield_env.jit.structs import Array
from canfield_env.wrappers import VECTOR_WRAPPERS, MaskJoiner

_SHARED_ATTRIBUTES = (
    "observation_space",
    "action_space",
    "metadata",
    "render_mode",
    "settings",
    "np_random_seed",
)


def make_sb3_env(
    num_envs: int = 1,
    *,
    seed: int | None = None,
    threads: int = 1,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    dtype: str | None = None,
    **options: Any,
) -> VecEnv:
    """Make a Stable-Baselines3 `VecEnv` that steps all its games in one compiled loop.

    It reports each finished game in `info["episode"]`, and so needs no `Monitor`.

    Args:
        num_envs: How many games are played side by side.
        seed: Chooses the training deals. No two seeds share any.
        threads: How many threads share a step. It changes no result.
        max_episode_steps: Truncates a game, like `TimeLimit`.
        render_mode: `ansi`, `rgb_array` or `human`.
        dtype: `float32` turns the bytes of `cards` into floats, which `VecNormalize` needs.
        **options: Those of `Canfield-v0`, such as `rules` and `encoding`.
    """
    settings = Settings.choose(**options)
    episodes = EpisodeBatch(
        settings, num_envs, threads=threads, max_episode_steps=max_episode_steps
    )
    env = CanfieldVecEnv(episodes, render_mode, dtype)
    env.seed(seed)
    return env


class CanfieldVecEnv(common.BatchEnv, VecEnv):
    """What `make_sb3_env` returns. A finished game is reset in the same step, as SB3 expects."""

    def __init__(
        self, episodes: EpisodeBatch, render_mode: str | None = None, dtype: Any = None
    ) -> None:
        common.BatchEnv.__init__(self, episodes, render_mode)
        box, actions = episodes.settings.spaces()
        if dtype not in (None, "float32", np.float32, box.dtype):
            raise CanfieldError(f"dtype must be 'float32' or left out, not {dtype!r:.40}")
        self._dtype: Any = np.dtype(box.dtype if dtype is None else dtype).type
        cast = gym.spaces.Box(self._cast(box.low), self._cast(box.high), dtype=self._dtype)
        self.np_random_seed: int | None = None
        self._returns = np.zeros(episodes.count)
        self._lengths = np.zeros(episodes.count, np.int64)
        self._began = time.monotonic()
        VecEnv.__init__(self, episodes.count, episodes.settings.stamped(cast), actions)
        self.metadata: dict[str, Any] = {**self.metadata, "render_fps": common.RENDER_FPS}

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Give each env a stream of deals, from the next reset on. No two seeds share a stream.

        SB3 would give env `i` the seed `seed + i`, and so nearly the same deals to seeds 0 and 1.
        """
        first = common.checked_seed(seed)
        if first is None:
            first = int(np.random.default_rng().integers(2**63))
        self.np_random_seed = first
        self._seeds = [first << 32 | row for row in range(self.num_envs)]
        return self._seeds

    def reset(self) -> Array:
        """Start a game in each env, with any seeds and options that were set for this reset."""
        starts = self._checked_starts(dict(enumerate(self._options)))
        self._start_games(starts, self._seeds, kind="train")
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        step = self.episodes.observe_all()
        self.reset_infos = self._infos(step)
        return self._present(step)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self._started_episodes()  # raises before the first reset
        step = self._advance(self._actions)
        ended = step.terminated | step.truncated
        self._returns += step.rewards
        self._lengths += 1
        infos, rows = self._infos(step), np.flatnonzero(ended)
        for row in rows.tolist():
            infos[row]["terminal_observation"] = step.observations[row].astype(self._dtype)
            infos[row]["action_mask"] = step.masks[row].copy()  # that of the terminal observation
            infos[row]["episode"] = {
                "r": float(self._returns[row]),
                "l": int(self._lengths[row]),
                "t": time.monotonic() - self._began,
                # SB3 saves the latest episode infos with a model, which so names its last game.
                "canfield_game": self.episodes.stamp,
            }
        self._returns[rows] = self._lengths[rows] = 0
        self.episodes.deal(rows)
        self.episodes.observe_all(rows, into=step)
        return self._present(step), step.rewards.astype(np.float32), ended, infos

    def action_masks(self) -> Array:
        """Return the action masks: int8 (num_envs, actions), with a 1 for each legal action."""
        return self._current_masks().copy()

    def close(self) -> None:
        self._close()

    def get_images(self) -> list[Any]:
        return self._render_each("rgb_array")

    def render(self, mode: str | None = None) -> Any:
        """Render all the games: as one tiled picture, as one text, or in a window."""
        mode = mode or self.render_mode
        if mode == "ansi":
            return "\n\n".join(self._render_each(mode))
        return self._render_each(mode)[0] if mode == "human" else super().render(mode)

    def has_attr(self, attr_name: str) -> bool:
        return attr_name in common.ENV_METHODS or super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "max_episode_steps":
            value = self.episodes.max_episode_steps
        elif attr_name in _SHARED_ATTRIBUTES:
            value = getattr(self, attr_name)
        else:
            raise AttributeError(f"the envs of a vector environment have no {attr_name!r}")
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise CanfieldError(
            f"cannot set {attr_name!r}: the options are fixed when the environment is made"
        )

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        rows = list(self._get_indices(indices))
        if method_name == "action_masks":  # asked for at every step
            return list(self._current_masks()[rows])
        one_of("method of an env", method_name, common.ENV_METHODS)
        rows = [range(self.num_envs)[row] for row in rows]  # checks bounds, and allows -1
        return self._call_each(rows, method_name, *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        # SB3's evaluation asks for `Monitor`, to learn whether `info["episode"]` is there.
        monitor = wrapper_class.__name__ == "Monitor"
        return [monitor for _ in self._get_indices(indices)]

    def _advance(self, actions: Array) -> Step:
        """Step the games. The trainer's subclass replaces this to shape the reward."""
        return self.episodes.step(actions)

    def _present(self, step: Step) -> Array:
        """Keep a step's masks, update any window, and return the observations for SB3."""
        self._masks = step.masks
        self._show()
        return self._cast(step.observations)

    def _cast(self, observations: Array) -> Array:
        return observations.astype(self._dtype, copy=False)

    def _current_masks(self) -> Array:
        self._started_episodes()  # raises before the first reset
        return self._masks

    def _infos(self, step: Step) -> list[dict[str, Any]]:
        """Return each env's info, for the game that it holds now."""
        cut_short = step.truncated & ~step.terminated
        columns = (each.tolist() for each in (step.won, step.illegal, step.cards_home, cut_short))
        infos = [
            {
                "is_success": won,
                "illegal_action": illegal,
                "cards_home": home,
                "TimeLimit.truncated": cut,
            }
            for won, illegal, home, cut in zip(*columns, strict=True)
        ]
        for key, values in self.episodes.extra_infos().items():
            for info, value in zip(infos, values.tolist(), strict=True):
                info[key] = value
        return infos


class VecMaskInObservation(VecEnvWrapper):
    """What `MaskInObservation` makes of an SB3 `VecEnv`."""

    def __init__(self, env: VecEnv, *args: Any, **kwargs: Any) -> None:
        self._join = MaskJoiner(env.observation_space, env.action_space, *args, **kwargs)
        super().__init__(env, self._join.space)

    def reset(self) -> dict[str, Array]:
        return self._with_masks(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for row in np.flatnonzero(dones):
            last, mask = infos[row]["terminal_observation"], infos[row]["action_mask"]
            infos[row]["terminal_observation"] = self._join(last, mask)
        return self._with_masks(observations), rewards, dones, infos

    def _with_masks(self, observations: Any) -> dict[str, Array]:
        return self._join(observations, np.array(self.venv.env_method("action_masks")))


VECTOR_WRAPPERS[VecEnv] = VecMaskInObservation
