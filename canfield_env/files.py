"""Reading text files as people save them."""

import io
import json
import math
import os
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from canfield_env.errors import CanfieldError

FilePath = str | os.PathLike[str]

MAX_LINES = 10_000_000
MAX_LINE_CHARACTERS = 4_000_000
MAX_DOCUMENT_CHARACTERS = 4_000_000

_SAMPLE_BYTES = 2**18
_ADVICE = "Unpack an archive, and save a workbook or other text as CSV or plain text in UTF-8"
_DOS_END_OF_FILE = "\x1a"


def error_at(path: FilePath, line: int, cause: object) -> CanfieldError:
    """The error for a fault on one line of a file."""
    return CanfieldError(f"{path}, line {line}: {cause}")


def check_format(found: object, newest: int, what: str) -> int:
    """A stored `format` number, if this version can read it. A data frame may write 1 as 1.0."""
    if isinstance(found, bool) or not isinstance(found, int | float) or not found % 1 == 0 < found:
        raise CanfieldError(f'{what} needs a "format" number such as {newest}, not {found!r:.40}')
    if found > newest:
        raise CanfieldError(
            f"{what} has format {found!r:.20}, but this version reads up to format {newest}; "
            "upgrade canfield-env"
        )
    return int(found)


def read_lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Stream (line number, text), whatever the encoding and the line endings."""
    if "\0" in os.fspath(path):
        raise CanfieldError(f"cannot read {path!r:.200}: no file has such a name")
    try:
        with io.BufferedReader(io.FileIO(path), _SAMPLE_BYTES) as raw:
            encoding = _encoding_of(path, _sample(raw))
            _count_lines_ahead(path, raw)
            with io.TextIOWrapper(raw, encoding, "replace") as text:
                lines = iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), "")
                for number, line in enumerate(lines, 1):
                    yield number, _clean(path, number, line.removesuffix("\n"))
    except OSError as error:
        raise CanfieldError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: FilePath) -> str:
    """All of a small text file, with plain line endings."""
    lines, size = [], 0
    for _, line in read_lines(path):
        size += len(line) + 1
        if size > MAX_DOCUMENT_CHARACTERS:
            raise CanfieldError(
                f"{path} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters"
            )
        lines.append(line)
    return "\n".join(lines)


def read_toml(path: FilePath) -> dict[str, Any]:
    """A TOML file's table."""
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
    table = tomllib.loads(text)
    repr(table)  # raises for a hexadecimal number that is too long for any message to show
    return table


def read_json(path: FilePath) -> dict[str, Any]:
    """A JSON file's object."""
    return parse_json(read_text(path), path, 1)


def parse_json(text: str, path: FilePath, line: int) -> dict[str, Any]:
    """The JSON object in `text`, which starts on `line` of `path`."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it is cut short" if cut_short else f"{error.msg}, column {error.colno}"
        raise error_at(path, line + error.lineno - 1, f"not valid JSON: {cause}") from None
    except (RecursionError, ValueError):
        raise error_at(path, line, "not valid JSON: too deep, or a number too long") from None
    if not isinstance(value, dict):
        raise error_at(path, line, f"expected a JSON object, not {value!r:.40}")
    return value


@cache
def cache_folder() -> Path | None:
    """The first usual place that is writable. The install itself may be read-only."""
    places = map(os.environ.get, ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"))
    for place in filter(None, (*places, "~/.cache")):
        with suppress(OSError, RuntimeError):
            folder = Path(place).expanduser() / "canfield-env"
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def is_file(path: FilePath) -> bool:
    """Unlike `Path.is_file`, this does not raise on text that is too long to be a name."""
    return os.path.isfile(path)  # noqa: PTH113


def _sample(raw: "io.BufferedReader[io.FileIO]") -> bytes:
    """The start of the file, cut between two characters."""
    start = raw.peek()
    if len(start) < _SAMPLE_BYTES:
        return start.removesuffix(_DOS_END_OF_FILE.encode())
    cuts = range(_SAMPLE_BYTES - 4, 0, -4)
    return start[: next((at for at in cuts if start[at : at + 1].isascii()), None)]


def _encoding_of(path: FilePath, sample: bytes) -> str:
    from charset_normalizer import from_bytes  # which would slow the start of an environment

    encodings = [json.detect_encoding(sample).removesuffix("-sig"), "cp1252"]
    # With a threshold, a list of suit symbols would not pass for text.
    found = from_bytes(sample, threshold=math.inf, cp_isolation=encodings).best()
    if found is None:
        raise CanfieldError(f"{path} is not text. {_ADVICE}")
    return found.encoding


def _count_lines_ahead(path: FilePath, raw: BinaryIO) -> None:
    """Refuse a file over the limit in seconds, where reading it would take minutes."""
    if os.fstat(raw.fileno()).st_size > MAX_LINES:  # never so for a pipe
        lines = 0
        while found := raw.read(MAX_LINE_CHARACTERS).count(b"\n"):
            lines += found
            _check_line_count(path, lines)
        raw.seek(0)


def _check_line_count(path: FilePath, lines: int) -> None:
    if lines > MAX_LINES:
        raise CanfieldError(f"{path} is over the limit of {MAX_LINES:,} lines")


def _clean(path: FilePath, number: int, line: str) -> str:
    _check_line_count(path, number)
    if "\0" in line:
        raise error_at(path, number, f"binary data, which is not text. {_ADVICE}")
    if len(line) > MAX_LINE_CHARACTERS:
        raise error_at(path, number, f"over the limit of {MAX_LINE_CHARACTERS:,} characters a line")
    # Files that were joined keep a mark at each seam.
    return line.lstrip("\ufeff").rstrip(_DOS_END_OF_FILE)
