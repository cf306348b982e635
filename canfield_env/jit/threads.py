"""A thread pool that splits the work of one kernel call, such as a vector environment's step.

A step takes about as long as waking a thread, which shapes the design:

- Threads claim items in small chunks, so a thread that starts late simply does less.
- While jobs follow each other closely, a thread that has finished spins until the next one. It
  yields its core now and then, in case another thread wants it.
- Each thread starts on its own part of the items, which then stays in its core's cache.

A *job* is an int64 array of atomic counters. A kernel for `Workers.run` calls `begin_share`, then
`claim_chunk` until nothing is left, and then `end_share`.
"""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from canfield_env.jit.compiler import inline
from canfield_env.jit.simd import operation
from canfield_env.jit.structs import Array

_CHUNK = 64
_LEADER = 0  # the calling thread
_SPINS = 1_000_000  # a few milliseconds
_SPINS_PER_YIELD = 16_384
_LONG_PAUSE = 0.002  # seconds between jobs, past which the time to wake a thread hardly matters

# Indexes of a job's counters. From _CLAIMED on, there is one for each thread's part.
_STRIDE = 16  # in words, so that no two counters share a cache line
_DONE, _NEXT_JOB_BEGUN, _CLAIMED = range(0, 3 * _STRIDE, _STRIDE)
_MOST_SPINS = _NEXT_JOB_BEGUN + 1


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


@operation(types.int32)
def _yield_core(builder: Any) -> Any:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    kind = ir.FunctionType(ir.IntType(32), [])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])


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
    """Tell the waiting threads that a new job has begun and the leader has released the GIL."""
    if thread == _LEADER:
        _fetch_add(previous_job, _NEXT_JOB_BEGUN, 1)


@inline
def end_share(job: Array, items: int, done: int, thread: int) -> None:
    """Report `done` items as finished, and wait.

    The leader waits until all items are finished, and the other threads until the next job.
    """
    _fetch_add(job, _DONE, done)
    counter, goal = (_DONE, items) if thread == _LEADER else (_NEXT_JOB_BEGUN, 1)
    spins = 0
    while _fetch_add(job, counter, 0) < goal and (thread == _LEADER or spins < job[_MOST_SPINS]):
        spins += 1
        if spins % _SPINS_PER_YIELD == 0:
            _yield_core()


class Workers:
    """A pool of `threads` threads, one of which is the caller's."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._process = 0
        self._queue: SimpleQueue[Any] = SimpleQueue()
        self._stop: Callable[[], object] = lambda: None
        self._previous_job = self._new_job()
        self._began = 0.0  # the latest job

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self._threads,)

    def run(self, share: Callable[..., None], *arguments: Any) -> None:
        """Call `share(job, previous_job, thread, *arguments)` on every thread.

        Returns when all of its items are finished.
        """
        previous_job, job = self._previous_job, self._new_job()
        self._previous_job = job
        if self._threads > 1:
            if self._process != os.getpid():  # threads do not survive a fork
                self._start()
            before, self._began = self._began, time.perf_counter()
            job[_MOST_SPINS] = _SPINS if self._began - before < _LONG_PAUSE else 0
            for _ in range(self._threads - 1):
                self._queue.put((share, job, previous_job, arguments))
        share(job, previous_job, _LEADER, *arguments)

    def close(self) -> None:
        """Stop the threads. A later `run` starts new ones."""
        self._stop()
        self._process = 0

    def _new_job(self) -> Array:
        return np.zeros(_CLAIMED + self._threads * _STRIDE, np.int64)

    def _start(self) -> None:
        self._process, self._queue = os.getpid(), SimpleQueue()
        for thread in range(1, self._threads):
            threading.Thread(target=_work, args=(self._queue, thread), daemon=True).start()
        self._stop = weakref.finalize(self, self._queue.put, None)


def _work(queue: SimpleQueue[Any], thread: int) -> None:
    while task := queue.get():
        share, job, previous_job, arguments = task
        share(job, previous_job, thread, *arguments)
    queue.put(None)  # tell the next thread to stop too
