"""The shipped verdicts of the benchmark's test deals. Reading them compiles nothing."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from canfield_env.rules import Rules
from canfield_env.textfiles import check_format, read_json

VERDICTS = ("unknown", "won", "lost")

FORMAT = 1
FOLDER = Path(__file__).with_name("shipped")


@cache
def suite_verdicts(rules: Rules) -> Sequence[str] | None:
    """ "won", "lost" or "unknown" for each deal of the suite; None for house rules."""
    path = FOLDER / f"{rules.name}.json"
    if not path.is_file():
        return None
    stored = read_json(path)
    check_format(stored.get("format"), FORMAT, str(path))
    return tuple(stored["verdicts"])
