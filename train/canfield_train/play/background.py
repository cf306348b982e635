"""Slow questions go to another process. A thread would stall the game while numba compiles."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from tqdm import tqdm

from canfield_env.errors import CanfieldError
from canfield_train.play.hints import Advice

Adviser = Callable[..., Advice]


class Background:
    """One adviser, in a process that is kept from question to question.

    The process calls `prepare` before it takes the first.
    """

    def __init__(self, adviser: Adviser, prepare: Callable[[], None] | None = None) -> None:
        self._adviser, self._prepare = adviser, prepare
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._busy = False
        self._waiting: tuple[Any, ...] | None = None

    def start(self) -> Connection:
        """Start now, and not at the first question."""
        if self._worker is None:
            # Until it reports, nothing is sent: a long game would fill the pipe, and block.
            self._worker, self._busy = self._spawn(), True
        return self._worker[1]

    def ask(self, *question: Any) -> None:
        """The answer to any earlier question is dropped."""
        self._waiting = question

    def answer(self, wait_seconds: float = 0) -> Advice | None:
        """The answer to the latest question, once it is there."""
        pipe = self.start()
        try:
            answer = None
            if self._busy and pipe.poll(wait_seconds):
                answer, self._busy = pipe.recv(), False
            if self._waiting is None or self._busy:
                return answer
            pipe.send(self._waiting)
        except (EOFError, OSError):
            self.close()
            return Advice("That went wrong before it was answered. Ask again.")
        self._waiting, self._busy = None, True
        return None

    def close(self) -> None:
        if self._worker:
            process, pipe = self._worker
            process.kill()
            process.join()
            pipe.close()
        self._worker, self._busy = None, False

    def _spawn(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        work = self._adviser, self._prepare, theirs
        process = context.Process(target=_serve, args=work, daemon=True)
        # Ctrl-C reaches both processes. Ignoring it is inherited, so only this one will stop.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()
        return process, ours


def _serve(adviser: Adviser, prepare: Callable[[], None] | None, pipe: Connection) -> None:
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the game has gone
        if prepare:
            prepare()
        pipe.send(None)
        while True:
            question = pipe.recv()
            try:
                pipe.send(adviser(*question))
            except CanfieldError as error:
                pipe.send(Advice(str(error)))


def _end_with_the_parent() -> None:
    """A game that is killed cannot close this process, which might compile on for minutes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
