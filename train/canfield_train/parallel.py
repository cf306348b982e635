"""Running work in other processes on this machine: chunks in order, or one slow call at a time."""

import os
import pickle
import re
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from itertools import chain, islice
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import psutil
from tqdm import tqdm

from canfield_env.errors import CanfieldError, whole_number

Item = TypeVar("Item")

ChunkMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Anything like the built-in `map`: it reads only a little ahead, and keeps the order."""

MAX_WORKERS = 1024

# A slow chunk holds up the results behind it, so the other workers need more chunks in hand.
CHUNKS_PER_WORKER = 8

RAY_ADDRESS = re.compile(r"(ray://)?(?P<host>[\w.-]+|\[[\w:.]+\]):(?P<port>[0-9]{1,5})")

_CGROUP_MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

_pickled_function = b""  # a worker's, sent only once since it may hold a network's weights


def available_memory() -> int:
    """Return the bytes that the machine has to spare, or its container's limit if that is lower."""
    limits = [psutil.virtual_memory().available]
    for file in _CGROUP_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # with no limit it reads "max"
            limits.append(int(Path(file).read_text()))
    return int(min(limits))


def chunked(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of `size` items. The last may be shorter."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


@contextmanager
def local_map(workers: int) -> Iterator[ChunkMap]:
    """Give a `map` that runs on `workers` processes, or in this process if that is 1.

    The workers end with the block, or when this process is killed. They do not import the main
    script, so it needs no `if __name__ == "__main__"`.
    """
    if whole_number("workers", workers, 1, MAX_WORKERS) == 1:
        yield map
        return
    with ExitStack() as stack:
        yield lambda function, chunks: stack.enter_context(
            closing(_map_on_processes(pickled(function), iter(chunks), workers))
        )


def pickled(
    function: Callable[[Any], Any], dumps: Callable[..., bytes] = cloudpickle.dumps
) -> bytes:
    try:
        return dumps(function)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise CanfieldError(
            f"cannot copy this to other processes ({error}); use 1 worker"
        ) from None


def _map_on_processes(
    function: bytes, chunks: Iterator[Any], workers: int
) -> Generator[Any, None, None]:
    if not (first := list(islice(chunks, workers))):
        return
    pool, lifeline = _new_pool(len(first), function)
    pending: deque[Future[Any]] = deque()
    try:
        for chunk in chain(first, chunks):
            pending.append(pool.submit(_work, chunk))
            if len(pending) >= workers * CHUNKS_PER_WORKER:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise CanfieldError(
            "a worker process died. It may have been killed, or have run out of memory"
        ) from None
    except BaseException:
        lifeline.close()  # busy workers stop at once
        raise
    finally:
        _shut_down(pool)
        lifeline.close()


class Background:
    """One worker for slow calls. A thread would stall its caller while numba compiles.

    The worker starts at the first call, and ends at once on `close`, even in the middle of a call.
    """

    def __init__(self) -> None:
        self._pool, self._lifeline = _new_pool(1)

    def submit(self, function: Callable[..., Item], *args: Any) -> Future[Item]:
        """Call `function(*args)` in the worker. A worker that has died is replaced."""
        # A new worker inherits this, and so ignores Ctrl-C even while it starts.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return self._pool.submit(function, *args)
        except BrokenExecutor:
            self.close()
            self._pool, self._lifeline = _new_pool(1)
            return self._pool.submit(function, *args)
        finally:
            signal.signal(signal.SIGINT, handler)

    def close(self) -> None:
        self._lifeline.close()
        _shut_down(self._pool)


def _new_pool(workers: int, function: bytes = b"") -> tuple[Executor, Connection]:
    """Return a pool, and a pipe whose closing ends its workers, as this process's death does.

    The pool is joblib's. `joblib.Parallel` itself would keep its workers for the next call, with
    the folder and the modules of this one, and would not limit how many results wait in memory.
    """
    from joblib.externals.loky import ProcessPoolExecutor  # which would slow every command's start

    workers_end, lifeline = Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        max_workers=workers,
        initializer=_start_worker,
        initargs=(function, workers_end),
        env={"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")},
    )
    return pool, lifeline


def _shut_down(pool: Any) -> None:
    """Shut a pool down, and wait for the daemon thread that feeds its queue.

    loky does not wait for it. If Python exits while that thread frees the queue's semaphore, loky
    warns of a leak.
    """
    feeder = getattr(pool._call_queue, "_thread", None)  # noqa: SLF001
    pool.shutdown()
    if feeder is not None:
        feeder.join(timeout=1)  # it may be stuck in writing to a worker that has died


def _start_worker(function: bytes, lifeline: Connection) -> None:
    from joblib.externals.loky import process_executor

    def exit_when_closed() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(1)

    global _pickled_function
    _pickled_function = function
    # loky would restart a worker that has grown by 300 MB, as one does on a hard deal to solve.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize  # noqa: SLF001
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a sudden exit would leak
    threading.Thread(target=exit_when_closed, daemon=True).start()


def _work(chunk: Any) -> Any:
    return _function()(chunk)


@cache
def _function() -> Any:
    """Unpickle the worker's function. An error in the initializer would never reach the caller."""
    return pickle.loads(_pickled_function)
