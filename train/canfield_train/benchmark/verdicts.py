"""The solver's verdicts of the suite's deals, which are shipped for every preset.

`python -m canfield_train.benchmark.verdicts RECORDS` makes a preset's file from solved deals.
"""

import json
import sys
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from canfield_env.cards import deal_text
from canfield_env.deals import SUITE_SIZE, SUITE_VERSION, Deals, split_deals, suite_index
from canfield_env.errors import CanfieldError
from canfield_env.game.records import read_records
from canfield_env.io import FilePath, check_format, error_at, write_atomically
from canfield_env.rules import Rules
from canfield_env.solver.solving import VERDICTS, is_winnable

FORMAT = 1
FOLDER = files("canfield_train.benchmark") / "shipped_verdicts"


@cache
def suite_verdicts(rules: Rules) -> Sequence[str] | None:
    """Return one of `VERDICTS` for each deal of the suite, or None under house rules."""
    return read_verdicts(FOLDER / f"{rules.name}.json") if rules.name else None


def shipped_verdict(deal: str, rules: Rules) -> str | None:
    """Look up a deal's verdict. There is none outside the suite, or under house rules."""
    verdicts = suite_verdicts(rules)
    if verdicts is None:
        return None
    index = suite_index(deal)
    return verdicts[index] if index is not None and index < len(verdicts) else None


def winnable_among(deals: Deals, rules: Rules) -> Deals:
    """Keep the deals that are known to be winnable, solving those with no shipped verdict."""

    def can_be_won(deal: str) -> bool:
        verdict = shipped_verdict(deal, rules)
        return verdict == "won" if verdict else is_winnable(deal, rules)

    indices = np.flatnonzero(np.fromiter(map(can_be_won, deals), np.bool_))
    if len(indices) == 0:
        raise CanfieldError(f"none of the {deals.name} is known to be winnable")
    return deals.only(indices)


def read_verdicts(path: Traversable) -> tuple[str, ...]:
    """Read a preset's file: a bit for each deal, set for a win, and a list of the unknown deals."""
    stored = json.loads(path.read_bytes())
    check_format(stored.get("format"), FORMAT, str(path))
    if stored["suite"] != SUITE_VERSION:
        raise CanfieldError(f"{path} is for suite v{stored['suite']}, not v{SUITE_VERSION}")
    won = np.unpackbits(np.frombuffer(b64decode(stored["won"]), np.uint8), count=stored["deals"])
    verdicts = np.where(won, "won", "lost").tolist()
    for index in stored["unknown"]:
        verdicts[index] = "unknown"
    return tuple(verdicts)


def store_verdicts(records: FilePath, folder: Path, deals: int = SUITE_SIZE) -> Path:
    """Write the verdicts of the suite's first `deals` to a file named after their preset."""
    verdicts, presets = [], set()
    for deal, record in zip(split_deals("test", deals), read_records(records), strict=False):
        if deal != deal_text(record.deal) or record.fields.get("verdict") not in VERDICTS:
            raise error_at(records, record.line, "expected the solver's record of the test deal")
        verdicts.append(record.fields["verdict"])
        presets.add(record.rules.name)
    if len(verdicts) < deals or len(presets) > 1 or None in presets:
        raise CanfieldError(f"{records} must hold {deals:,} deals under one preset")
    stored = {
        "format": FORMAT,
        "suite": SUITE_VERSION,
        "deals": deals,
        "won": b64encode(np.packbits(np.array(verdicts) == "won").tobytes()).decode(),
        "unknown": [index for index, verdict in enumerate(verdicts) if verdict == "unknown"],
    }
    path = folder / f"{presets.pop()}.json"
    write_atomically(path, json.dumps(stored) + "\n")
    return path


if __name__ == "__main__":
    try:
        for name in sys.argv[1:]:
            print(store_verdicts(name, Path(str(FOLDER))))
    except CanfieldError as error:
        sys.exit(str(error))
