"""Kernels over many episodes."""

from typing import NamedTuple

import numpy as np

from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.encodings.card_features import OBSERVATION_SIZE
from canfield_env.envs.encodings.cards import observe, write_mask
from canfield_env.envs.episode import (
    PLAYING,
    WON,
    EpisodeState,
    accepts,
    deal_from_stream,
    is_terminated,
    step,
)
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.jit.threads import begin_share, claim, end_share


class Step(NamedTuple):
    """What a step shows of each episode."""

    observations: Array
    masks: Array
    rewards: Array
    terminated: Array
    truncated: Array
    won: Array
    illegal: Array
    cards_home: Array


def blank_step(episodes: int) -> Step:
    """New arrays every time: a buffer reused between steps silently corrupts training."""
    return Step(
        observations=np.empty((episodes, OBSERVATION_SIZE), np.uint8),
        masks=np.empty((episodes, ACTIONS), np.int8),
        rewards=np.zeros(episodes, np.float64),
        terminated=np.empty(episodes, np.bool_),
        truncated=np.empty(episodes, np.bool_),
        won=np.empty(episodes, np.bool_),
        illegal=np.empty(episodes, np.bool_),
        cards_home=np.empty(episodes, np.int64),
    )


@kernel
def take_action(episode: EpisodeState, history: Array, log: Array, action: int) -> float:
    """`step`, with the action logged: as its complement if it made no move."""
    if episode.ending != PLAYING:
        episode.illegal = False
        return 0.0
    log[episode.steps] = action if accepts(episode, action) and not episode.no_move else ~action
    return step(episode, history, action)


@inline
def _show(episode: EpisodeState, shown: Step, row: int) -> None:
    observe(episode, shown.observations[row])
    write_mask(episode, shown.masks[row])
    shown.terminated[row] = is_terminated(episode)
    shown.truncated[row] = episode.truncated
    shown.won[row] = episode.ending == WON
    shown.illegal[row] = episode.illegal
    shown.cards_home[row] = count(episode.position.home)


@kernel
def show_episodes(episodes: Array, rows: Array, shown: Step) -> None:
    for row in rows:
        _show(episodes[row], shown, row)


@kernel
def deal_episodes(episodes: Array, histories: Array, rows: Array) -> None:
    for row in rows:
        deal_from_stream(episodes[row], histories[row])


@kernel
def step_share(
    job: Array,
    previous_job: Array,
    thread: int,
    episodes: Array,
    histories: Array,
    logs: Array,
    actions: Array,
    redeal: bool,
    shown: Step,
) -> None:
    """One thread's share of a step. With `redeal`, a finished episode starts its next game."""
    begin_share(previous_job, thread)
    done = 0
    first, end = claim(job, len(episodes), thread)
    while first < end:
        for row in range(first, end):
            episode = episodes[row]
            if redeal and episode.ending != PLAYING:
                deal_from_stream(episode, histories[row])
            else:
                shown.rewards[row] = take_action(episode, histories[row], logs[row], actions[row])
            _show(episode, shown, row)
        done += end - first
        first, end = claim(job, len(episodes), thread)
    end_share(job, len(episodes), done, thread)


@kernel
def step_first_episode(
    episodes: Array, histories: Array, logs: Array, action: int, observation: Array, mask: Array
) -> tuple[float, bool, bool, bool, int]:
    """A lone episode's step, with the fewest arguments, as passing them is most of its cost."""
    episode = episodes[0]
    reward = take_action(episode, histories[0], logs[0], action)
    observe(episode, observation)
    write_mask(episode, mask)
    won = episode.ending == WON
    return reward, is_terminated(episode), won, episode.illegal, count(episode.position.home)


@kernel
def first_outside(actions: Array) -> int:
    """The first row whose action is outside the space, or -1."""
    for row in range(len(actions)):
        if not 0 <= actions[row] < ACTIONS:
            return row
    return -1


@kernel
def first_refused(episodes: Array, actions: Array) -> int:
    """The first row whose game goes on and whose action is masked, or -1."""
    for row in range(len(episodes)):
        if episodes[row].ending == PLAYING and not accepts(episodes[row], actions[row]):
            return row
    return -1
