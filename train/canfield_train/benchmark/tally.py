"""Counting games as they come, and holding each against the solver's verdict."""

from collections.abc import Iterable
from dataclasses import fields
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from canfield_env.deals.streams import suite_index
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_train.benchmark.results import ALL_ENDINGS, OUTCOME, Entry, Result
from canfield_train.benchmark.verdicts import suite_verdicts


class Outcome(NamedTuple):
    deal: str
    won: bool
    cards_home: int
    ending: str | None


class Tally:
    """One entry's games, at a few bytes each."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._packed = bytearray()

    def __len__(self) -> int:
        return len(self._packed) // OUTCOME.itemsize

    def add(self, game: Outcome, number: int) -> None:
        verdict = shipped_verdict(game.deal, self._entry.rules)
        if game.won and verdict == "lost":
            raise CanfieldError(
                f"{self._entry.agent} WON A DEAL THAT THE SOLVER MARKS AS LOST under "
                f"{self._entry.rules}. The engine or the verdicts are wrong, so no result can be "
                f"trusted. Please report this deal: {game.deal}"
            )
        winnable = game.won or verdict == "won"
        row = (
            deal_key(game.deal),
            number,
            game.cards_home,
            ALL_ENDINGS.index(game.ending) if game.ending in ALL_ENDINGS else 0,
            game.won,
            game.ending == "illegal",
            game.ending == "error",
            winnable and verdict is not None,
            verdict == "unknown" and not winnable,
            verdict == "lost",
        )
        self._packed += np.array(row, OUTCOME).tobytes()

    def result(self, **details: Any) -> Result:
        terms = {field.name: getattr(self._entry, field.name) for field in fields(Entry)}
        games = np.frombuffer(self._packed, OUTCOME)
        # A deal that comes up again is no new evidence, and would narrow the interval.
        distinct = games[_firsts(games["deal"])]
        return Result(**terms, **details, outcomes=distinct, repeated=len(games) - len(distinct))


def first_of_each(deals: Iterable[str]) -> Array:
    """The places at which a deal comes up for the first time."""
    return _firsts(np.fromiter(map(deal_key, deals), np.int64))


def _firsts(keys: Array) -> Array:
    return np.sort(np.unique(keys, return_index=True)[1])


def deal_key(deal: str) -> int:
    return int.from_bytes(blake2b(deal.encode(), digest_size=8).digest(), signed=True)


def shipped_verdict(deal: str, rules: Rules) -> str | None:
    verdicts = suite_verdicts(rules)
    if verdicts is None:
        return None
    index = suite_index(deal)
    return verdicts[index] if index is not None and index < len(verdicts) else None
