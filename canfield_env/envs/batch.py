"""Kernels over many tables."""

from typing import NamedTuple

import numpy as np

from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.bits import count
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.structs import Array
from canfield_env.envs.episode import (
    PLAYING,
    WON,
    Table,
    accepts,
    deal_from_stream,
    is_terminated,
    step,
)
from canfield_env.envs.layout import OBSERVATION_SIZE
from canfield_env.envs.observation import observe, write_mask
from canfield_env.envs.workers import begin_share, claim, end_share


class Step(NamedTuple):
    """What a step shows of each table."""

    observations: Array
    masks: Array
    rewards: Array
    terminated: Array
    truncated: Array
    won: Array
    illegal: Array
    cards_home: Array


def blank_step(tables: int) -> Step:
    """New arrays every time: a buffer reused between steps silently corrupts training."""
    return Step(
        observations=np.empty((tables, OBSERVATION_SIZE), np.uint8),
        masks=np.empty((tables, ACTIONS), np.int8),
        rewards=np.zeros(tables, np.float64),
        terminated=np.empty(tables, np.bool_),
        truncated=np.empty(tables, np.bool_),
        won=np.empty(tables, np.bool_),
        illegal=np.empty(tables, np.bool_),
        cards_home=np.empty(tables, np.int64),
    )


@kernel
def take_action(table: Table, history: Array, log: Array, action: int) -> float:
    """`step`, with the action logged: as its complement if it made no move."""
    if table.ending != PLAYING:
        table.illegal = False
        return 0.0
    log[table.steps] = action if accepts(table, action) and not table.no_move else ~action
    return step(table, history, action)


@inline
def _show(table: Table, shown: Step, row: int) -> None:
    observe(table, shown.observations[row])
    write_mask(table, shown.masks[row])
    shown.terminated[row] = is_terminated(table)
    shown.truncated[row] = table.truncated
    shown.won[row] = table.ending == WON
    shown.illegal[row] = table.illegal
    shown.cards_home[row] = count(table.position.home)


@kernel
def show_tables(tables: Array, rows: Array, shown: Step) -> None:
    for row in rows:
        _show(tables[row], shown, row)


@kernel
def deal_tables(tables: Array, histories: Array, rows: Array) -> None:
    for row in rows:
        deal_from_stream(tables[row], histories[row])


@kernel
def step_share(
    job: Array,
    previous_job: Array,
    thread: int,
    tables: Array,
    histories: Array,
    logs: Array,
    actions: Array,
    redeal: bool,
    shown: Step,
) -> None:
    """One thread's share of a step. With `redeal`, a finished table starts its next game."""
    begin_share(previous_job, thread)
    done = 0
    first, end = claim(job, len(tables), thread)
    while first < end:
        for row in range(first, end):
            table = tables[row]
            if redeal and table.ending != PLAYING:
                deal_from_stream(table, histories[row])
            else:
                shown.rewards[row] = take_action(table, histories[row], logs[row], actions[row])
            _show(table, shown, row)
        done += end - first
        first, end = claim(job, len(tables), thread)
    end_share(job, len(tables), done, thread)


@kernel
def step_first_table(
    tables: Array, histories: Array, logs: Array, action: int, observation: Array, mask: Array
) -> tuple[float, bool, bool, bool, int]:
    """A lone table's step, with the fewest arguments, as passing them is most of its cost."""
    table = tables[0]
    reward = take_action(table, histories[0], logs[0], action)
    observe(table, observation)
    write_mask(table, mask)
    won = table.ending == WON
    return reward, is_terminated(table), won, table.illegal, count(table.position.home)


@kernel
def first_outside(actions: Array) -> int:
    """The first row whose action is outside the space, or -1."""
    for row in range(len(actions)):
        if not 0 <= actions[row] < ACTIONS:
            return row
    return -1


@kernel
def first_refused(tables: Array, actions: Array) -> int:
    """The first row whose game goes on and whose action is masked, or -1."""
    for row in range(len(tables)):
        if tables[row].ending == PLAYING and not accepts(tables[row], actions[row]):
            return row
    return -1
