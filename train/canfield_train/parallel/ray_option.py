"""Running chunks of work on Ray. Ray is imported only if it is asked for."""

import os
from contextlib import AbstractContextManager, nullcontext

from canfield_train.parallel.processes import ChunkMap


def on_ray(
    address: str | None, workers: int | None, *, cpus: int = 1, wants_gpu: bool = False
) -> AbstractContextManager[ChunkMap | None]:
    """The map that `--ray` asks for, or None without that flag.

    `cpus` and `wants_gpu` say what one chunk needs, and at most `workers` chunks run at once.
    """
    if address is None:
        return nullcontext()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # before Ray is imported
    from canfield_train.parallel.ray_tasks import ray_map

    return ray_map(address, workers, cpus, wants_gpu)
