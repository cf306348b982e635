"""The clock."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from canfield_train.speed.runs import Run


def steps_a_second(runs: Mapping[str, Run], repeats: int) -> dict[str, list[float]]:
    """The runs take turns, so that a busy moment on the machine costs them alike."""
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            run.rewind()
            start = time.perf_counter()
            run.replay()
            rates[name].append(run.steps / (time.perf_counter() - start))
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
