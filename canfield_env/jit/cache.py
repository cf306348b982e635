"""Keeping compiled kernels on disk. A cache that fails costs time, and nothing else.

numba's own cache looks at one source file, as it is on disk when the kernel is compiled. This one
names each file after the fingerprints of all that went into it, so it never goes stale.
"""

import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from canfield_env.errors import CanfieldError
from canfield_env.io import cache_folder, write_atomically
from canfield_env.jit.callees import Callee, CallerPipeline
from canfield_env.jit.fingerprint import fingerprint, fingerprints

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
    """What a numba dispatcher needs of a cache. There is one file for each signature."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @property
    def cache_path(self) -> Path | None:
        """The folder of the kernel as it now is, or None if nothing can be written."""
        root = cache_folder()
        if root is None:
            return None
        made_from = (
            list(fingerprints(self._kernel).values()),
            _compiler(),
            self._kernel.targetctx.codegen().magic_tuple(),  # the processor
            [getattr(numba.config, name) for name in _NUMBA_SETTINGS],
        )
        return root / "kernels" / f"{self._kernel.__name__}-{fingerprint(made_from)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if file := self._file(signature):
            with suppress(Exception):  # unpickling a damaged file can raise anything
                return CompileResult._rebuild(context, *pickle.loads(file.read_bytes()))  # noqa: SLF001
        for kernel, now in fingerprints(self._kernel).items():
            _compiled_as.setdefault(kernel, now)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # After a reload or a patch, it may hold a callee that was compiled from the old code.
        is_current = fingerprints(self._kernel).items() <= _compiled_as.items()
        file = self._file(signature)
        if file and is_current and not compiled.library.has_dynamic_globals:
            with suppress(OSError, CanfieldError):  # such as a full disk
                write_atomically(file, dumps(compiled._reduce()))  # noqa: SLF001

    def _file(self, signature: Any) -> Path | None:
        folder = self.cache_path
        return folder and folder / f"{fingerprint(signature)}.nbc"


def cache_is_empty(module: str) -> bool:
    """Whether the kernels of `module` can be kept, and none has been."""
    members = vars(sys.modules[module]).values()
    kernels = (each for each in members if hasattr(each, "py_func") and each.__module__ == module)
    folders = (KernelCache(kernel).cache_path for kernel in kernels)
    return not any(folder is None or folder.exists() for folder in folders)


@cache
def _compiler() -> str:
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__
    return fingerprint((versions, Callee, CallerPipeline))
