"""Putting off Ctrl-C and SIGTERM until the run is at a point where it can be saved."""

import signal
import threading
import time
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# One request may arrive twice, as from `timeout`, which signals its child and then its group.
_ECHO_SECONDS = 2.0


class DeferredStop:
    """A signal sets `requested`, and is delivered after the block, or when it is repeated."""

    def __init__(self) -> None:
        self.requested: int | None = None
        self._asked_at = 0.0
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # only it can take signals
            self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._restore()
        if failure is None:
            self._deliver()

    def _note(self, number: int, _: object) -> None:
        if self.requested is None:
            self.requested, self._asked_at = number, time.monotonic()
        elif time.monotonic() > self._asked_at + _ECHO_SECONDS:
            self._restore()
            self._deliver()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _deliver(self) -> None:
        if self.requested is not None:
            signal.raise_signal(self.requested)
            raise KeyboardInterrupt  # even where the signal is ignored, the run is not finished
