"""The games that a recipe trains on: forced moves skipped, the reward shaped, the state saved."""

import numpy as np

from canfield_env.engine.pack import CARDS
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.episode import (
    NOTHING,
    REWARD_PER_CARD_HOME,
    REWARD_PER_RESERVE_CARD,
    WIN_REWARD,
)
from canfield_env.envs.kernels import Step, blank_step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_train.sb3_env import CanfieldVecEnv


class ShapedVecEnv(CanfieldVecEnv):
    """`progress_reward` scales all reward but the win; `step_cost` is for steps of no progress.

    The reward `cards` is the game's own score, and is not shaped.
    """

    def __init__(self, settings: Settings, envs: int, skip_forced: bool, step_cost: float) -> None:
        self.skip_forced, self._step_cost = skip_forced, step_cost
        self.progress_reward = 1.0
        super().__init__(EpisodeBatch(settings, envs))

    def observe(self, view: str) -> Array:
        return self.episodes.observe(view)

    def deals_played(self) -> Array:
        return self.episodes.field("dealt")

    def best_returns(self) -> Array:
        """What each game would yet earn if it were won with no idle step."""
        positions = self.episodes.field("position")
        home = np.unpackbits(positions["home"].copy()[:, None].view(np.uint8), axis=1).sum(axis=1)
        reward = self.episodes.settings.reward
        if reward != "progress":
            return np.where(reward == "cards", (CARDS - home) / CARDS, WIN_REWARD)
        progress = REWARD_PER_RESERVE_CARD * positions["reserve"] + REWARD_PER_CARD_HOME * (
            CARDS - home
        )
        return np.asarray(WIN_REWARD + self.progress_reward * progress)

    def deal_again(self, rows: Array) -> Array:
        """Give up these games for new ones, and return their observations."""
        self._returns[rows] = self._lengths[rows] = 0
        self.episodes.deal(rows)
        shown = self.episodes.show(rows)
        self._current_masks()[rows] = shown.masks[rows]
        return shown.observations[rows]

    def state(self) -> dict[str, Array]:
        """Each game's place in its stream of deals, and its actions so far, end to end."""
        episodes = self.episodes
        return {name: episodes.field(name) for name in ("stream", "dealt", "steps")} | {
            "actions": np.concatenate([episodes.actions_of(row) for row in range(self.num_envs)]),
            "returns": self._returns,
            "lengths": self._lengths,
        }

    def restore(self, state: dict[str, Array]) -> Array:
        """Go back to a `state`, and return the observations.

        The games are played again, so no file can put a kernel into a position that cannot be.
        """
        episodes, steps, actions = self.episodes, *self._checked(state)
        episodes.set_stream(slice(None), state["stream"], state["dealt"] - 1)
        episodes.deal(np.arange(self.num_envs))
        firsts = steps.cumsum() - steps
        for step in range(steps.max()):
            rows, taken = np.flatnonzero(steps > step), np.full(self.num_envs, NOTHING)
            taken[rows] = actions[firsts[rows] + step]
            episodes.advance(taken)
            if (episodes.finished | episodes.field("illegal")).any():
                raise CanfieldError("games.actions cannot be played in this run's games")
        self._returns[:], self._lengths[:] = state["returns"], state["lengths"]
        self._reset_seeds()
        return self._present(episodes.show())

    def _checked(self, state: dict[str, Array]) -> tuple[Array, Array]:
        for name, like in self.state().items():
            if name not in state:
                raise CanfieldError(f"games.{name} is missing")
            shape = (state["steps"].sum(),) if name == "actions" else like.shape
            if (state[name].dtype, state[name].shape) != (like.dtype, shape):
                raise CanfieldError(f"games.{name} is not {like.dtype} of shape {shape}")
        steps, actions = state["steps"], state["actions"]
        if steps.min() < 0 or steps.max() > len(actions) or not np.isfinite(state["returns"]).all():
            raise CanfieldError("games.steps or games.returns is out of range")
        if actions.max(initial=0) >= self.episodes.encoding.actions:
            raise CanfieldError("games.actions is out of range")
        return steps, actions

    def _advance(self, actions: Array) -> Step:
        episodes = self.episodes
        waiting, shown = episodes.checked(actions), blank_step(episodes.encoding, self.num_envs)
        rewards, idle_steps = np.zeros(self.num_envs), np.zeros(self.num_envs)
        rows = np.arange(self.num_envs)
        while len(rows):
            rewards += episodes.advance(waiting)
            idle_steps[rows] += episodes.field("stall")[rows] > 0
            episodes.show(rows, into=shown)
            forced = (shown.masks[rows].sum(axis=1, dtype=np.int8) == 1) & ~shown.terminated[rows]
            rows, waiting[:] = rows[forced & self.skip_forced], NOTHING
            waiting[rows] = shown.masks[rows].argmax(axis=1)
        if episodes.settings.reward != "cards":
            win = WIN_REWARD * shown.won
            rewards = win + self.progress_reward * (rewards - win) - self._step_cost * idle_steps
        shown.rewards[:] = rewards
        return shown
