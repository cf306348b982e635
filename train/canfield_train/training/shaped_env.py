"""The games that a recipe trains on: forced moves skipped, the reward shaped, the state saved."""

import numpy as np

from canfield_env.engine.actions import DESTINATIONS, DRAW, action_for
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.episode import PLAYING, WIN_REWARD, EpisodeState
from canfield_env.envs.kernels import Step, take_action
from canfield_env.envs.settings import Settings
from canfield_env.jit.bits import count, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_train.training.sb3_env import CanfieldVecEnv

_NO_ACTION = -1


class ShapedVecEnv(CanfieldVecEnv):
    """`progress_reward` scales all reward but the win; `step_cost` is for steps of no progress."""

    def __init__(self, settings: Settings, envs: int, skip_forced: bool, step_cost: float) -> None:
        self._own_episodes = _ShapedBatch(settings, envs)
        self._skip_forced, self._step_cost = skip_forced, step_cost
        self.progress_reward = 1.0
        super().__init__(self._own_episodes)

    def state(self) -> dict[str, Array]:
        """The games in progress, and each one's place in its stream of deals."""
        return self._own_episodes.state() | {"returns": self._returns, "lengths": self._lengths}

    def restore(self, state: dict[str, Array]) -> Array:
        """Go back to a `state`, and return the observations."""
        self._own_episodes.restore(state)
        self._returns[:], self._lengths[:] = state["returns"], state["lengths"]
        self._reset_seeds()
        return self._show().observations

    def _advance(self, actions: Array) -> Step:
        rewards, idle_steps = self._own_episodes.play(actions, self._skip_forced)
        shown = self._episodes.show()
        win = WIN_REWARD * shown.won
        shown.rewards[:] = win + self.progress_reward * (rewards - win)
        shown.rewards[:] -= self._step_cost * idle_steps
        return shown


class _ShapedBatch(EpisodeBatch):
    def play(self, actions: Array, skip_forced: bool) -> tuple[Array, Array]:
        """Each game's reward and steps without progress, over its action and any forced after."""
        waiting = self._checked(actions).copy()
        rewards, idle_steps = np.zeros(self.count), np.zeros(self.count, np.int64)
        while True:
            self._make_room()
            forced = _play(
                self._episodes, self._histories, self._logs, waiting, rewards, idle_steps
            )
            if not (forced and skip_forced):
                return rewards, idle_steps

    def state(self) -> dict[str, Array]:
        episodes = self._episodes.view(np.uint8)
        return {"episodes": episodes, "histories": self._histories, "logs": self._logs}

    def restore(self, state: dict[str, Array]) -> None:
        self._episodes.view(np.uint8)[:] = state["episodes"]
        self._histories, self._logs = state["histories"].copy(), state["logs"].copy()
        self._room = 0


@kernel
def _play(
    episodes: Array,
    histories: Array,
    logs: Array,
    waiting: Array,
    rewards: Array,
    idle_steps: Array,
) -> int:
    """Take the `waiting` actions, put the forced ones in their place, and count those."""
    forced = 0
    for row in range(len(episodes)):
        if waiting[row] != _NO_ACTION:
            episode = episodes[row]
            rewards[row] += take_action(episode, histories[row], logs[row], waiting[row])
            idle_steps[row] += episode.stall > 0
            waiting[row] = _only_action(episode) if episode.ending == PLAYING else _NO_ACTION
            forced += waiting[row] != _NO_ACTION
    return forced


@inline
def _only_action(episode: EpisodeState) -> int:
    action, choices = DRAW, 1 if episode.draw_offered else 0
    for destination in range(DESTINATIONS):
        cards = episode.offered[destination]
        if cards:
            action = action_for(lowest(cards), destination)
            choices += count(cards)
    return action if choices == 1 else _NO_ACTION
