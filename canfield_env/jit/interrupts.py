"""Ctrl-C and SIGTERM while compiling.

Raised at the wrong moment, either would break numba for good, or be lost in a callback from C.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

_pending: list[Callable[[], object]] = []


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """Hold their handlers back until `deliver_interrupt` or the end of the block."""
    with ExitStack() as restore:
        restore.callback(deliver_interrupt)
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)) and _on_main_thread():
                restore.callback(signal.signal, number, handler)
                signal.signal(number, partial(_defer, handler))
        yield


def deliver_interrupt() -> None:
    if _pending and _on_main_thread():
        handle = _pending[0]
        _pending.clear()
        handle()


def _defer(handler: Callable[..., object], *arguments: object) -> None:
    _pending.append(partial(handler, *arguments))


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
