"""The time a game, kept in a file beside the records so that the records repeat exactly."""

import hashlib
import json
from pathlib import Path

from canfield_env.errors import CanfieldError
from canfield_env.io import FilePath, check_format, is_file, read_json, write_atomically
from canfield_train.benchmark.results import Result

TIMING_FORMAT = 1

_TIMES = ("seconds_a_game", "cpu_seconds_a_game")


def write_timing(records: FilePath, result: Result) -> None:
    if is_file(records):  # and not a pipe or a device
        timing = {"format": TIMING_FORMAT, "records_sha256": _digest(records)}
        timing |= {name: getattr(result, name) for name in _TIMES}
        write_atomically(_beside(records), json.dumps(timing, indent=2) + "\n")


def read_timing(records: FilePath) -> dict[str, float]:
    """The times of exactly these records, or none."""
    path = _beside(records)
    if not is_file(path):
        return {}
    timing = read_json(path)
    check_format(timing.get("format"), TIMING_FORMAT, str(path))
    for name in _TIMES:
        if type(timing.get(name)) not in (int, float) or not 0 <= timing[name] < float("inf"):
            raise CanfieldError(f'{path}: "{name}" must be a number of seconds')
    is_current = timing.get("records_sha256") == _digest(records)
    return {name: timing[name] for name in _TIMES} if is_current else {}


def _beside(records: FilePath) -> Path:
    return Path(f"{Path(records).resolve()}.timing")


def _digest(records: FilePath) -> str:
    with Path(records).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
