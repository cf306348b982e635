"""The error that all bad input raises, and helpers that check values and word messages."""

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
"""The extra that installs each optional dependency."""

# Torch's messages on a GPU, on a CPU, on Windows, from C++, and from cuBLAS or cuDNN.
_OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|bad_alloc|_STATUS_ALLOC_FAILED"
)


class CanfieldError(ValueError):
    """Bad input. The message names the cause and is fit to show to a user."""


class UnknownOption(CanfieldError, TypeError):
    """An unknown keyword. It is a `TypeError` too, as TorchRL expects when it tries one."""


def unknown_name(kind: str, name: object, known: Collection[str]) -> CanfieldError:
    """Return the error for a name that is not in `known`, with the closest match as a hint."""
    nearest = get_close_matches(str(name).lower(), list(known), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return CanfieldError(f"unknown {kind} {name!r:.80}.{hint} Known: {', '.join(known)}")


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefix any `CanfieldError` from the block with `source`, such as a file's name."""
    try:
        yield
    except CanfieldError as error:
        raise CanfieldError(f"{source}: {error}") from None


@contextmanager
def explain_memory_errors(wanted: str) -> Iterator[None]:
    """Turn a failed allocation into a `CanfieldError` that names what was `wanted`.

    Torch reports one as a `RuntimeError`, so that is recognised by its message.
    """
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise CanfieldError(f"this machine has too little memory for {wanted}") from None


def needs_extra(module: str, extra: str) -> str:
    """Return advice on installing `extra`. It installs from a clone, as we are not on PyPI."""
    return (
        f"needs {module}, from the extra '{extra}'. In a clone of canfield-env, run: "
        f'pip install ".[{extra}]"'
    )


def one_of(name: str, value: object, known: tuple[str, ...]) -> str:
    """Return `value` if it is in `known`, and otherwise raise an error that calls it `name`."""
    if not isinstance(value, str) or value not in known:
        raise unknown_name(name, value, known)
    return value


def whole_number(name: str, value: object, lowest: int, highest: int | None = None) -> int:
    """Return `value` as an int. Raise unless it is an integer from `lowest` to `highest`."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= lowest and (highest is None or number <= highest):
            return number
    span = f"from {lowest} up" if highest is None else f"from {lowest} to {highest:,}"
    raise CanfieldError(f"{name} must be a whole number {span}, not {value!r:.40}")
