"""The decorators `kernel`, `inline` and `allocating`, and what happens while numba compiles.

A kernel compiles on its first call, or is loaded from the disk cache. Compiling can take many
seconds, so it prints a notice, can be stopped by Ctrl-C, and can be spread over two processes.
"""

import gc
import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from multiprocessing import current_process, parent_process
from types import FunctionType
from typing import Any, TypeVar, cast

from numba import types
from numba.core import config, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from canfield_env.jit.cache import KernelCache, cache_is_empty
from canfield_env.jit.callees import Callee, CallerPipeline

Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING_NOTICE = "canfield: compiling for this machine; this happens only once"
_SECONDS_BEFORE_THE_NOTICE = 1.0


class _CompileClock(event.Listener):
    """Adds up the time spent compiling and loading kernels, and logs a notice if it is long."""

    def __init__(self) -> None:
        self.seconds, self.cpu_seconds = 0.0, 0.0
        # In a pool of worker processes, only the first one logs the notice.
        is_worker = parent_process() is not None
        self.has_announced = is_worker and not current_process().name.endswith("-1")
        self._timer = threading.Timer(0, self._announce)

    @contextmanager
    def running(self) -> Iterator[None]:
        started, cpu_started = time.perf_counter(), time.process_time()
        self._timer = threading.Timer(_SECONDS_BEFORE_THE_NOTICE - self.seconds, self._announce)
        try:
            with event.install_listener("numba:compile", self):
                yield
        finally:
            self._timer.cancel()
            self.seconds += time.perf_counter() - started
            self.cpu_seconds += time.process_time() - cpu_started

    def on_start(self, _: object) -> None:
        """Start the notice's timer. numba calls this when it compiles, and never when it loads."""
        if not self.has_announced and self._timer.ident is None:
            self._timer.start()

    def on_end(self, _: object) -> None:
        """Do nothing, as `running` stops the timer when the outermost kernel is done."""

    def _announce(self) -> None:
        self.has_announced = True
        logging.getLogger(__name__).warning(COMPILING_NOTICE)


_clock = _CompileClock()


def compiling_time() -> tuple[float, float]:
    """Return the (wall, CPU) seconds that this process has spent compiling and loading kernels."""
    return _clock.seconds, _clock.cpu_seconds


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which would scan the compiler's many objects repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Override NUMBA_DISABLE_JIT, since our intrinsics cannot run as plain Python."""
    settings: Any = config
    settings.reload_config()  # or numba would reload it while compiling, and undo this
    was_disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, 0
    try:
        yield
    finally:
        settings.DISABLE_JIT = was_disabled


class _InterruptibleCallee(Callee):
    def compile(self, sig: Any) -> Any:
        """Handle a pending Ctrl-C first. It is safe to stop numba between two callees."""
        _deliver_interrupt()
        return super().compile(sig)


class _Kernel(CPUDispatcher):
    """A kernel as Python calls it. Another kernel that calls it gets its `Callee`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=CallerPipeline)
        self._cache: Any = KernelCache(self)

    @cached_property
    def _callee(self) -> Callee:
        return _InterruptibleCallee(self.py_func, self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    def compile(self, sig: Any) -> Any:
        with (
            _deferred_interrupts(),
            global_compiler_lock,
            _clock.running(),
            _no_garbage_collection(),
            _jit_enabled(),
        ):
            return super().compile(sig)


def kernel(function: Function, *, allocates: bool = False, **options: Any) -> Function:
    """Compile `function` on its first call. It releases the GIL, and by default cannot allocate."""
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options["_nrt"] = allocates
    return cast(Function, _Kernel(function, options))


def inline(function: Function) -> Function:
    """Like `kernel`, for a small function that is always inlined into the kernels that call it."""
    return kernel(function, forceinline=True)


def allocating(function: Function) -> Function:
    """Like `kernel`, for a function that makes lists or sets. It pays for reference counting."""
    return kernel(function, allocates=True)


def specialised(template: Callable[..., Any], label: str, callees: dict[str, Any]) -> Any:
    """Return a kernel copy of `template` in which `callees` replace the globals of those names.

    `label` tells the copies apart. Passing the callees as arguments would be simpler, but numba
    could not cache such a kernel.
    """
    function = FunctionType(template.__code__, template.__globals__ | callees)
    function.__qualname__ = f"{template.__qualname__}_{label}"
    return kernel(function)


# --- Ctrl-C and SIGTERM while compiling ---

_pending: list[Callable[[], object]] = []


@contextmanager
def _deferred_interrupts() -> Iterator[None]:
    """Delay the handlers of SIGINT and SIGTERM until `_deliver_interrupt` or the block's end.

    An exception at an arbitrary point could leave numba broken for the rest of the process, or be
    lost inside a callback from C.
    """
    with ExitStack() as restore:
        restore.callback(_deliver_interrupt)
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)) and _on_main_thread():
                restore.callback(signal.signal, number, handler)
                signal.signal(number, partial(_defer, handler))
        yield


def _deliver_interrupt() -> None:
    if _pending and _on_main_thread():
        handle = _pending[0]
        _pending.clear()
        handle()


def _defer(handler: Callable[..., object], *arguments: object) -> None:
    _pending.append(partial(handler, *arguments))


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


# --- Compiling on two cores ---


def compile_in_parallel(here: Callable[[], object], elsewhere: Callable[[], object]) -> None:
    """Call `here` while a second process calls `elsewhere`, to fill an empty cache on two cores.

    `elsewhere` must be defined in the module whose kernels it compiles. Neither function is called
    if one of those kernels is cached, if there is one core, or in a worker process. If the second
    process fails, its kernels just compile on first use.
    """
    module, name = elsewhere.__module__, elsewhere.__name__
    if parent_process() is not None or not cache_is_empty(module):
        return
    from joblib import cpu_count  # slow to import, and needed only while the cache is empty

    if cpu_count() < 2:
        return
    # Not multiprocessing, which would run the user's script again. -P ignores the current folder.
    command = [sys.executable, "-P", "-c", f"from {module} import {name}; {name}()"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            here()
            process.wait()
        finally:
            process.kill()
