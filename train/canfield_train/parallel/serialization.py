"""A function packed for other machines, which share no files with this one."""

import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from canfield_env.errors import CanfieldError
from canfield_train.parallel.processes import pickled

_PACKAGES = ("canfield_env", "canfield_agents", "canfield_train")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Payload:
    function: bytes
    source_digest: str


def pack(function: Callable[[Any], Any]) -> Payload:
    """Whatever `function` uses from the user's own modules goes with it."""
    with ExitStack() as stack:
        for module in users_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return Payload(pickled(function), source_digest())
        except CanfieldError:
            pass  # such a module holds something that cannot be copied; the nodes may have it
    return Payload(pickled(function), source_digest())


def call(payload: Payload, chunk: Any) -> Any:
    return _unpack(payload)(chunk)


@lru_cache(maxsize=1)
def _unpack(payload: Payload) -> Any:
    if payload.source_digest != source_digest():
        raise CanfieldError(
            "a node of the cluster has another version of canfield-env, so its results could "
            "differ; install the same one on every node"
        )
    return pickle.loads(payload.function)


def users_modules() -> set[ModuleType]:
    return set(filter(_is_users_own, list(sys.modules.values())))


def _is_users_own(module: object) -> bool:
    if not isinstance(module, ModuleType):
        return False
    name, file = vars(module).get("__name__", ""), Path(vars(module).get("__file__") or "")
    return (
        sys.modules.get(name) is module
        and name.partition(".")[0] not in (*_PACKAGES, *sys.stdlib_module_names)
        and file.suffix == ".py"
        and _INSTALL_FOLDERS.isdisjoint(file.parts)
    )


@cache
def source_digest() -> str:
    """Installs from different commits carry the same version number."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        for source in _sources(files(package)):
            digest.update(source.encode())
    return digest.hexdigest()


def _sources(folder: Traversable) -> Iterator[str]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.is_dir():
            yield from _sources(each)
        elif each.name.endswith(".py"):
            yield each.read_text("utf-8")
