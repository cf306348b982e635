"""Slow questions go to another process. A thread would stall the window while numba compiles."""

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from canfield_env.errors import CanfieldError
from canfield_train.play.hints import Advice

Adviser = Callable[..., Advice]


class Background:
    """One adviser, in a process that starts at the first question and is kept for the next."""

    def __init__(self, adviser: Adviser) -> None:
        self._adviser = adviser
        self._worker: tuple[BaseProcess, Connection] | None = None
        self._busy = False
        self._waiting: tuple[Any, ...] | None = None

    def ask(self, *question: Any) -> None:
        """The answer to any earlier question is dropped."""
        self._waiting = question

    def answer(self) -> Advice | None:
        """The answer to the latest question, once it is there. This never waits for it."""
        _, pipe = self._worker = self._worker or self._start()
        try:
            answer = None
            if self._busy and pipe.poll():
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

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(self._adviser, theirs), daemon=True)
        # Ctrl-C reaches both processes. Ignoring it is inherited, so only this one will stop.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()
        return process, ours


def _serve(adviser: Adviser, pipe: Connection) -> None:
    with suppress(EOFError, ConnectionError):  # the window has gone
        while True:
            question = pipe.recv()
            try:
                pipe.send(adviser(*question))
            except CanfieldError as error:
                pipe.send(Advice(str(error)))
