"""How kernels are compiled."""

import gc
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from multiprocessing import current_process, parent_process
from types import FunctionType
from typing import Any, TypeVar, cast

from numba import types
from numba.core import config, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from canfield_env.jit.cache import KernelCache
from canfield_env.jit.callees import Callee, CallerPipeline
from canfield_env.jit.interrupts import deferred_interrupts, deliver_interrupt

Function = TypeVar("Function", bound=Callable[..., Any])


_NOTICE = "canfield: compiling for this machine; this happens only once"
_SECONDS_BEFORE_THE_NOTICE = 1.0


class _Clock(event.Listener):
    """Times compiling and loading, and says when compiling takes long."""

    def __init__(self) -> None:
        self.seconds, self.cpu_seconds = 0.0, 0.0
        # Of a pool of workers, only the first speaks.
        self.has_spoken = parent_process() is not None and not current_process().name.endswith("-1")
        self._timer = threading.Timer(0, self._speak)

    @contextmanager
    def running(self) -> Iterator[None]:
        started, cpu_started = time.perf_counter(), time.process_time()
        self._timer = threading.Timer(_SECONDS_BEFORE_THE_NOTICE - self.seconds, self._speak)
        try:
            with event.install_listener("numba:compile", self):
                yield
        finally:
            self._timer.cancel()
            self.seconds += time.perf_counter() - started
            self.cpu_seconds += time.process_time() - cpu_started

    def on_start(self, _: object) -> None:
        """Called for each function that is compiled, and for none that is loaded."""
        if not self.has_spoken and self._timer.ident is None:
            self._timer.start()

    def on_end(self, _: object) -> None:
        """The clock runs until the outermost kernel is done."""

    def _speak(self) -> None:
        self.has_spoken = True
        print(_NOTICE, file=sys.stderr, flush=True)


_clock = _Clock()


def compiling_time() -> tuple[float, float]:
    """The clock time and the CPU time that this process has spent compiling and loading kernels."""
    return _clock.seconds, _clock.cpu_seconds


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Compiling makes very many objects, and the collector would go through them many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Kernels ignore NUMBA_DISABLE_JIT, as their intrinsics have no form in Python."""
    settings: Any = config
    settings.reload_config()  # or a change of the environment would be read in the middle
    was_disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, 0
    try:
        yield
    finally:
        settings.DISABLE_JIT = was_disabled


class _InterruptibleCallee(Callee):
    def compile(self, sig: Any) -> Any:
        """Between two callees, numba can be stopped without harm."""
        deliver_interrupt()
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
            deferred_interrupts(),
            global_compiler_lock,
            _clock.running(),
            _no_garbage_collection(),
            _jit_enabled(),
        ):
            return super().compile(sig)


def kernel(function: Function, *, allocates: bool = False, **options: Any) -> Function:
    """Compile `function` on first use. It releases the GIL and by default cannot allocate."""
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options["_nrt"] = allocates
    return cast(Function, _Kernel(function, options))


def inline(function: Function) -> Function:
    """A small kernel that is always compiled into its callers."""
    return kernel(function, forceinline=True)


def allocating(function: Function) -> Function:
    """A kernel that may make lists and sets, at the cost of counting references."""
    return kernel(function, allocates=True)


def specialised(template: Callable[..., Any], label: str, callees: dict[str, Any]) -> Any:
    """`template` as a kernel that calls `callees` in place of their namesakes.

    numba could not cache a kernel that took them as arguments.
    """
    function = FunctionType(template.__code__, template.__globals__ | callees)
    function.__qualname__ = f"{template.__qualname__}_{label}"
    return kernel(function)
