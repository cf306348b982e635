"""Ending the training games that are as good as won, so that the steps go to the open ones."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from canfield_train.training.shaped_env import ShapedVecEnv

# One game in so many is always played out, or the value would have only itself to learn from.
PLAYED_OUT = 8


class Adjudication(BaseCallback):
    """A game ends once its value reaches `threshold` of the best return, and earns that value."""

    def __init__(self, games: ShapedVecEnv, threshold: float) -> None:
        super().__init__()
        self._games, self._threshold = games, threshold

    def _on_rollout_start(self) -> None:
        self._best_returns = self._games.best_returns()

    def _on_step(self) -> bool:
        """SB3 stores the arrays of `locals` after this, so they are changed in place."""
        games, step = self._games, self.locals
        values = step["values"].cpu().numpy().ravel()
        sure = values >= self._threshold * self._best_returns
        may_end = (games.deals_played() + np.arange(games.num_envs)) % PLAYED_OUT != 0
        rows = np.flatnonzero(sure & may_end & ~step["dones"])
        step["rewards"][rows], step["dones"][rows] = values[rows], True
        step["new_obs"][rows] = games.deal_again(rows)
        self._best_returns = games.best_returns()
        return True
