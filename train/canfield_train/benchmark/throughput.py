"""Workloads to time. Each draws its random legal actions first, so that only the env is timed.

Every step makes the observation and, where there is one, the mask. Resets are timed too.
"""

import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

SINGLE_STEPS = 20_000
BATCH_STEPS = 200


class Workload(NamedTuple):
    steps: int
    replay: Callable[[], float | None]
    """Returns any seconds that are not the environment's."""
    rewind: Callable[[], object] = lambda: None


def single_env(env_id: str) -> Workload:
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


def batch(env_id: str, size: int, *, busy: bool = False, **options: Any) -> Workload:
    """With `busy`, a policy's work runs between the steps, off the clock, and fills the cache."""
    envs = gym.make_vec(env_id, size, **options)
    envs.action_space.seed(0)
    rng = np.random.default_rng(0)
    _, infos = envs.reset(seed=0)
    steps = []
    for _ in range(BATCH_STEPS):
        masks = infos.get("action_mask")
        steps.append(envs.action_space.sample() if masks is None else _random_legal(masks, rng))
        infos = envs.step(steps[-1])[-1]

    def replay() -> float:
        off_the_clock = 0.0
        for actions in steps:
            observations, *_, infos = envs.step(actions)
            if busy:
                start = time.perf_counter()
                observations.astype(np.float32)
                _random_legal(infos["action_mask"], rng)
                off_the_clock += time.perf_counter() - start
        return off_the_clock

    return Workload(BATCH_STEPS * size, replay, lambda: envs.reset(seed=0))


def open_spiel_solitaire() -> Workload:
    """Chance moves are played, but only the player's count as steps."""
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


def pgx_leduc_holdem(size: int) -> Workload:
    import jax
    import pgx
    from pgx.experimental import auto_reset

    jax.config.update("jax_platforms", "cpu")
    env, rng = pgx.make("leduc_holdem"), np.random.default_rng(0)
    step = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
    first_keys, *later_keys = jax.random.split(jax.random.key(0), (BATCH_STEPS + 1, size))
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

    return Workload(BATCH_STEPS * size, replay)


def _random_legal(masks: np.ndarray[Any, Any], rng: np.random.Generator) -> Any:
    return ((1 + rng.random(masks.shape, np.float32)) * masks).argmax(axis=1)


def steps_per_second(runs: Mapping[str, Workload], repeats: int) -> dict[str, list[float]]:
    """The runs take turns, so that a busy moment on the machine costs them alike."""
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            run.rewind()
            start = time.perf_counter()
            off_the_clock = run.replay() or 0
            rates[name].append(run.steps / (time.perf_counter() - start - off_the_clock))
    return rates


@contextmanager
def one_core() -> Iterator[None]:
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
