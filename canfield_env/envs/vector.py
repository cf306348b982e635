"""The compiled batch as a Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from canfield_env.engine.actions import ACTIONS
from canfield_env.envs import common
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.envs.viewer import Renderer
from canfield_env.errors import CanfieldError, unknown_name, whole_number
from canfield_env.game.game import Game
from canfield_env.jit.structs import Array

Infos = dict[str, Any]


class CanfieldVectorEnv(VectorEnv[Array, Array, Array]):
    """Equal, step for step, to `SyncVectorEnv` over `CanfieldEnv`, whose options it takes.

    The reset options `deal` and `moves` may also be lists with one entry for each env.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        step_limit = 0
        if max_episode_steps is not None:
            step_limit = whole_number("max_episode_steps", max_episode_steps, 1)
        settings = Settings.choose(**options)
        self._episodes = EpisodeBatch(settings, num_envs, threads=threads, step_limit=step_limit)
        self._mode = _autoreset_mode(autoreset_mode)
        self._renderer = Renderer()
        self._started = False
        self.num_envs = self._episodes.count
        self.render_mode = common.checked_render_mode(render_mode)
        self.metadata = {
            "render_modes": list(common.RENDER_MODES),
            "render_fps": common.RENDER_FPS,
            "autoreset_mode": self._mode,
        }
        self.single_observation_space = common.observation_space()
        self.single_action_space = gym.spaces.Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, Infos]:
        options = options or {}
        common.check_option_names(options, ("deal", "moves", "reset_mask"))
        chosen = self._reset_mask(options.get("reset_mask"))
        rows = np.flatnonzero(chosen).tolist()
        seeds = self._seeds(seed)
        games = self._requested_games(rows, options.get("deal"), options.get("moves"))

        super().reset(seed=seeds[0])
        for row in rows:
            if seeds[row] is not None or not self._started:
                common.seed_stream(self._episodes, row, seeds[row])
            if game := games[row]:
                self._episodes.resume(row, game)
        self._episodes.deal(np.array([row for row in rows if not games[row]], np.int64))
        self._started = True
        if self.render_mode == "human":
            self.render()
        shown = self._episodes.show()
        return shown.observations, _infos_of(shown, chosen)

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, Infos]:
        episodes = self._in_play()
        if self._mode is AutoresetMode.DISABLED and episodes.finished.any():
            raise gym.error.ResetNeeded(
                f"env {episodes.finished.argmax()} has finished and autoreset is disabled: "
                "call reset(options={'reset_mask': ...}) first"
            )
        shown = episodes.step(actions, redeal=self._mode is AutoresetMode.NEXT_STEP)
        terminated, truncated, final = shown.terminated, shown.truncated, {}
        if self._mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            terminated, truncated, final = terminated.copy(), truncated.copy(), _final(shown, ended)
            rows = np.flatnonzero(ended)
            episodes.deal(rows)
            episodes.show(rows, into=shown)
        if self.render_mode == "human":
            self.render()
        return shown.observations, shown.rewards, terminated, truncated, _infos(shown) | final

    def render(self) -> Any:
        if self.render_mode is None:
            return (None,) * self.num_envs
        return self._renderer.render(self._in_play(), self.render_mode, self.metadata["render_fps"])

    def action_masks(self) -> Array:
        """1 for each action on offer in each env, as int8."""
        return self._in_play().show().masks

    def record(self, index: int) -> dict[str, Any]:
        """The record of one env's game so far."""
        return self._in_play().record(whole_number("index", index, 0, self.num_envs - 1))

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_renderer"):  # not if the options were refused
            self._episodes.close()
            self._renderer.close()

    def _in_play(self) -> EpisodeBatch:
        if not self._started:
            raise gym.error.ResetNeeded("there are no games yet: call reset() first")
        return self._episodes

    def _reset_mask(self, mask: Any) -> Array:
        if mask is None:
            return np.ones(self.num_envs, np.bool_)
        chosen = np.asarray(mask)
        if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
            raise CanfieldError(f"reset_mask must be {self.num_envs} bools, one for each env")
        if not (self._started or chosen.all()):
            raise gym.error.ResetNeeded("the first reset must be of every env")
        return chosen

    def _seeds(self, seed: Any) -> list[int | None]:
        if isinstance(seed, list | tuple | np.ndarray):
            return [common.checked_seed(each) for each in self._one_each("seed", seed)]
        first = common.checked_seed(seed)
        return [None if first is None else first + row for row in range(self.num_envs)]

    def _requested_games(self, rows: list[int], deal: Any, moves: Any) -> dict[int, Game | None]:
        deals = [deal] * self.num_envs
        if isinstance(deal, list | tuple | np.ndarray):
            deals = self._one_each("deal", deal)
        openings = [moves] * self.num_envs
        if isinstance(moves, list | tuple) and not all(isinstance(each, str) for each in moves):
            openings = self._one_each("moves", moves)
        games = {}
        for row in rows:
            try:
                games[row] = common.requested_game(self._episodes, deals[row], openings[row])
            except CanfieldError as error:
                raise CanfieldError(f"env {row}: {error}") from None
        return games

    def _one_each(self, name: str, values: Any) -> list[Any]:
        if len(values) != self.num_envs:
            raise CanfieldError(f"{name} has {len(values)} entries for {self.num_envs} envs")
        return list(values)


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise unknown_name("autoreset_mode", mode, [each.value for each in AutoresetMode]) from None


def info_arrays(shown: Step) -> Infos:
    return {
        "action_mask": shown.masks,
        "is_success": shown.won,
        "illegal_action": shown.illegal,
        "cards_home": shown.cards_home,
    }


def _infos(shown: Step) -> Infos:
    """The infos of every env, with the `_key` masks that say so."""
    infos = info_arrays(shown)
    present = np.ones((len(infos), len(shown.won)), np.bool_)
    return infos | {f"_{key}": present[index] for index, key in enumerate(infos)}


def _infos_of(shown: Step, chosen: Array) -> Infos:
    """A copy of the infos of the `chosen` envs, with zeros for the others."""
    infos = {}
    for key, values in info_arrays(shown).items():
        infos[key], infos[f"_{key}"] = np.zeros_like(values), chosen.copy()
        infos[key][chosen] = values[chosen]
    return infos


def _final(shown: Step, ended: Array) -> Infos:
    observations = np.full(len(ended), None, object)
    for row in np.flatnonzero(ended):
        observations[row] = shown.observations[row].copy()
    return {
        "final_obs": observations,
        "_final_obs": ended.copy(),
        "final_info": _infos_of(shown, ended),
        "_final_info": ended.copy(),
    }
