"""Reading text files as people save them, and writing files whole or not at all."""

import codecs
import glob
import hashlib
import io
import json
import os
import re
import secrets
import shutil
import tempfile
import time
import tomllib
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

from canfield_env.errors import CanfieldError

FilePath = str | os.PathLike[str]

MAX_CHARACTERS = 500_000_000
"""The most text that is held at once: one line, or one JSON or TOML document."""


@cache
def cache_folder() -> Path | None:
    """The first writable one of the usual cache folders, as the install may be read-only."""
    places = map(os.environ.get, ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"))
    for place in filter(None, (*places, "~/.cache")):
        with suppress(OSError, RuntimeError):
            folder = Path(place).expanduser() / "canfield-env"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def is_file(path: FilePath) -> bool:
    """Whether `path` is a file. Unlike `Path.is_file`, it never raises for an over-long name."""
    return os.path.isfile(path)  # noqa: PTH113


# Reading

# Excel and older Windows programs save "ANSI" text, whose accented letters are not valid UTF-8.
_AS_WINDOWS_1252 = "canfield-windows-1252"
codecs.register_error(
    _AS_WINDOWS_1252,
    lambda bad: (bad.object[bad.start : bad.end].decode("cp1252", "replace"), bad.end),  # type: ignore[union-attr]
)
# Files that were joined have a byte order mark, or DOS's end-of-file mark, at each seam.
_LINE_MARKS = "\n\ufeff\x1a"


def read_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Stream (line number, text) from UTF-8, -16, -32 or Windows-1252, with any line endings."""
    if "\0" in os.fspath(path):
        raise CanfieldError(f"cannot read {path!r:.200}: no file has such a name")
    try:
        with Path(path).open("rb") as raw:
            text = io.TextIOWrapper(raw, json.detect_encoding(raw.peek()), _AS_WINDOWS_1252)
            for number, line in enumerate(iter(lambda: text.readline(MAX_CHARACTERS + 1), ""), 1):
                if "\0" in line:
                    advice = "Unpack an archive, and save a workbook as CSV"
                    raise error_at(path, number, f"binary data, which is not text. {advice}")
                _check_size(path, number, len(line))
                yield number, line.strip(_LINE_MARKS)
    except OSError as error:
        raise CanfieldError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: FilePath) -> str:
    return join_lines(path, read_lines(path))


def join_lines(path: FilePath, lines: Iterable[tuple[int, str]]) -> str:
    text, first = io.StringIO(), 0
    for number, line in lines:
        first = first or number
        text.write(line if number == first else f"\n{line}")
        _check_size(path, first, text.tell())
    return text.getvalue()


def _check_size(path: FilePath, line: int, characters: int) -> None:
    if characters > MAX_CHARACTERS:
        limit = f"{MAX_CHARACTERS:,} characters"
        raise error_at(path, line, f"over the limit of {limit} for one line or document")


def read_toml(path: FilePath) -> dict[str, Any]:
    text = read_text(path)
    try:
        return parse_toml(text)
    except RecursionError:
        raise CanfieldError(f"{path}: not valid TOML: nested too deeply") from None
    except ValueError as error:
        last_line = text.count("\n") + 1
        cause = str(error).replace("(at end of document)", f"(at the end of line {last_line})")
        raise CanfieldError(f"{path}: not valid TOML: {cause}") from None


def parse_toml(text: str) -> dict[str, Any]:
    """The table in `text`. Raises `ValueError` or `RecursionError` if it is not valid."""
    table = tomllib.loads(text)
    repr(table)  # raises for a hexadecimal number that is too long for any message to show
    return table


def read_json(path: FilePath) -> dict[str, Any]:
    return parse_json(read_text(path), path, 1)


def parse_json(text: str, path: FilePath, line: int) -> dict[str, Any]:
    """The JSON object in `text`, which starts on `line` of `path`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise json_error(error, path, line) from None
    if not isinstance(value, dict):
        raise error_at(path, line, f"expected a JSON object, not {value!r:.40}")
    return value


def json_error(error: Exception, path: FilePath, line: int, start: int = 0) -> CanfieldError:
    """Reword an error of `json` for a value at index `start` of its text, on `line` of `path`."""
    if not isinstance(error, json.JSONDecodeError):
        return error_at(path, line, "not valid JSON: too deep, or a number too long")
    # The value was broken off by the end of the text or of its line, or by the next record.
    broken_off = error.doc[error.pos : error.pos + 1] in ("", "\n", "{")
    if "Unterminated" in error.msg or (broken_off and error.msg != "Extra data"):
        return error_at(path, line, "not valid JSON: it is cut short")
    line += error.doc.count("\n", start, error.pos)
    return error_at(path, line, f"not valid JSON: {error.msg}, column {error.colno}")


def error_at(path: FilePath, line: int, cause: object) -> CanfieldError:
    return CanfieldError(f"{path}, line {line}: {cause}")


def check_format(found: object, newest: int, what: str) -> int:
    """Return a stored `format` number, or raise if this version cannot read it.

    1.0 counts as 1, since a data frame may write it so.
    """
    if isinstance(found, bool) or not isinstance(found, int | float) or not found % 1 == 0 < found:
        raise CanfieldError(f'{what} needs a "format" number such as {newest}, not {found!r:.40}')
    if found > newest:
        raise CanfieldError(
            f"{what} has format {found!r:.20}, but this version reads up to format {newest}; "
            "upgrade canfield-env"
        )
    return int(found)


# Writing a file

_RETRY_PAUSES = (0.01, 0.1, 0.4, 1.5)  # seconds
_MAX_STEM = 50  # of a hidden file's name, which the file system limits


def write_atomically(path: FilePath, content: str | bytes) -> None:
    """Replace `path` with `content` (text as UTF-8), whole or not at all."""
    with atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_writer(path: FilePath) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` if the block ends without an error.

    Missing folders are made. A stream cannot be replaced, so it is appended to.
    """
    if is_stream(path):
        with _appending(path) as file:
            yield file
    else:
        with drafting(path) as draft:
            with _writing(path):
                file = draft.open("wb")
            with file:
                yield file
                _sync(file)


@contextmanager
def drafting(path: FilePath) -> Iterator[Path]:
    """Give a unique name for a file or a folder, which is renamed to `path` on success."""
    draft = _hidden_beside(path, f"{secrets.token_hex(4)}.draft")
    with _writing(path):
        draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with naming(path):
            yield draft
        _replace(draft, path)
    finally:
        _remove(draft)


def is_stream(path: FilePath) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, and so cannot be replaced."""
    return descriptor_of(path) is not None or (os.path.exists(path) and not is_file(path))  # noqa: PTH110


def descriptor_of(path: FilePath) -> int | None:
    """The open file descriptor that `path` names, if any: 1 for `/dev/stdout`."""
    path = Path(path)
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        return None
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return descriptor_of(path.parent / path.readlink()) if path.is_symlink() else None


def _hidden_beside(path: FilePath, suffix: str) -> Path:
    """The hidden file `.NAME.suffix` in the folder of `path`, after following links."""
    target = Path(os.path.realpath(path))
    name = target.name
    if len(name) > _MAX_STEM:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()[:_MAX_STEM]
    return target.parent / f".{name}.{suffix}"


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Add `path` to any `OSError` that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def _writing(path: FilePath) -> Iterator[None]:
    """Report an `OSError` by the name that the user gave, and not by that of a hidden file."""
    try:
        yield
    except OSError as error:
        raise CanfieldError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _appending(path: FilePath) -> Iterator[BinaryIO]:
    # Opening /dev/stdout again would give a second offset, and the two would overwrite each other.
    descriptor = descriptor_of(path)
    with _writing(path):
        file = open(path if descriptor is None else os.dup(descriptor), "ab")  # noqa: PTH123, SIM115
    with naming(path), file:
        yield file


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _replace(source: Path, path: FilePath) -> None:
    """Rename `source` to the file that `path` names, and keep that file's permissions."""
    target = os.path.realpath(path)
    with suppress(OSError):  # there is no old file, or the file system has no modes
        shutil.copymode(target, source)
    # Windows refuses while another program, such as a virus scanner, has the target open.
    for pause in _RETRY_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


# A command's output


class FileKind(NamedTuple):
    """A kind of file that a command writes, and so may replace."""

    name: str
    """As a message says it: "a file of agents' records"."""
    matches: Callable[[Path], bool]
    """Whether an existing, non-empty file is of this kind."""


def check_output(path: FilePath, kind: FileKind) -> None:
    """Raise unless `path` is missing, empty, a stream or a file of this kind."""
    if is_file(path) and not is_stream(path):
        with _writing(path):
            is_replaceable = Path(path).stat().st_size == 0 or kind.matches(Path(path))
        if not is_replaceable:
            raise CanfieldError(
                f"{path} exists and is not {kind.name}, so it is left as it is; "
                "write to another file"
            )


def refuse_to_overwrite(out: FilePath | None, source: object) -> None:
    """Raise if `source` is a path to the same file as `out`.

    This is only for an input that can be of the output's own kind, such as records read as deals.
    """
    if out is None or not isinstance(source, str | os.PathLike):
        return
    if is_file(out) and is_file(source) and Path(out).samefile(source):
        raise CanfieldError(f"{out} is also an input; write to another file")


@contextmanager
def open_output(path: FilePath, kind: FileKind) -> Iterator[BinaryIO]:
    """Claim and check `path`, and open a draft that replaces it on success."""
    with claim_file(path):
        check_output(path, kind)
        with atomic_writer(path) as file:
            yield file


@contextmanager
def append_output(path: FilePath, kind: FileKind) -> Iterator[BinaryIO]:
    """Claim and check `path`, and open the file itself for appending."""
    with claim_file(path):
        check_output(path, kind)
        with _appending(path) as file:
            yield file


@contextmanager
def resumable_output(path: FilePath, kind: FileKind) -> Iterator[BinaryIO]:
    """Like `open_output`, but the draft outlives an error or a kill, unless it is empty.

    The draft is the hidden file `.NAME.partial`, opened for appending, with whatever an earlier try
    left in it. A stream has no draft, and is appended to.
    """
    if is_stream(path):
        with _appending(path) as file:
            yield file
        return
    partial = _hidden_beside(path, "partial")
    with claim_file(path):
        check_output(path, kind)
        try:
            with naming(path), partial.open("ab") as file:
                yield file
                _sync(file)
            _replace(partial, path)
        finally:
            if is_file(partial) and partial.stat().st_size == 0:
                partial.unlink()


# Claims

_LEASE_SECONDS = 20.0
_HEARTBEAT_SECONDS = 0.5
_LOCK_OR_DRAFT = re.compile(r"\.(.+\.)?(lock|lease|draft|[0-9a-f]{8}\.tmp)")
_ANY_DRAFT = "[0-9a-f]" * 8 + ".draft"


class Claim:
    """The sole right to write `path`, a records file or a run's folder.

    It lasts until `release`, the end of a `with`, or the object's end. Folders that had to be made
    for the lock are then removed again if they are empty.
    """

    def __init__(self, path: Path, lock: Path | None, wait_seconds: float = 0) -> None:
        self.path = path
        with ExitStack() as held:
            if lock:
                with _writing(path):
                    for folder in reversed(lock.parents):
                        if not folder.exists():
                            folder.mkdir(parents=True, exist_ok=True)
                            held.callback(_remove_if_empty, folder)
                    held.enter_context(_locked(lock, path, wait_seconds))
            self.release = weakref.finalize(self, _release, held.pop_all(), os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def claim_file(path: FilePath, wait_seconds: float = 0) -> Claim:
    """Claim a file, and remove the drafts of it that killed writers left. A stream is shared."""
    if is_stream(path):
        return Claim(Path(path), None)
    lock = _hidden_beside(path, "lock")
    claim = Claim(Path(path), lock, wait_seconds)
    for draft in lock.parent.glob(f"{glob.escape(lock.stem)}.{_ANY_DRAFT}"):
        _remove(draft)
    return claim


def claim_folder(folder: FilePath) -> Claim:
    """Claim a folder, and remove the drafts that killed writers left in it."""
    if is_file(folder):
        raise CanfieldError(f"{folder} is a file, where a folder is needed")
    claim = Claim(Path(folder), Path(folder).resolve() / ".canfield.lock")
    for draft in Path(folder).glob(f".*.{_ANY_DRAFT}"):
        _remove(draft)
    return claim


def claim_new_folder(parent: FilePath, stem: str) -> Claim:
    """Make and claim `parent/stem-N`, with a number above all that are in use."""
    for number in count(highest_number(parent, stem) + 1):
        folder = Path(parent, f"{stem}-{number}")
        with _writing(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):  # another process was quicker
                folder.mkdir()
                break
    return claim_folder(folder)


def highest_number(parent: FilePath, stem: str) -> int:
    """The highest N of any `parent/stem-N`, or 0."""
    matches = (re.fullmatch(rf"{re.escape(stem)}-([0-9]+)", name) for name in names_in(parent))
    return max((int(match[1]) for match in matches if match), default=0)


def names_in(folder: FilePath) -> set[str]:
    """The names in `folder`, apart from locks and drafts."""
    names = (path.name for path in Path(folder).iterdir()) if Path(folder).is_dir() else ()
    return {name for name in names if not _LOCK_OR_DRAFT.fullmatch(name)}


@contextmanager
def _locked(lock: Path, output: Path, wait_seconds: float) -> Iterator[None]:
    """Hold a file lock, or a lease on a file system that has no locks, as on some clusters."""
    from filelock import FileLock, Timeout  # which would slow the start of an environment

    with ExitStack() as held:
        try:
            try:
                system_lock = FileLock(lock, thread_local=False, fallback_to_soft=False)
                held.enter_context(system_lock.acquire(wait_seconds))
            except (Timeout, PermissionError):
                raise
            except OSError:  # file systems have many ways to say that they cannot lock
                held.enter_context(_lease(lock.with_suffix(".lease"), wait_seconds))
        except Timeout as refusal:
            raise CanfieldError(
                f"another run is writing {output} (it holds the lock {refusal.lock_file})"
            ) from None
        held.callback(_remove, lock)  # filelock tries again if it has locked a deleted file
        yield


def _lease(marker: Path, wait_seconds: float) -> Any:
    """Acquire a marker file that its holder keeps touching. An untouched one is taken over."""
    from filelock import SoftFileLease

    touches, deadline = set(), time.monotonic() + wait_seconds

    def holder_is_alive() -> bool:
        with suppress(OSError):
            touches.add(marker.stat().st_mtime_ns)
        return len(touches) > 1 and time.monotonic() > deadline

    lease = SoftFileLease(
        marker,
        lease_duration=_LEASE_SECONDS,
        heartbeat_interval=_HEARTBEAT_SECONDS,
        thread_local=False,
    )
    return lease.acquire(wait_seconds + 2 * _LEASE_SECONDS, cancel_check=holder_is_alive)


def _release(held: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        held.close()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
