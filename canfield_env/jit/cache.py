"""The disk cache of compiled kernels. If it cannot be read or written, kernels just compile.

numba's own cache checks only the kernel's source file, so it misses a change to a function or a
constant in another module. Here the file's name is a hash, the *fingerprint*, of all the bytecode
and constants that the kernel can reach, as they are in memory. An entry therefore never goes stale.
Comments, docstrings and the install path do not affect it, but moving or renaming a function does.

    <cache folder>/kernels/<kernel name>-<fingerprint>/<hash of the signature>.nbc
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from enum import EnumMeta
from functools import cache, partial
from importlib.machinery import EXTENSION_SUFFIXES
from inspect import CO_OPTIMIZED
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps

from canfield_env.errors import CanfieldError
from canfield_env.io import cache_folder, write_atomically
from canfield_env.jit.callees import Callee, CallerPipeline

_NUMBA_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "FULL_TRACEBACKS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)

# The fingerprint that each kernel had when this process first compiled it.
_compiled_as: dict[Any, str] = {}


class KernelCache:
    """The cache of one kernel, with the interface that a numba dispatcher expects."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @property
    def cache_path(self) -> Path | None:
        """The folder for the kernel's current code, or None if no cache folder is writable."""
        root = cache_folder()
        if root is None:
            return None
        made_from = (
            list(fingerprints(self._kernel).values()),
            _toolchain(),
            self._kernel.targetctx.codegen().magic_tuple(),  # the processor
            [getattr(numba.config, name) for name in _NUMBA_SETTINGS],
        )
        return root / "kernels" / f"{self._kernel.__name__}-{fingerprint(made_from)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel for `signature`, or None if it must be compiled."""
        context.refresh()
        if file := self._file(signature):
            with suppress(Exception):  # unpickling a damaged file can raise anything
                return CompileResult._rebuild(context, *pickle.loads(file.read_bytes()))  # noqa: SLF001
        for kernel, now in fingerprints(self._kernel).items():
            _compiled_as.setdefault(kernel, now)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # After a reload or a monkeypatch, `compiled` may contain a callee built from old code.
        is_current = fingerprints(self._kernel).items() <= _compiled_as.items()
        file = self._file(signature)
        if file and is_current and not compiled.library.has_dynamic_globals:
            with suppress(OSError, CanfieldError):  # such as a full disk
                write_atomically(file, dumps(compiled._reduce()))  # noqa: SLF001

    def _file(self, signature: Any) -> Path | None:
        folder = self.cache_path
        return folder and folder / f"{fingerprint(signature)}.nbc"


def cache_is_empty(module: str) -> bool:
    """Return whether the cache is writable and holds no kernel that `module` defines."""
    members = vars(sys.modules[module]).values()
    kernels = (each for each in members if hasattr(each, "py_func") and each.__module__ == module)
    folders = (KernelCache(kernel).cache_path for kernel in kernels)
    return not any(folder is None or folder.exists() for folder in folders)


def _toolchain() -> object:
    """Return what identifies the toolchain: the build of Python, the libraries and our pipeline."""
    # Free-threaded and debug builds share the tag of their version, but not its ABI. Windows has
    # no `abiflags`, and tells them apart by the suffix of an extension module.
    python = sys.implementation.cache_tag, getattr(sys, "abiflags", ""), EXTENSION_SUFFIXES[0]
    libraries = numba.__version__, llvmlite.__version__, np.__version__
    return python, libraries, _pipeline()


@cache
def _pipeline() -> str:
    return fingerprint((Callee, CallerPipeline))


# --- Fingerprints ---

# The code of these packages is not hashed, since their versions are part of the key.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}


def fingerprint(value: object) -> str:
    """Hash `value` and all that it refers to. A kernel contributes only its name."""
    return _hash(_Describer().describe(value))


def fingerprints(kernel: Any) -> dict[Any, str]:
    """Return the fingerprint of `kernel` and of each kernel that it reaches, in a fixed order."""
    found, waiting = {}, [kernel]
    while waiting:
        each = waiting.pop()
        if each not in found:
            describer = _Describer()
            found[each] = _hash(describer.describe((each.py_func, each.targetoptions)))
            waiting += describer.kernels
    return found


def _hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:20]


class _Describer:
    """Turns objects into nested plain values, whose `repr` is the same in every process."""

    def __init__(self) -> None:
        self.kernels: list[Any] = []
        self._visited: dict[Any, int] = {}

    def describe(self, value: Any, attributes: tuple[str, ...] = ()) -> object:
        """Describe `value`. If it is a module, only its `attributes` are described."""
        match value:
            case tuple() | list():
                return self.describe(type(value)), [self.describe(each) for each in value]
            case dict():
                return [self.describe(item) for item in value.items()]
            case set() | frozenset():
                return sorted(repr(self.describe(each)) for each in value)
            case np.ndarray() | np.void():
                content = hashlib.sha256(value.tobytes()).hexdigest()
                return str(value.dtype), value.shape, value.strides, content
            case CodeType():
                flags = value.co_flags | CO_OPTIMIZED  # numba clears this bit under a profiler
                counts = value.co_argcount, value.co_kwonlyargcount, flags
                names = value.co_names, value.co_varnames, value.co_freevars
                return value.co_code, counts, names, self.describe(value.co_consts)
            case staticmethod() | classmethod():
                return self.describe(value.__func__)
            case property():
                return self.describe(value.fget)
            case partial():
                return self.describe((value.func, value.args, value.keywords))
            case Dispatcher():
                self.kernels.append(value)
                return _name_of(value)
            case types.Type():
                # The name of a named tuple's type leaves out the names of its fields.
                parts = [getattr(value, part, None) for part in ("instance_class", "types")]
                return str(value), self.describe((type(value), *parts))
            case ModuleType() if _is_library(value.__name__):
                return value.__name__
            case ModuleType():
                return self._named(vars(value), attributes)
            case _ if hasattr(value, "__qualname__"):
                return self._definition(value)
            case _ if repr(value) == object.__repr__(value):  # the default repr holds an address
                state = None if _is_library(type(value).__module__) else vars(value)
                return self.describe((type(value), state))
        return repr(value)

    def _definition(self, value: Any) -> object:
        """Describe a function, a class, or a wrapper of a function such as an intrinsic."""
        if _is_library(getattr(value, "__module__", None) or "builtins"):
            return _name_of(value)
        if value in self._visited:
            return self._visited[value]
        self._visited[value] = len(self._visited)
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            code = value.__code__
            if value.__doc__ and code.co_consts[:1] == (value.__doc__,):
                code = code.replace(co_consts=(None, *code.co_consts[1:]))
            parts = code, value.__defaults__, value.__kwdefaults__, cells
            used = self._named(value.__globals__, _names_in(code))
            return _name_of(value), self.describe(parts), used
        if isinstance(value, EnumMeta):
            return _name_of(value), repr(value.__members__)
        if isinstance(value, type):
            members = vars(value).items()
            own = {name: each for name, each in members if name[0] != "_" or callable(each)}
            return _name_of(value), self.describe((value.__bases__, own))
        return self.describe(getattr(value, "__wrapped__", None) or repr(value))

    def _named(self, scope: dict[str, Any], names: tuple[str, ...]) -> object:
        return [(name, self.describe(scope[name], names)) for name in names if name in scope]


def _names_in(code: CodeType) -> tuple[str, ...]:
    """Return the global and attribute names that `code` or its inner functions use."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return sum(map(_names_in, inner), code.co_names)


def _name_of(value: Any) -> str:
    return f"{getattr(value, '__module__', '')}.{value.__qualname__}"


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
