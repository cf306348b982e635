"""The error raised for bad input."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral

EXTRA_OF_MODULE = {
    "torch": "train",
    "stable_baselines3": "train",
    "sb3_contrib": "train",
    "tensorboard": "train",
    "matplotlib": "plot",
    "pygame": "render",
    "PIL": "render",
    "ray": "ray",
    "minari": "minari",
    "h5py": "minari",
}

# How torch words it, on a GPU, on a CPU, on Windows, in C++ and in cuBLAS or cuDNN.
_LACK_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|bad_alloc|_STATUS_ALLOC_FAILED"
)


class CanfieldError(ValueError):
    """Bad input. The message names the cause and is fit to show to a user."""


class UnknownOption(CanfieldError, TypeError):
    """Also a `TypeError`, which TorchRL expects when it tries a keyword on an environment."""


def unknown_name(kind: str, name: object, known: Collection[str]) -> CanfieldError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    nearest = get_close_matches(str(name).lower(), list(known), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return CanfieldError(f"unknown {kind} {name!r:.80}.{hint} Known: {', '.join(known)}")


@contextmanager
def blamed_on(source: object) -> Iterator[None]:
    """Put the name of a file, or of a part of one, before the message of any bad input."""
    try:
        yield
    except CanfieldError as error:
        raise CanfieldError(f"{source}: {error}") from None


@contextmanager
def enough_memory(wanted: str) -> Iterator[None]:
    """Turn a refused allocation into a message. Torch's is a `RuntimeError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _LACK_OF_MEMORY.search(str(error)):
            raise
        raise CanfieldError(f"this machine has too little memory for {wanted}") from None


def needs_extra(module: str, extra: str) -> str:
    """The advice names a path, as the package is not on PyPI."""
    return (
        f"needs {module}, from the extra '{extra}'. In a clone of canfield-env, run: "
        f'pip install ".[{extra}]"'
    )


def one_of(name: str, value: object, known: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in known:
        raise unknown_name(name, value, known)
    return value


def whole_number(name: str, value: object, lowest: int, highest: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= lowest and (highest is None or number <= highest):
            return number
    span = f"from {lowest} up" if highest is None else f"from {lowest} to {highest:,}"
    raise CanfieldError(f"{name} must be a whole number {span}, not {value!r:.40}")
