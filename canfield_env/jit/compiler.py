"""How kernels are compiled and cached."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OWN_IMPORT = re.compile(rb"^from (canfield_\w+[\w.]*) import \(?\s*([\w, ]*)", re.MULTILINE)


def kernel(function: Function, *, allocates: bool = False, **options: Any) -> Function:
    """Compile `function` on first use. It releases the GIL and by default cannot allocate."""
    folder = _cache_folder(function.__module__)
    # numba picks a function's cache folder when it is decorated.
    usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder  # type: ignore[attr-defined]
    try:
        compile_lazily = numba.njit(  # type: ignore[call-overload]
            nogil=True,
            cache=folder is not None,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=allocates,
            **options,
        )
        return cast(Function, compile_lazily(function))
    finally:
        numba.config.CACHE_DIR = usual_folder  # type: ignore[attr-defined]


def inline(function: Function) -> Function:
    """A small kernel that is always compiled into its callers."""
    return kernel(function, forceinline=True)


def allocating(function: Function) -> Function:
    """A kernel that may make lists and sets, at the cost of counting references."""
    return kernel(function, allocates=True)


@cache
def _cache_folder(module: str) -> str | None:
    """A writable folder named after the module's source and all the source that it imports.

    numba alone would go on using a kernel after a change to a module that it calls.
    """
    root = _cache_root()
    if root is None:
        return None
    digest = hashlib.sha256()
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
def _cache_root() -> Path | None:
    """The first usual place that is writable. The install itself may be read-only."""
    places = (
        os.environ.get("NUMBA_CACHE_DIR"),
        os.environ.get("XDG_CACHE_HOME"),
        os.environ.get("LOCALAPPDATA"),
        "~/.cache",
    )
    for place in filter(None, places):
        try:
            folder = Path(place).expanduser() / "canfield-env"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except (OSError, RuntimeError):
            continue
        return folder
    return None
