"""The games that a recipe trains on: forced moves skipped, the reward shaped, the state saved."""

import numpy as np

from canfield_env.engine.actions import DESTINATIONS, DRAW, action_for
from canfield_env.engine.bits import count, lowest
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.structs import Array
from canfield_env.envs.batch import Step, take_action
from canfield_env.envs.episode import PLAYING, WIN_REWARD, Table
from canfield_env.envs.tables import Tables
from canfield_env.settings import Settings
from canfield_train.sb3_env import CanfieldVecEnv

_NO_ACTION = -1


class TrainingGames(CanfieldVecEnv):
    """`progress_reward` scales all reward but the win; `step_cost` is for steps of no progress."""

    def __init__(self, settings: Settings, envs: int, skip_forced: bool, step_cost: float) -> None:
        self._own_tables = _TrainingTables(settings, envs)
        self._skip_forced, self._step_cost = skip_forced, step_cost
        self.progress_reward = 1.0
        super().__init__(self._own_tables)

    def state(self) -> dict[str, Array]:
        """The games in progress, and each one's place in its stream of deals."""
        return self._own_tables.state() | {"returns": self._returns, "lengths": self._lengths}

    def restore(self, state: dict[str, Array]) -> Array:
        """Go back to a `state`, and return the observations."""
        self._own_tables.restore(state)
        self._returns[:], self._lengths[:] = state["returns"], state["lengths"]
        self._reset_seeds()
        return self._show().observations

    def _advance(self, actions: Array) -> Step:
        rewards, idle_steps = self._own_tables.play(actions, self._skip_forced)
        shown = self._tables.show()
        win = WIN_REWARD * shown.won
        shown.rewards[:] = win + self.progress_reward * (rewards - win)
        shown.rewards[:] -= self._step_cost * idle_steps
        return shown


class _TrainingTables(Tables):
    def play(self, actions: Array, skip_forced: bool) -> tuple[Array, Array]:
        """Each table's reward and steps without progress, over its action and any forced after."""
        waiting = self._checked(actions).copy()
        rewards, idle_steps = np.zeros(self.count), np.zeros(self.count, np.int64)
        while True:
            self._make_room()
            forced = _play(self._tables, self._histories, self._logs, waiting, rewards, idle_steps)
            if not (forced and skip_forced):
                return rewards, idle_steps

    def state(self) -> dict[str, Array]:
        tables = self._tables.view(np.uint8)
        return {"tables": tables, "histories": self._histories, "logs": self._logs}

    def restore(self, state: dict[str, Array]) -> None:
        self._tables.view(np.uint8)[:] = state["tables"]
        self._histories, self._logs = state["histories"].copy(), state["logs"].copy()
        self._room = 0


@kernel
def _play(
    tables: Array, histories: Array, logs: Array, waiting: Array, rewards: Array, idle_steps: Array
) -> int:
    """Take the `waiting` actions, put the forced ones in their place, and count those."""
    forced = 0
    for row in range(len(tables)):
        if waiting[row] != _NO_ACTION:
            table = tables[row]
            rewards[row] += take_action(table, histories[row], logs[row], waiting[row])
            idle_steps[row] += table.stall > 0
            waiting[row] = _only_action(table) if table.ending == PLAYING else _NO_ACTION
            forced += waiting[row] != _NO_ACTION
    return forced


@inline
def _only_action(table: Table) -> int:
    action, choices = DRAW, 1 if table.draw_offered else 0
    for destination in range(DESTINATIONS):
        cards = table.offered[destination]
        if cards:
            action = action_for(lowest(cards), destination)
            choices += count(cards)
    return action if choices == 1 else _NO_ACTION
