"""Running chunks of work on Ray. Only the modules inside import Ray itself."""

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
    from canfield_train.parallel.ray_connection import prepare

    prepare(address)
    from canfield_train.parallel.ray_tasks import ray_map

    return ray_map(address, workers, cpus, wants_gpu)
