"""Ctrl-C while compiling. At the wrong moment it would break numba for the rest of the process."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

_pending: list[Callable[[], object]] = []


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back until `deliver_interrupt` or the end of the block."""
    handler = signal.getsignal(signal.SIGINT)
    if not (callable(handler) and _on_main_thread()):
        yield
        return
    signal.signal(signal.SIGINT, lambda *given: _pending.append(partial(handler, *given)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver_interrupt()


def deliver_interrupt() -> None:
    if _pending and _on_main_thread():
        handle = _pending[0]
        _pending.clear()
        handle()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
