"""Timing our environments beside their peers, in steps a second.

Each workload samples its random legal actions first and then replays them, so that only the
environment is timed. Every step makes the observation and any mask. Resets are timed too.
"""

import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from canfield_env.envs.encodings import ENCODINGS
from canfield_env.envs.kernels import blank_step
from canfield_env.rules import Rules
from canfield_train.tables import Column, Format, Table, thousands

SINGLE_STEPS = 20_000
VECTOR_STEPS = 200

_PACKAGE_OF_PEER = {"pyspiel": "open_spiel", "pgx": "pgx"}
_COLUMNS: dict[str, Format | Column] = {
    "environment": str,
    "median": thousands,
    "range": Column(thousands, "min", "max"),
    "ratio": "{:.2f}x".format,
}


class Workload(NamedTuple):
    """A fixed sequence of steps that can be timed again and again."""

    steps: int
    replay: Callable[[], float | None]
    """Takes the steps, and returns any seconds that it spent outside the environment."""
    rewind: Callable[[], object] = lambda: None
    """Goes back to the start, off the clock."""


def speed_tables(num_envs: int, threads: int, rules: Rules, repeats: int) -> Iterator[Table]:
    """Time single environments, vector environments and threads, and yield a table for each."""
    with _on_one_core():
        yield _timed("One environment, one core", _single_workloads(), repeats)
        title = f"A vector environment of {num_envs:,}, one core"
        yield _timed(title, _vector_workloads(num_envs, rules), repeats)
    for work_between in (False, True):
        make = partial(_vector_env, "Canfield-v0", num_envs, work_between=work_between)
        by_threads = {f"threads={count}": make(threads=count) for count in (1, threads)}
        title = f"A vector environment of {num_envs:,} Canfield-v0"
        yield _timed(title + ", with work between" * work_between, by_threads, repeats)


def missing_peers() -> list[str]:
    """Return the packages whose environments would be timed too, if they were installed."""
    return [package for module, package in _PACKAGE_OF_PEER.items() if not find_spec(module)]


def _single_workloads() -> dict[str, Workload]:
    workloads = {env_id: _single_env(env_id) for env_id in ("Canfield-v0", "CartPole-v1")}
    if find_spec("pyspiel"):
        workloads["OpenSpiel solitaire"] = _open_spiel_solitaire()
    return workloads


def _vector_workloads(num_envs: int, rules: Rules) -> dict[str, Workload]:
    env_ids = ("Canfield-v0", "CartPole-v1", "CanfieldMoves-v0")
    workloads = {env_id: _vector_env(env_id, num_envs) for env_id in env_ids}
    canfield = partial(_vector_env, "Canfield-v0", num_envs)
    workloads[f"rules={rules.name or 'house'}"] = canfield(rules=rules)
    if rules.passes:  # the standard rules, played in the only way that these can be
        workloads["stock=press"] = canfield(stock="press", repeats="allow")
    workloads["copy=False"] = canfield(copy=False)
    workloads["with work between"] = canfield(work_between=True)
    workloads["limit: only writing"] = _only_writing(num_envs)
    if find_spec("pgx"):
        workloads["Pgx leduc_holdem"] = _pgx_leduc_holdem(num_envs)
    return workloads


def _timed(title: str, workloads: Mapping[str, Workload], repeats: int) -> Table:
    """Time each workload. They take turns, so that a busy moment on the machine costs all alike."""
    rates: dict[str, list[float]] = {name: [] for name in workloads}
    for _ in range(repeats):
        for name, workload in workloads.items():
            workload.rewind()
            start = time.perf_counter()
            off_the_clock = workload.replay() or 0
            rates[name].append(workload.steps / (time.perf_counter() - start - off_the_clock))
    first = median(next(iter(rates.values())))
    rows = [
        {
            "environment": name,
            "median": median(each),
            "min": min(each),
            "max": max(each),
            "ratio": median(each) / first,
        }
        for name, each in rates.items()
    ]
    return Table(title, rows, _COLUMNS)


def _single_env(env_id: str) -> Workload:
    env = gym.make(env_id)
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    actions = []
    for _ in range(SINGLE_STEPS):
        actions.append(env.action_space.sample(info.get("action_mask")))
        _, _, terminated, truncated, info = env.step(actions[-1])
        if terminated or truncated:
            _, info = env.reset()

    def replay() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return Workload(SINGLE_STEPS, replay, lambda: env.reset(seed=0))


def _vector_env(
    env_id: str, num_envs: int, *, work_between: bool = False, **options: Any
) -> Workload:
    """Make the workload of a vector environment.

    With `work_between`, a trainer's work runs between the steps. It is off the clock, but it
    pushes the games out of the CPU's cache.
    """
    envs = gym.make_vec(env_id, num_envs, **options)
    envs.action_space.seed(0)
    rng = np.random.default_rng(0)
    _, infos = envs.reset(seed=0)
    steps = []
    for _ in range(VECTOR_STEPS):
        masks = infos.get("action_mask")
        steps.append(envs.action_space.sample() if masks is None else _random_legal(masks, rng))
        infos = envs.step(steps[-1])[-1]

    def replay() -> float:
        off_the_clock = 0.0
        for actions in steps:
            observations, *_, infos = envs.step(actions)
            if work_between:
                start = time.perf_counter()
                observations.astype(np.float32)
                _random_legal(infos["action_mask"], rng)
                off_the_clock += time.perf_counter() - start
        return off_the_clock

    return Workload(VECTOR_STEPS * num_envs, replay, lambda: envs.reset(seed=0))


def _only_writing(num_envs: int) -> Workload:
    """Make the workload of an environment that fills `Canfield-v0`'s outputs, and does no more."""

    def replay() -> None:
        for _ in range(VECTOR_STEPS):
            for array in blank_step(ENCODINGS["cards"], num_envs):
                array.fill(1)

    return Workload(VECTOR_STEPS * num_envs, replay)


def _open_spiel_solitaire() -> Workload:
    """Make the workload of OpenSpiel's Klondike. Only the player's moves count as steps."""
    import pyspiel
    from open_spiel.python.observation import make_observation

    game = pyspiel.load_game("solitaire")
    observer, rng = make_observation(game), random.Random(0)
    histories, steps = [], 0
    while steps < SINGLE_STEPS:
        state = game.new_initial_state()
        while not state.is_terminal():
            steps += not state.is_chance_node()
            state.apply_action(rng.choice(state.legal_actions()))
        histories.append(state.history())

    def replay() -> None:
        for history in histories:
            state = game.new_initial_state()
            for action in history:
                if not state.is_chance_node():
                    observer.set_from(state, 0)
                    state.legal_actions_mask()
                state.apply_action(action)

    return Workload(steps, replay)


def _pgx_leduc_holdem(num_envs: int) -> Workload:
    import jax
    import pgx
    from pgx.experimental import auto_reset

    jax.config.update("jax_platforms", "cpu")
    env, rng = pgx.make("leduc_holdem"), np.random.default_rng(0)
    step = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
    first_keys, *later_keys = jax.random.split(jax.random.key(0), (VECTOR_STEPS + 1, num_envs))
    state = first_state = jax.jit(jax.vmap(env.init))(first_keys)
    steps = []
    for keys in later_keys:
        actions = jax.numpy.asarray(_random_legal(np.asarray(state.legal_action_mask), rng))
        steps.append((actions, keys))
        state = step(state, actions, keys)

    def replay() -> None:
        state = first_state
        for actions, keys in steps:
            state = step(state, actions, keys)
        jax.block_until_ready(state)

    return Workload(VECTOR_STEPS * num_envs, replay)


def _random_legal(masks: np.ndarray[Any, Any], rng: np.random.Generator) -> Any:
    """Sample one legal action for each row of `masks`, uniformly."""
    return ((1 + rng.random(masks.shape, np.float32)) * masks).argmax(axis=1)


@contextmanager
def _on_one_core() -> Iterator[None]:
    """Hold this thread, and those that it starts, to one core where the system can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
