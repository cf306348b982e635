"""A `ChunkMap` on Ray. A chunk whose worker dies is run again, and is answered once."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from canfield_env.errors import EXTRA_OF_MODULE, CanfieldError, whole_number
from canfield_train.parallel import serialization
from canfield_train.parallel.processes import CHUNKS_PER_WORKER, MAX_WORKERS, ChunkMap
from canfield_train.parallel.ray_connection import connected

RETRIES = 5


@contextmanager
def ray_map(address: str, workers: int | None, cpus: int, wants_gpu: bool) -> Iterator[ChunkMap]:
    if workers is not None:
        whole_number("workers", workers, 1, MAX_WORKERS)

    def map_chunks(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        payload = ray.put(serialization.pack(function))
        task = ray.remote(max_retries=RETRIES, **_needs(cpus, wants_gpu))(serialization.call)
        under_way: deque[Any] = deque()
        window = workers or _window()
        for number, chunk in enumerate(chunks, 1):
            under_way.append(task.remote(payload, chunk))
            if number % window == 0:  # nodes come and go
                window = workers or _window()
            while len(under_way) >= window:
                yield ray.get(under_way.popleft())
        while under_way:
            yield ray.get(under_way.popleft())

    with connected(address):
        try:
            yield map_chunks
        except RayError as error:
            raise _explained(error) from None


def _window() -> int:
    return CHUNKS_PER_WORKER * max(int(ray.cluster_resources().get("CPU", 0)), 1)


def _needs(cpus: int, wants_gpu: bool) -> dict[str, Any]:
    """No more than one node has, or the task would wait for ever."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpu = [node for node in nodes if wants_gpu and node.get("GPU")]
    most = int(max((node.get("CPU", 0) for node in with_gpu or nodes), default=0))
    if most == 0:
        print("canfield: the cluster has no CPU yet; waiting for a node", file=sys.stderr)
    return {"num_cpus": min(cpus, most) or cpus, "num_gpus": int(bool(with_gpu))}


def _explained(error: RayError) -> CanfieldError:
    if not isinstance(error, RayTaskError):
        return CanfieldError(f"Ray could not finish a chunk ({RETRIES} retries at most): {error}")
    cause = error.cause
    if isinstance(cause, CanfieldError):
        return cause
    if isinstance(cause, ModuleNotFoundError) and cause.name in EXTRA_OF_MODULE:
        extra = EXTRA_OF_MODULE[cause.name]
        return CanfieldError(f"a node needs {cause.name}, from the extra '{extra}'")
    last_line = str(cause).strip().rpartition("\n")[2]
    return CanfieldError(
        f"on a node, {type(cause).__name__}: {last_line}. "
        "Every node needs canfield-env, with the packages that this command uses"
    )
