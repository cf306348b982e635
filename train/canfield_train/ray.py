"""Running chunks of work on a Ray cluster, whose nodes share no files with this machine.

We join a cluster, and never start one. Ray is an extra, so only the functions import it.
"""

import hashlib
import io
import logging
import os
import pickle
import signal
import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeGuard

import cloudpickle

from canfield_env.errors import EXTRA_OF_MODULE, CanfieldError
from canfield_train.parallel import CHUNKS_PER_WORKER, RAY_ADDRESS, ChunkMap, pickled

RETRIES = 5

_CONNECT_SECONDS = 5
_CLIENT_TRIES = 4
_NO_CLUSTER_ADVICE = "Start one with `ray start --head`, or use --workers for this machine alone"
_OUR_PACKAGES = ("canfield_env", "canfield_agents", "canfield_train")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@contextmanager
def on_ray(
    address: str | None, workers: int | None, *, cpus: int = 1, wants_gpu: bool = False
) -> Iterator[ChunkMap | None]:
    """Give a `map` that runs on the cluster at `address`, or None if there is no address.

    A chunk whose worker dies is run again, and gives one result.

    Args:
        address: `HOST:PORT`, `ray://HOST:PORT`, or `auto` for the cluster that Ray finds.
        workers: How many chunks may run at once. The default fills the cluster.
        cpus: How many CPUs one chunk needs.
        wants_gpu: Whether a chunk takes a GPU, if the cluster has any.
    """
    if address is None:
        yield None
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # before Ray is imported
    from ray.exceptions import RayError

    with _connected(address):
        try:
            yield partial(_map_on_cluster, workers=workers, cpus=cpus, wants_gpu=wants_gpu)
        except RayError as error:
            raise _as_canfield_error(error) from None


def _map_on_cluster(
    function: Callable[[Any], Any],
    chunks: Iterable[Any],
    *,
    workers: int | None,
    cpus: int,
    wants_gpu: bool,
) -> Iterator[Any]:
    import ray

    def max_pending() -> int:
        return workers or CHUNKS_PER_WORKER * max(int(ray.cluster_resources().get("CPU", 0)), 1)

    payload = ray.put(pack(function))
    task = ray.remote(max_retries=RETRIES, **_resources_of_a_task(cpus, wants_gpu))(call)
    pending: deque[Any] = deque()
    limit = max_pending()
    for number, chunk in enumerate(chunks, 1):
        pending.append(task.remote(payload, chunk))
        if number % limit == 0:  # nodes come and go
            limit = max_pending()
        while len(pending) >= limit:
            yield ray.get(pending.popleft())
    while pending:
        yield ray.get(pending.popleft())


def _resources_of_a_task(cpus: int, wants_gpu: bool) -> dict[str, Any]:
    """Ask for no more than some node has, or the task would wait for ever."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpu = [node for node in nodes if wants_gpu and node.get("GPU")]
    most = int(max((node.get("CPU", 0) for node in with_gpu or nodes), default=0))
    if most == 0:
        print("canfield: the cluster has no CPU yet; waiting for a node", file=sys.stderr)
    return {"num_cpus": min(cpus, most) or cpus, "num_gpus": int(bool(with_gpu))}


def _as_canfield_error(error: Exception) -> CanfieldError:
    from ray.exceptions import RayTaskError

    if not isinstance(error, RayTaskError):
        return CanfieldError(f"Ray could not finish a chunk ({RETRIES} retries at most): {error}")
    cause = error.cause
    if isinstance(cause, CanfieldError):
        return cause
    if isinstance(cause, ModuleNotFoundError) and cause.name in EXTRA_OF_MODULE:
        extra = EXTRA_OF_MODULE[cause.name]
        return CanfieldError(f"a node needs {cause.name}, from the extra '{extra}'")
    return CanfieldError(
        f"on a node, {type(cause).__name__}: {_last_line(cause)}. "
        "Every node needs canfield-env, with the packages that this command uses"
    )


def _last_line(error: BaseException) -> str:
    """Return an error's message without the remote traceback that Ray puts before it."""
    return str(error).strip().rpartition("\n")[2]


# Joining a cluster


@contextmanager
def _connected(address: str) -> Iterator[None]:
    import ray

    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _check_reachable(address)
    with redirect_stdout(sys.stderr), ExitStack() as stack:  # Ray prints notices among our results
        stack.callback(ray.shutdown)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        try:
            _init_with_retries(address)
        except Exception as error:  # Ray raises the base class too
            if address == "auto" and isinstance(error, ConnectionError):
                message = f"no Ray cluster is running here. {_NO_CLUSTER_ADVICE}"
            else:
                message = f"cannot join the Ray cluster at {address}: {_last_line(error)}"
            raise CanfieldError(message) from None
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place
        yield


def _init_with_retries(address: str) -> None:
    """Call `ray.init`. Ray Client's server forks for each driver, and may die (ray#63202)."""
    import ray

    for _ in range(_CLIENT_TRIES - 1):
        with suppress(ConnectionAbortedError):
            ray.init(address, logging_level=logging.ERROR)
            return
    ray.init(address, logging_level=logging.ERROR)


def _check_reachable(address: str) -> None:
    """Raise if nothing answers at `address`, where Ray would go on trying for many minutes."""
    parts = RAY_ADDRESS.fullmatch(address)
    if parts is None:
        raise CanfieldError(
            f"{address!r:.60} is not the address of a Ray cluster. {_NO_CLUSTER_ADVICE}"
        )
    try:
        host, port = parts["host"].strip("[]"), int(parts["port"])
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise CanfieldError(
            f"cannot reach a Ray cluster at {address}: {getattr(error, 'strerror', None) or error}"
        ) from None


# Sending a function to the nodes


class Payload(NamedTuple):
    function: bytes
    source_digest: str
    """Of the canfield-env that pickled the function."""


def pack(function: Callable[[Any], Any]) -> Payload:
    """Pickle `function` together with the code that it uses from the user's own modules."""
    try:
        return Payload(pickled(function, _UserCodePickler.dumps), _source_digest())
    except CanfieldError:  # such a module holds something unpicklable, but the nodes may have it
        return Payload(pickled(function), _source_digest())


def call(payload: Payload, chunk: Any) -> Any:
    """Run a packed function on a node."""
    return _unpack(payload)(chunk)


@lru_cache(maxsize=1)
def _unpack(payload: Payload) -> Any:
    if payload.source_digest != _source_digest():
        raise CanfieldError(
            "a node of the cluster has another version of canfield-env, so its results could "
            "differ; install the same one on every node"
        )
    return pickle.loads(payload.function)


class _UserCodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value each function, class and module that is not from an installed package."""

    registrations: ExitStack

    @classmethod
    def dumps(cls, value: Any) -> bytes:
        pickler = cls(file := io.BytesIO())
        with ExitStack() as pickler.registrations:
            pickler.dump(value)
        return file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType)
        module = sys.modules.get(value.__module__) if is_code else value
        registered = cloudpickle.list_registry_pickle_by_value
        if _is_user_module(module) and module.__name__ not in registered():
            cloudpickle.register_pickle_by_value(module)
            self.registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(value)


def _is_user_module(module: object) -> TypeGuard[ModuleType]:
    if not isinstance(module, ModuleType):
        return False
    name, file = vars(module).get("__name__", ""), Path(vars(module).get("__file__") or "")
    return (
        sys.modules.get(name) is module
        and name.partition(".")[0] not in (*_OUR_PACKAGES, *sys.stdlib_module_names)
        and file.suffix == ".py"
        and _INSTALL_FOLDERS.isdisjoint(file.parts)
    )


@cache
def _source_digest() -> str:
    """Hash our source, since installs from different commits carry the same version number."""
    digest = hashlib.sha256()
    for package in _OUR_PACKAGES:
        for file in sorted(Path(import_module(package).__path__[0]).rglob("*.py")):
            digest.update(file.read_text("utf-8").encode())  # as text, whatever ends its lines
    return digest.hexdigest()
