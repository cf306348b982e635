"""Counting games as they come, and holding each against the solver's verdict."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from canfield_env.deals.streams import Deals, suite_index
from canfield_env.engine.pack import CARDS
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_train.benchmark.results import ALL_ENDINGS, OUTCOME, Entry, Result
from canfield_train.benchmark.verdicts import suite_verdicts


class Outcome(NamedTuple):
    deal: str
    cards_home: int
    ending: str | None
    masked_actions: int = 0
    error: str | None = None
    opening: str = ""
    """The moves that a late start began after. They make it another game."""
    actions: int = 0
    """How many the player took, masked ones included."""


class Tally:
    """One entry's games, in any order, at a few bytes each."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._packed = bytearray()
        self._masked_actions = 0
        self._first_error: str | None = None

    def __len__(self) -> int:
        return len(self._packed) // OUTCOME.itemsize

    def add(self, game: Outcome, number: int) -> None:
        verdict, won = shipped_verdict(game.deal, self._entry.rules), game.cards_home == CARDS
        if won and verdict == "lost":
            raise CanfieldError(
                f"{self._entry.agent} WON A DEAL THAT THE SOLVER MARKS AS LOST under "
                f"{self._entry.rules}. The engine or the verdicts are wrong, so no result can be "
                f"trusted. Please report this deal: {game.deal}"
            )
        winnable = won or verdict == "won"
        row = (
            deal_key(game.deal + game.opening),
            number,
            game.cards_home,
            ALL_ENDINGS.index(game.ending) if game.ending in ALL_ENDINGS else 0,
            won,
            game.ending == "illegal",
            game.ending == "error",
            winnable and verdict is not None,
            verdict == "unknown" and not winnable,
            verdict == "lost",
        )
        self._packed += np.array(row, OUTCOME).tobytes()
        self._masked_actions += game.masked_actions
        self._first_error = self._first_error or game.error

    def result(self, **details: Any) -> Result:
        games = np.frombuffer(self._packed, OUTCOME)
        games = games[np.argsort(games["number"], kind="stable")]
        # A deal that comes up again is no new evidence, and would narrow the interval.
        distinct = games[_firsts(games["deal"])]
        return Result(
            **vars(self._entry),
            **details,
            outcomes=distinct,
            repeated=len(games) - len(distinct),
            masked_actions=self._masked_actions,
            first_error=self._first_error,
        )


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


def winnable_among(deals: Deals, rules: Rules) -> Deals:
    def can_be_won(deal: str) -> bool:
        if verdict := shipped_verdict(deal, rules):
            return verdict == "won"
        from canfield_env.solver.solving import is_winnable  # which would slow every start

        return is_winnable(deal, rules)

    numbers = np.flatnonzero(np.fromiter(map(can_be_won, deals), np.bool_))
    if len(numbers) == 0:
        raise CanfieldError(f"none of the {deals.name} is known to be winnable")
    return deals.only(numbers)
