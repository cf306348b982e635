"""The training environment: shaped rewards, skipped forced moves and checkpoints."""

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


class TrainingEnv(CanfieldVecEnv):
    """The vector environment that a recipe trains on.

    Args:
        settings: The game. The reward `cards` is its own score, and is never shaped.
        envs: How many games are played side by side.
        skip_forced: Whether a step also plays the following moves that are the only legal one.
        step_cost: Is taken off the reward for each move without progress.

    Attributes:
        progress_reward: Scales all reward but that for a win.
    """

    def __init__(self, settings: Settings, envs: int, skip_forced: bool, step_cost: float) -> None:
        self._skip_forced, self._step_cost = skip_forced, step_cost
        self.progress_reward = 1.0
        super().__init__(EpisodeBatch(settings, envs))

    def best_returns(self) -> Array:
        """Return what each game would still earn if it were won with progress at every move."""
        positions = self.episodes.field("position")
        home = np.unpackbits(positions["home"].copy()[:, None].view(np.uint8), axis=1).sum(axis=1)
        reward = self.episodes.settings.reward
        if reward != "progress":
            return np.where(reward == "cards", (CARDS - home) / CARDS, WIN_REWARD)
        for_reserve = REWARD_PER_RESERVE_CARD * positions["reserve"]
        for_home = REWARD_PER_CARD_HOME * (CARDS - home)
        return np.asarray(WIN_REWARD + self.progress_reward * (for_reserve + for_home))

    def deal_again(self, rows: Array) -> Array:
        """Replace the games in `rows` with new ones, and return their observations."""
        self._returns[rows] = self._lengths[rows] = 0
        self.episodes.deal(rows)
        step = self.episodes.observe_all(rows)
        self._current_masks()[rows] = step.masks[rows]
        return step.observations[rows]

    def state(self) -> dict[str, Array]:
        """Return the games in progress, for a checkpoint.

        Each array has shape (envs,), but `actions` holds those of all the games, end to end.
        """
        episodes = self.episodes
        return {name: episodes.field(name) for name in ("stream", "dealt", "steps")} | {
            "actions": np.concatenate([episodes.actions_of(row) for row in range(self.num_envs)]),
            "returns": self._returns,
            "lengths": self._lengths,
        }

    def restore(self, state: dict[str, Array]) -> Array:
        """Go back to a `state`, and return the observations.

        The games are replayed, so no file can give a kernel an impossible position.
        """
        episodes, steps = self.episodes, state["steps"]
        episodes.set_stream(slice(None), state["stream"], state["dealt"] - 1)
        episodes.deal(np.arange(self.num_envs))
        firsts = steps.cumsum() - steps
        for step in range(steps.max()):
            playing, actions = steps > step, np.zeros(self.num_envs, np.int64)
            actions[playing] = state["actions"][firsts[playing] + step]
            episodes.advance(np.where(playing, episodes.checked(actions), NOTHING))
            if (episodes.finished | episodes.field("illegal")).any():
                raise CanfieldError("its actions cannot be played in this run's games")
        self._returns[:], self._lengths[:] = state["returns"], state["lengths"]
        self._reset_seeds()
        return self._present(episodes.observe_all())

    def _advance(self, actions: Array) -> Step:
        """Play the actions and any forced moves after them, and shape the sum of their rewards."""
        episodes = self.episodes
        actions, step = episodes.checked(actions), blank_step(episodes.encoding, self.num_envs)
        rewards, idle_moves = np.zeros(self.num_envs), np.zeros(self.num_envs)
        rows = np.arange(self.num_envs)
        while len(rows):
            rewards += episodes.advance(actions)
            idle_moves[rows] += episodes.field("stall")[rows] > 0
            episodes.observe_all(rows, into=step)
            forced = (step.masks[rows].sum(axis=1, dtype=np.int8) == 1) & ~step.terminated[rows]
            rows = rows[forced & self._skip_forced]
            actions[:] = NOTHING
            actions[rows] = step.masks[rows].argmax(axis=1)
        if episodes.settings.reward != "cards":
            win = WIN_REWARD * step.won
            rewards = win + self.progress_reward * (rewards - win) - self._step_cost * idle_moves
        step.rewards[:] = rewards
        return step
