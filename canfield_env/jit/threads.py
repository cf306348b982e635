"""A thread pool that splits the work of one kernel call, such as a vector environment's step.

A step takes about as long as waking a thread, which shapes the design:

- Threads claim items in small chunks, so a thread that starts late simply does less.
- A thread that has finished spins for a moment, so that it is awake for the next job.
- Each thread starts on its own part of the items, which then stays in its core's cache.

A *job* is an int64 array of atomic counters. A kernel for `Workers.run` calls `begin_share`, then
`claim_chunk` until nothing is left, and returns the result of `end_share`.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

_CHUNK = 16
_LEADER = 0  # the calling thread
_SPINS = 60_000  # a fraction of a millisecond

# Indexes of a job's counters. From _CLAIMED on, there is one for each thread's part.
_STRIDE = 16  # in words, so that no two counters share a cache line
_DONE, _NEXT_JOB_BEGUN, _CLAIMED = range(0, 3 * _STRIDE, _STRIDE)


def available_cpus() -> int:
    """Return how many CPUs this process may use, given its affinity and its container's quota."""
    from joblib import cpu_count  # slow to import, and most environments never need it

    return int(cpu_count())


def _add_atomically(typing_context: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        return builder.atomic_rmw("add", builder.gep(array.data, [args[1]]), args[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), generate


_fetch_add: Any = intrinsic(_add_atomically)


@inline
def claim_chunk(job: Array, items: int, thread: int) -> tuple[int, int]:
    """Claim the next chunk of `items`, and return its (start, stop). Empty if none is left."""
    threads = (len(job) - _CLAIMED) // _STRIDE
    for turn in range(threads):
        part = (thread + turn) % threads
        first = items * part // threads + _fetch_add(job, _CLAIMED + part * _STRIDE, _CHUNK)
        end = items * (part + 1) // threads
        if first < end:
            return first, min(first + _CHUNK, end)
    return 0, 0


@inline
def begin_share(previous_job: Array, thread: int) -> None:
    """Tell the spinning threads that a new job has begun and the leader has released the GIL."""
    if thread == _LEADER:
        _fetch_add(previous_job, _NEXT_JOB_BEGUN, 1)


@inline
def end_share(job: Array, items: int, done: int, thread: int) -> bool:
    """Report `done` items as finished, then spin. Return False if the spin timed out.

    The leader spins until all items are finished, and the other threads until the next job.
    """
    _fetch_add(job, _DONE, done)
    counter, goal = (_DONE, items) if thread == _LEADER else (_NEXT_JOB_BEGUN, 1)
    spins = 0
    while spins < _SPINS and _fetch_add(job, counter, 0) < goal:
        spins += 1
    return spins < _SPINS


@kernel
def _items_done(job: Array) -> int:
    done: int = _fetch_add(job, _DONE, 0)
    return done


class Workers:
    """A pool of `threads` threads, one of which is the caller's."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._process = 0
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._stop: Callable[[], object] = lambda: None
        self._previous_job = self._new_job()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self._threads,)

    def run(self, share: Callable[..., bool], items: int, *arguments: Any) -> None:
        """Call `share(job, previous_job, thread, *arguments)` on every thread.

        Returns when all `items` are finished.
        """
        previous_job, job = self._previous_job, self._new_job()
        self._previous_job = job
        if self._threads > 1 and self._process != os.getpid():  # threads do not survive a fork
            self._start()
        for _ in range(self._threads - 1):
            self._queue.put((share, job, previous_job, arguments))
        finished = share(job, previous_job, _LEADER, *arguments)
        while not finished and _items_done(job) < items:
            time.sleep(1e-5)

    def close(self) -> None:
        """Stop the threads. A later `run` starts new ones."""
        self._stop()
        self._process = 0

    def _new_job(self) -> Array:
        return np.zeros(_CLAIMED + self._threads * _STRIDE, np.int64)

    def _start(self) -> None:
        self._process, self._queue = os.getpid(), SimpleQueue()
        _items_done(self._previous_job)  # compile it now, so that it cannot stall a later step
        for thread in range(1, self._threads):
            threading.Thread(target=_work, args=(self._queue, thread), daemon=True).start()
        self._stop = weakref.finalize(self, self._queue.put, None)


def _work(queue: SimpleQueue[Any], thread: int) -> None:
    while task := queue.get():
        share, job, previous_job, arguments = task
        share(job, previous_job, thread, *arguments)
    queue.put(None)  # tell the next thread to stop too
