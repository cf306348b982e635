"""The compiled loops over a batch of episodes.

The functions that have no decorator are templates. They are written for the encoding `cards`, and
`kernels_for` compiles them with each encoding's own `observe` and `move_of`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.pack import random_below
from canfield_env.envs.encodings import ENCODINGS, Encoding
from canfield_env.envs.encodings.cards import move_of, observe
from canfield_env.envs.episode import (
    NOTHING,
    PLAYING,
    TRUNCATED,
    WON,
    EpisodeState,
    deal_next,
    is_terminated,
    is_unmasked,
    take_action,
)
from canfield_env.jit.bits import below, count
from canfield_env.jit.compiler import inline, kernel, specialised
from canfield_env.jit.simd import CACHE_LINE, prefetch
from canfield_env.jit.structs import Array
from canfield_env.jit.threads import begin_share, claim_chunk, end_share

# Prefetching pays, because a large batch's observations push all else out of the CPU's cache.
_ROWS_AHEAD = 3
_EPISODE_BYTES = EpisodeState.dtype.fields["stream"][1]  # type: ignore[index]
_HISTORY_BYTES = 2 * CACHE_LINE

_BOOL, _INT8, _INT64 = map(np.dtype, (np.bool_, np.int8, np.int64))  # converted once, not each step


class Step(NamedTuple):
    """The output of a step, with a row for each episode."""

    observations: Array  # (rows, observation size), uint8 or float32 by the encoding
    masks: Array  # (rows, actions), int8
    rewards: Array  # (rows,), float64
    terminated: Array  # (rows,), bool
    truncated: Array  # (rows,), bool
    won: Array  # (rows,), bool
    illegal: Array  # (rows,), bool: whether the action was masked
    cards_home: Array  # (rows,), int64


def blank_step(encoding: Encoding, rows: int, observations: Array | None = None) -> Step:
    """Allocate a `Step` for a kernel to fill. Its `observations` may be an existing array.

    Reusing a buffer is never the default, as it silently corrupts a trainer that keeps it.
    """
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
    """The templates below, compiled for one encoding."""

    observe_rows: Any
    step_share: Any
    step_single: Any
    advance: Any
    first_masked: Any


@cache
def kernels_for(encoding: str) -> Kernels:
    """Return an encoding's kernels. Each is compiled when it is first called."""
    chosen = ENCODINGS[encoding]
    replacements = {
        "observe": chosen.observe,
        "move_of": chosen.move_of,
    }
    templates = observe_rows, step_share, step_single, advance, first_masked
    return Kernels(*(specialised(template, encoding, replacements) for template in templates))


def observe_rows(episodes: Array, rows: Array, out: Step) -> None:
    """Write the observation, the mask and the outcome of each of `rows` into `out`."""
    for row in rows:
        observe(episodes[row], out.observations[row], out.masks[row])
        _write_outcome(episodes[row], out, row)


def step_share(
    job: Array,
    previous_job: Array,
    thread: int,
    episodes: Array,
    histories: Array,
    logs: Array,
    rule_options: Array,
    pool: Array,
    actions: Array,
    redeal: bool,
    out: Step,
) -> None:
    """Take one thread's share of a step of all episodes, for `Workers.run`.

    With `redeal`, an episode that had finished starts its next game in place of the step.
    """
    begin_share(previous_job, thread)
    done = 0
    first, end = claim_chunk(job, len(episodes), thread)
    while first < end:
        rows = range(np.uint64(first), np.uint64(end))  # so numba tests for no negative index
        for row in rows:
            episode, history, log, action = episodes[row], histories[row], logs[row], actions[row]
            _prefetch_ahead(episodes, histories, logs, np.int64(row))  # type: ignore[arg-type]
            if redeal and episode.ending != PLAYING:
                deal_next(episode, history, log, rule_options, pool)
            else:
                move = move_of(episode, action)
                out.rewards[row] = take_action(episode, history, log, action, move)
        for row in rows:  # a loop of its own is faster, as it has next to no branches
            observe(episodes[row], out.observations[row], out.masks[row])
            _write_outcome(episodes[row], out, row)
        done += end - first
        first, end = claim_chunk(job, len(episodes), thread)
    end_share(job, len(episodes), done, thread)


def step_single(
    episodes: Array, histories: Array, logs: Array, action: int, observation: Array, mask: Array
) -> tuple[float, bool, bool, bool, int]:
    """Step the first episode, and write its observation and mask. `NOTHING` only observes it.

    Returns the reward, terminated, won, illegal and the cards home. Passing arguments is most of
    a single environment's cost, so this takes as few as it can.
    """
    episode, reward = episodes[0], 0.0
    if action != NOTHING:
        reward = take_action(episode, histories[0], logs[0], action, move_of(episode, action))
    observe(episode, observation, mask)
    won = episode.ending == WON
    return reward, is_terminated(episode), won, episode.illegal, count(episode.position.home)


def advance(episodes: Array, histories: Array, logs: Array, actions: Array, rewards: Array) -> None:
    """Step each episode whose action is not `NOTHING`, and write only the rewards."""
    for row in range(len(episodes)):
        if actions[row] != NOTHING:
            move = move_of(episodes[row], actions[row])
            rewards[row] = take_action(episodes[row], histories[row], logs[row], actions[row], move)


def first_masked(episodes: Array, actions: Array) -> int:
    """Return the first row whose game is unfinished and whose action is masked, or -1."""
    for row in range(len(episodes)):
        move = move_of(episodes[row], actions[row])
        if episodes[row].ending == PLAYING and (move < 0 or not is_unmasked(episodes[row], move)):
            return row
    return -1


@inline
def _prefetch_ahead(episodes: Array, histories: Array, logs: Array, row: int) -> None:
    """Start loading the memory that the next few rows will need.

    An episode is fetched earliest, as it says which parts of its history and its log are needed.
    """
    prefetch(episodes, _EPISODE_BYTES, (row + 2 * _ROWS_AHEAD) * episodes.itemsize)
    soon = np.uint64(min(row + _ROWS_AHEAD, len(episodes) - 1))
    episode: EpisodeState = episodes[soon]
    prefetch(histories[soon], _HISTORY_BYTES)
    prefetch(logs[soon, np.uint64(episode.opening + episode.steps)], 1)


@inline
def _write_outcome(episode: EpisodeState, out: Step, row: int) -> None:
    """Fill in all of a row of `out` but its observation, mask and reward."""
    out.terminated[row] = is_terminated(episode)
    out.truncated[row] = episode.truncated
    out.won[row] = episode.ending == WON
    out.illegal[row] = episode.illegal
    out.cards_home[row] = count(episode.position.home)


@kernel
def deal_rows(
    episodes: Array, histories: Array, logs: Array, rule_options: Array, pool: Array, rows: Array
) -> None:
    """Start the next game in each of `rows`."""
    for row in rows:
        deal_next(episodes[row], histories[row], logs[row], rule_options, pool)


@kernel
def resample(episodes: Array, keys: Array, counters: Array) -> None:
    """Shuffle each episode's unseen cards, into an order that its key and its counter fix."""
    for row in range(len(episodes)):
        key = random_below(keys[row], counters[row], below(63))
        shuffle_unseen(episodes[row].position, episodes[row].deal, key)


@kernel
def apply_step_limit(episodes: Array, step_limit: int) -> None:
    """Put episodes under a step limit, or under none for 0, as if they had begun under it."""
    for row in range(len(episodes)):
        episode = episodes[row]
        episode.options.step_limit = step_limit
        episode.truncated = 0 < step_limit <= episode.steps
        if not is_terminated(episode):
            episode.ending = TRUNCATED if episode.truncated else PLAYING


@kernel
def first_outside(actions: Array, limit: int) -> int:
    """Return the first row whose action is not in `range(limit)`, or -1."""
    for row in range(len(actions)):
        if not 0 <= actions[row] < limit:
            return row
    return -1
