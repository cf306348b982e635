"""The solver's verdicts of the suite's deals, which are shipped for every preset."""

import json
from base64 import b64decode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from canfield_env.deals import Deals, suite_index
from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules
from canfield_env.solver.solving import is_winnable

FOLDER = files("canfield_train.benchmark") / "shipped_verdicts"


@cache
def suite_verdicts(rules: Rules) -> Sequence[str] | None:
    """Return `won`, `lost` or `unknown` for each deal of the suite, or None under house rules.

    scripts/store_verdicts.py writes a bit for each deal, set for a win, and lists the unknown ones.
    """
    if rules.name is None:
        return None
    stored = json.loads((FOLDER / f"{rules.name}.json").read_bytes())
    won = np.unpackbits(np.frombuffer(b64decode(stored["won"]), np.uint8), count=stored["deals"])
    verdicts = np.where(won, "won", "lost").tolist()
    for index in stored["unknown"]:
        verdicts[index] = "unknown"
    return tuple(verdicts)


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
