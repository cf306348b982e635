"""Importing what a user names as `module:name` or `file.py:name`. That runs their code."""

import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from canfield_env.errors import CanfieldError

REFERENCE = re.compile(r"(?P<module>\w+(\.\w+)*|.+\.py):(?P<name>\w+(\.\w+)*)")


def import_object(reference: str) -> Any:
    module, _, name = reference.rpartition(":")
    make_importable(Path(module).parent)
    first, *rest = name.split(".")
    names = runpy.run_path(module) if module.endswith(".py") else vars(import_module(module))
    if first not in names:
        raise CanfieldError(f"{module} has no {first}")
    return reduce(getattr, rest, names[first])


def make_importable(folder: Path) -> None:
    """As with `python -m` and `python FILE`, the user's own modules can be imported."""
    if (found := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, found)


@contextmanager
def failing_as(attempt: str) -> Iterator[None]:
    """Whatever the user's code raises is bad input, and is reported with its cause."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise CanfieldError(f"{attempt}: {cause_of(error)}") from error


def cause_of(error: BaseException) -> str:
    return str(error) if isinstance(error, CanfieldError) else f"{type(error).__name__}: {error}"
