"""Kernels over many episodes. They are written for `cards`, and compiled for each encoding."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from canfield_env.engine.actions import ACTIONS
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.shuffle import random_below
from canfield_env.envs.encodings.card_features import OBSERVATION_SIZE
from canfield_env.envs.encodings.cards import move_of, observe
from canfield_env.envs.encodings.registry import ENCODINGS, Encoding
from canfield_env.envs.episode import (
    NOTHING,
    PLAYING,
    WON,
    EpisodeState,
    accepts,
    deal_next,
    is_terminated,
    take_action,
)
from canfield_env.jit.bits import below, count
from canfield_env.jit.compiler import inline, kernel, specialised
from canfield_env.jit.prefetch import CACHE_LINE, prefetch
from canfield_env.jit.structs import Array
from canfield_env.jit.threads import begin_share, claim, end_share

# A step waits for memory, as a large batch's observations push all else out of the cache.
_ROWS_AHEAD = 2
_EPISODE_BYTES = EpisodeState.dtype.fields["stream"][1]  # type: ignore[index]
_HISTORY_BYTES = 3 * CACHE_LINE

_BOOL, _INT8, _INT64 = map(np.dtype, (np.bool_, np.int8, np.int64))  # converted once, not each step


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


def blank_step(encoding: Encoding, rows: int, observations: Array | None = None) -> Step:
    """New arrays by default: a buffer that is reused unasked silently corrupts training."""
    if observations is None:
        observations = np.empty((rows, len(encoding.high)), encoding.high.dtype)
    return Step(
        observations,
        np.empty((rows, encoding.actions), _INT8),
        np.zeros(rows),
        np.empty(rows, _BOOL),
        np.empty(rows, _BOOL),
        np.empty(rows, _BOOL),
        np.empty(rows, _BOOL),
        np.empty(rows, _INT64),
    )


class Kernels(NamedTuple):
    """The functions of these names below, with one encoding's `observe`, `move_of` and sizes."""

    show: Any
    step_share: Any
    step_first: Any
    advance: Any
    first_masked: Any


@cache
def kernels_for(encoding: str) -> Kernels:
    chosen = ENCODINGS[encoding]
    own: dict[str, Any] = {"observe": chosen.observe, "move_of": chosen.move_of}
    own |= {"OBSERVATION_SIZE": chosen.high.nbytes, "ACTIONS": chosen.actions}
    templates = show, step_share, step_first, advance, first_masked
    return Kernels(*(specialised(template, encoding, own) for template in templates))


def show(episodes: Array, rows: Array, shown: Step) -> None:
    for row in rows:
        observe(episodes[row], shown.observations[row], shown.masks[row])
        _report(episodes[row], shown, row)


def step_share(
    job: Array,
    previous_job: Array,
    thread: int,
    episodes: Array,
    histories: Array,
    logs: Array,
    choices: Array,
    pool: Array,
    actions: Array,
    redeal: bool,
    shown: Step,
) -> bool:
    """One thread's share of a step. With `redeal`, a finished episode starts its next game."""
    begin_share(previous_job, thread)
    done = 0
    first, end = claim(job, len(episodes), thread)
    while first < end:
        for row in range(max(first, 0), end):  # so numba drops its tests for negative indexes
            episode, history, log, action = episodes[row], histories[row], logs[row], actions[row]
            _prefetch_ahead(episodes, histories, logs, shown, row)
            if redeal and episode.ending != PLAYING:
                deal_next(episode, history, log, choices, pool)
            else:
                move = move_of(episode, action)
                shown.rewards[row] = take_action(episode, history, log, action, move)
            observe(episode, shown.observations[row], shown.masks[row])
            _report(episode, shown, row)
        done += end - first
        first, end = claim(job, len(episodes), thread)
    return end_share(job, len(episodes), done, thread)


def step_first(
    episodes: Array, histories: Array, logs: Array, action: int, observation: Array, mask: Array
) -> tuple[float, bool, bool, bool, int]:
    """A lone episode's step, with the fewest arguments, as passing them is most of its cost.

    With the action `NOTHING` it only shows the game, so a first start needs no `show`.
    """
    episode, reward = episodes[0], 0.0
    if action != NOTHING:
        reward = take_action(episode, histories[0], logs[0], action, move_of(episode, action))
    observe(episode, observation, mask)
    won = episode.ending == WON
    return reward, is_terminated(episode), won, episode.illegal, count(episode.position.home)


def advance(episodes: Array, histories: Array, logs: Array, actions: Array, rewards: Array) -> None:
    """A step that shows nothing, and passes over the episodes whose action is `NOTHING`."""
    for row in range(len(episodes)):
        if actions[row] != NOTHING:
            move = move_of(episodes[row], actions[row])
            rewards[row] = take_action(episodes[row], histories[row], logs[row], actions[row], move)


def first_masked(episodes: Array, actions: Array) -> int:
    """The first row whose game goes on and whose action is masked, or -1."""
    for row in range(len(episodes)):
        move = move_of(episodes[row], actions[row])
        if episodes[row].ending == PLAYING and (move < 0 or not accepts(episodes[row], move)):
            return row
    return -1


@inline
def _prefetch_ahead(episodes: Array, histories: Array, logs: Array, shown: Step, row: int) -> None:
    """An episode comes first, as it says which parts of its history and its log are needed."""
    prefetch(episodes[row + 2 * _ROWS_AHEAD :], _EPISODE_BYTES)
    soon = np.uint64(min(row + _ROWS_AHEAD, len(episodes) - 1))
    episode: EpisodeState = episodes[soon]
    prefetch(histories[soon], _HISTORY_BYTES)
    prefetch(histories[soon, episode.remembered], 1)
    prefetch(logs[soon, episode.opening + episode.steps], 1)
    prefetch(shown.observations[row], OBSERVATION_SIZE)  # constant sizes need no loop
    prefetch(shown.masks[row], ACTIONS)


@inline
def _report(episode: EpisodeState, shown: Step, row: int) -> None:
    shown.terminated[row] = is_terminated(episode)
    shown.truncated[row] = episode.truncated
    shown.won[row] = episode.ending == WON
    shown.illegal[row] = episode.illegal
    shown.cards_home[row] = count(episode.position.home)


@kernel
def deal_rows(
    episodes: Array, histories: Array, logs: Array, choices: Array, pool: Array, rows: Array
) -> None:
    for row in rows:
        deal_next(episodes[row], histories[row], logs[row], choices, pool)


@kernel
def resample(episodes: Array, keys: Array, counters: Array) -> None:
    """Deal each row's unseen cards again, in an order that its key and its counter fix."""
    for row in range(len(episodes)):
        key = random_below(keys[row], counters[row], below(63))
        shuffle_unseen(episodes[row].position, episodes[row].deal, key)


@kernel
def first_outside(actions: Array, limit: int) -> int:
    """The first row whose action is outside the space, or -1."""
    for row in range(len(actions)):
        if not 0 <= actions[row] < limit:
            return row
    return -1
