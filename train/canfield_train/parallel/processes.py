"""Spreading work over threads, processes or machines, with the results in the order given.

The pool is not loky's, whose busy workers outlive a parent that is killed.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import psutil
from threadpoolctl import threadpool_limits

from canfield_env.errors import CanfieldError, whole_number

Item = TypeVar("Item")
Answer = TypeVar("Answer")

ChunkMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Anything like the built-in `map`: it reads only a little ahead, and keeps the order."""

MAX_WORKERS = 1024

# One slow chunk holds up the results behind it, so the other workers need some in hand.
CHUNKS_PER_WORKER = 8

_MOST_ON_WINDOWS = 61  # a `ProcessPoolExecutor` refuses more
_CGROUP_MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

_pickled_function = b""
_function: Callable[[Any], Any] | None = None


def available_memory() -> int:
    """The bytes that the machine has to spare, or its container's limit if that is lower."""
    limits = [psutil.virtual_memory().available]
    for file in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # with no limit it reads "max"
            limits.append(int(Path(file).read_text()))
    return int(min(limits))


def chunked(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def map_in_order(
    executor: Executor, function: Callable[[Item], Answer], chunks: Iterable[Item], window: int
) -> Iterator[Answer]:
    """`executor.map`, but with at most `window` chunks under way, so that memory stays flat."""
    under_way: deque[Future[Answer]] = deque()
    try:
        for chunk in chunks:
            under_way.append(executor.submit(function, chunk))
            if len(under_way) >= window:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        for future in under_way:
            future.cancel()


@contextmanager
def local_map(workers: int) -> Iterator[ChunkMap]:
    """A map on this many processes. They end with the block, or when this process is killed."""
    if whole_number("workers", workers, 1, MAX_WORKERS) == 1:
        yield map
        return
    context = multiprocessing.get_context("spawn")  # a fork is not safe once torch has threads
    size = min(workers, _MOST_ON_WINDOWS) if sys.platform == "win32" else workers
    lifeline, held_end = context.Pipe(duplex=False)
    pools: list[ProcessPoolExecutor] = []

    def map_chunks(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        pools.append(
            ProcessPoolExecutor(size, context, _start_worker, (pickled(function), lifeline))
        )
        return map_in_order(pools[-1], _work, chunks, workers * CHUNKS_PER_WORKER)

    try:
        yield map_chunks
    except BrokenExecutor:
        raise CanfieldError(
            "a worker process died. It may have been killed or out of memory, or the script may "
            'lack `if __name__ == "__main__":`'
        ) from None
    except BaseException:
        held_end.close()
        raise
    finally:
        for pool in pools:
            pool.shutdown(cancel_futures=True)
        held_end.close()
        lifeline.close()


def pickled(function: Callable[[Any], Any]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise CanfieldError(
            f"cannot copy this to other processes ({error}); use 1 worker"
        ) from None


def _start_worker(pickled_function: bytes, lifeline: Connection) -> None:
    global _pickled_function
    _pickled_function = pickled_function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if "OMP_NUM_THREADS" not in os.environ:
        _use_one_thread()
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()


def _use_one_thread() -> None:
    """The variable is for libraries still to come. The user's script may have loaded others."""
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def _exit_when_closed(lifeline: Connection) -> None:
    try:
        lifeline.poll(None)
    finally:
        os._exit(1)


def _work(chunk: Any) -> Any:
    global _function
    if _function is None:  # here, and not at the start, a failure reaches the caller with its cause
        _function = pickle.loads(_pickled_function)
    return _function(chunk)
