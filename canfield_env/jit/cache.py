"""Keeping compiled kernels on disk. A cache that fails costs time, and nothing else."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache, NullCache

from canfield_env.files import cache_folder

_OWN_IMPORT = re.compile(rb"^from (canfield_\w+[\w.]*) import \(?\s*([\w, ]*)", re.MULTILINE)


def cache_of(function: Callable[..., Any]) -> Any:
    folder = _folder_of(function.__module__)
    if folder is None:
        return NullCache()
    # numba reads this setting when a cache is made.
    usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder  # type: ignore[attr-defined]
    try:
        return _ForgivingCache(function)  # type: ignore[no-untyped-call]
    finally:
        numba.config.CACHE_DIR = usual_folder  # type: ignore[attr-defined]


def cache_is_empty(module: str) -> bool:
    """Whether the kernels of `module` can be kept, and none has been."""
    folder = _folder_of(module)
    return folder is not None and not any(Path(folder).rglob("*.nbc"))


class _ForgivingCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
            # Two processes that save at once may give two signatures the same file.
            if found is None or tuple(found.signature.args) == tuple(sig):
                return found
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@cache
def _folder_of(module: str) -> str | None:
    """A writable folder named after the processor, the module's source and all that it imports.

    numba alone would go on using a kernel after a change to a module that it calls.
    """
    root = cache_folder()
    if root is None:
        return None
    digest = hashlib.sha256(_processor())
    seen, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name not in seen:
            seen.add(name)
            source, imports = _source_and_imports(name)
            digest.update(source)
            waiting += imports
    return str(root / digest.hexdigest()[:16])


@cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    file = getattr(sys.modules.get(module), "__file__", None)
    source = Path(file).read_bytes() if file and Path(file).is_file() else b""
    imports = []
    for parent, names in _OWN_IMPORT.findall(source):
        imports.append(parent.decode())
        imports += [f"{parent.decode()}.{name}" for name in re.findall(r"\w+", names.decode())]
    return source, imports


@cache
def _processor() -> bytes:
    return f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}".encode()
