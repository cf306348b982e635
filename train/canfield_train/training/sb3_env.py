"""The compiled batch as a Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from canfield_env.deals.streams import stream_key
from canfield_env.engine.actions import ACTIONS
from canfield_env.envs import common
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.envs.viewer import Renderer
from canfield_env.errors import CanfieldError, unknown_name, whole_number
from canfield_env.jit.structs import Array


def make_sb3_env(
    num_envs: int = 1,
    *,
    seed: int | None = None,
    threads: int = 1,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    **options: Any,
) -> VecEnv:
    """`num_envs` games for `MaskablePPO`. `options` are those of `Canfield-v0`.

    Deals come from the training stream, and no two seeds share any. An episode's last `info`
    holds `episode`, as under SB3's `Monitor`.
    """
    step_limit = 0
    if max_episode_steps is not None:
        step_limit = whole_number("max_episode_steps", max_episode_steps, 1)
    episodes = EpisodeBatch(
        Settings.choose(**options), num_envs, threads=threads, step_limit=step_limit
    )
    env = CanfieldVecEnv(episodes, common.checked_render_mode(render_mode))
    env.seed(seed)
    return env


class CanfieldVecEnv(VecEnv):
    """A finished game is dealt again in the same step, as SB3 expects."""

    def __init__(self, episodes: EpisodeBatch, render_mode: str | None = None) -> None:
        self._episodes = episodes
        self._render_mode, self._renderer = render_mode, Renderer()
        self._masks: Array | None = None
        self._returns = np.zeros(episodes.count)
        self._lengths = np.zeros(episodes.count, np.int64)
        self._began = time.monotonic()
        super().__init__(episodes.count, common.observation_space(), gym.spaces.Discrete(ACTIONS))
        self.metadata: dict[str, Any] = {**self.metadata, "render_fps": common.RENDER_FPS}

    def seed(self, seed: int | None = None) -> list[int | None]:
        # SB3 would give env i the seed `seed + i`, and so nearly the same deals to seeds 0 and 1.
        first = common.checked_seed(seed)
        if first is None:
            first = int(np.random.default_rng().integers(2**63))
        self._seeds = [first << 32 | row for row in range(self.num_envs)]
        return self._seeds

    def reset(self) -> Array:
        games = []
        for options in self._options:
            common.check_option_names(options, ("deal", "moves"))
            deal, moves = options.get("deal"), options.get("moves")
            games.append(common.requested_game(self._episodes, deal, moves))
        for row, (seed, game) in enumerate(zip(self._seeds, games, strict=True)):
            if seed is not None:
                self._episodes.set_stream(row, stream_key("train", seed))
            if game is not None:
                self._episodes.resume(row, game)
        self._episodes.deal(np.flatnonzero([game is None for game in games]))
        self._reset_seeds()
        self._reset_options()
        self._returns[:] = self._lengths[:] = 0
        shown = self._show()
        self.reset_infos = _infos(shown)
        return shown.observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        self._current_masks()
        shown = self._advance(self._actions)
        ended = shown.terminated | shown.truncated
        self._returns += shown.rewards
        self._lengths += 1
        infos, rows = _infos(shown), np.flatnonzero(ended)
        for row in rows.tolist():
            infos[row]["terminal_observation"] = shown.observations[row].copy()
            infos[row]["episode"] = {
                "r": float(self._returns[row]),
                "l": int(self._lengths[row]),
                "t": time.monotonic() - self._began,
            }
        self._returns[rows] = self._lengths[rows] = 0
        self._episodes.deal(rows)
        self._episodes.show(rows, into=shown)
        self._present(shown)
        return shown.observations, shown.rewards.astype(np.float32), ended, infos

    def action_masks(self) -> Array:
        """1 for each action on offer in each env, as int8."""
        return self._current_masks().copy()

    def close(self) -> None:
        self._episodes.close()
        self._renderer.close()

    def get_images(self) -> list[Any]:
        return self._rendered("rgb_array")

    def render(self, mode: str | None = None) -> Any:
        """As in SB3, `rgb_array` gives one picture of all the games; `ansi` gives one text."""
        mode = mode or self._render_mode
        if mode == "ansi":
            return "\n\n".join(self._rendered(mode))
        return self._rendered(mode)[0] if mode == "human" else super().render(mode)

    def has_attr(self, attr_name: str) -> bool:
        return attr_name in ("render", *self._methods()) or super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "render_mode":
            value = self._render_mode
        elif attr_name in ("observation_space", "action_space", "metadata"):
            value = getattr(self, attr_name)
        else:
            raise AttributeError(f"the envs of a batch have no attribute {attr_name!r}")
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise CanfieldError(
            f"cannot set {attr_name!r}: a batch's options are fixed when it is made"
        )

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "render":
            pictures = self._rendered(self._render_mode)
            return [pictures[index] for index in self._get_indices(indices)]
        methods = self._methods()
        if method_name not in methods:
            raise unknown_name("method of an env", method_name, methods)
        self._current_masks()
        rows, method = range(self.num_envs), methods[method_name]
        return [method(rows[index], *args, **kwargs) for index in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        # SB3's evaluation asks for `Monitor`, to learn whether `info["episode"]` is there.
        monitor = wrapper_class.__name__ == "Monitor"
        return [monitor for _ in self._get_indices(indices)]

    def _advance(self, actions: Array) -> Step:
        return self._episodes.step(actions)

    def _show(self) -> Step:
        shown = self._episodes.show()
        self._present(shown)
        return shown

    def _present(self, shown: Step) -> None:
        self._masks = shown.masks
        if self._render_mode == "human":
            self.render()

    def _rendered(self, mode: str | None) -> list[Any]:
        self._current_masks()
        if mode is None:
            return [None] * self.num_envs
        return list(self._renderer.render(self._episodes, mode, self.metadata["render_fps"]))

    def _current_masks(self) -> Array:
        if self._masks is None:
            raise gym.error.ResetNeeded("there are no games yet: call reset() first")
        return self._masks

    def _methods(self) -> dict[str, Any]:
        """The methods of a single env, each with the env's row as its first argument."""
        episodes = self._episodes
        return {
            "action_masks": lambda row: self._current_masks()[row].copy(),
            "describe": lambda row, action: episodes.describe(row, common.checked_action(action)),
            "action_of": episodes.action_of,
            "record": episodes.record,
        }


def _infos(shown: Step) -> list[dict[str, Any]]:
    cut_short = shown.truncated & ~shown.terminated
    columns = (
        column.tolist() for column in (shown.won, shown.illegal, shown.cards_home, cut_short)
    )
    return [
        {
            "is_success": won,
            "illegal_action": illegal,
            "cards_home": home,
            "TimeLimit.truncated": cut,
        }
        for won, illegal, home, cut in zip(*columns, strict=True)
    ]
