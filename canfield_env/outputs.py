"""Claiming an output, and writing it whole or not at all."""

import glob
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from canfield_env.errors import CanfieldError
from canfield_env.files import FilePath, is_file

_PAUSES_FOR_A_READER = (0.01, 0.1, 0.4, 1.5)  # seconds
_LONGEST_STEM = 50


@contextmanager
def atomic_writer(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error.

    Missing folders are made. A device or a pipe cannot be replaced, so it is written directly.
    """
    if is_stream(path):
        with _open_for_writing(Path(path), path) as stream:
            yield stream
        return
    target, draft = Path(path).resolve(), hidden_beside(path, f"{secrets.token_hex(4)}.tmp")
    for stale in target.parent.glob(glob.escape(hidden_beside(path, "").name) + "????????.tmp"):
        with suppress(OSError):
            stale.unlink()  # left by a process that was killed while it wrote
    file = _open_for_writing(draft, path)
    try:
        with naming(path), file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        _replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """A full disk names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses while another program, such as a virus scanner, has the target open."""
    for pause in _PAUSES_FOR_A_READER:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)


def write_atomically(path: FilePath, content: str | bytes) -> None:
    """Replace `path` with `content` (text as UTF-8), whole or not at all."""
    with atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def locked(path: FilePath, wait_seconds: float = 0) -> Iterator[None]:
    """Keep every other command from writing `path`. The lock dies with its process."""
    from filelock import FileLock, Timeout  # which would slow the start of an environment

    if is_stream(path):
        yield
        return
    lock_file = hidden_beside(path, "lock")
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(lock_file).acquire(wait_seconds)
    except Timeout:
        raise CanfieldError(f"another run is writing {path}") from None
    except OSError as error:
        raise CanfieldError(f"cannot write {path}: {error.strerror}") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # filelock tries again if it has locked a deleted file
                lock_file.unlink()


def hidden_beside(path: FilePath, suffix: str) -> Path:
    """The name of a hidden file that goes with `path`."""
    target = Path(path).resolve()
    name = target.name
    if len(name) > _LONGEST_STEM:  # the whole might be too long for the file system
        name = hashlib.sha256(os.fsencode(name)).hexdigest()[:_LONGEST_STEM]
    return target.parent / f".{name}.{suffix}"


def is_stream(path: FilePath) -> bool:
    """Whether `path` is there and is no plain file, like a pipe or a device."""
    return os.path.exists(path) and not is_file(path)  # noqa: PTH110 (never raises)


def refuse_to_overwrite(out: FilePath | None, *inputs: object) -> None:
    """Raise if `out` is one of `inputs`, by any name. Inputs that name no file are passed over."""
    if out is None or not is_file(out):
        return
    for given in inputs:
        if isinstance(given, str | os.PathLike) and is_file(given) and Path(given).samefile(out):
            raise CanfieldError(f"{out} is also an input; write to another file")


def _open_for_writing(file: Path, shown_as: FilePath) -> BinaryIO:
    try:
        if not file.parent.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
        return file.open("wb")
    except OSError as error:
        raise CanfieldError(f"cannot write {shown_as}: {error.strerror}") from None
