"""A worker process for slow questions. A thread would stall the game while numba compiles."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from tqdm import tqdm

Answer = TypeVar("Answer")


class Background:
    """An executor with one worker, which starts at the first call and is kept for the next.

    The worker ends at once on `close`, or if this process is killed, even in the middle of a call.
    """

    def __init__(self) -> None:
        self._open()

    def submit(self, function: Callable[..., Answer], *args: Any) -> Future[Answer]:
        """Call `function(*args)` in the worker. A worker that has died is replaced."""
        # Ctrl-C reaches both processes. A new worker inherits ignoring it, so only this one stops.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return self._executor.submit(function, *args)
        except BrokenExecutor:
            self.close()
            self._open()
            return self._executor.submit(function, *args)
        finally:
            signal.signal(signal.SIGINT, handler)

    def close(self) -> None:
        self._lifeline.close()
        self._executor.shutdown()

    def _open(self) -> None:
        context = multiprocessing.get_context("spawn")
        workers_end, self._lifeline = context.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(1, context, _start_worker, (workers_end,))


def _start_worker(lifeline: Connection) -> None:
    def exit_when_closed() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(0)

    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which that exit would leak
    threading.Thread(target=exit_when_closed, daemon=True).start()
