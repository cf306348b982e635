"""What an evaluation found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from canfield_env.engine.structs import Array
from canfield_env.rules import Rules
from canfield_train.benchmark.references import PEOPLE
from canfield_train.benchmark.statistics import Interval, p_above, wilson

RESULT_FORMAT = 1

# One game. `deal` is a hash, and the last two are the solver's verdict, where one is shipped.
OUTCOME = np.dtype(
    [
        ("deal", np.int64),
        ("cards_home", np.int8),
        *[
            (name, np.bool_)
            for name in ("won", "illegal", "error", "winnable", "undecided", "lost")
        ],
    ]
)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Who played, and under what terms. A file of records may not say all of them."""

    agent: str
    rules: Rules
    view: str | None
    stock: str | None
    repeats: str | None = None
    budget: int | None = None
    winnable_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Result(Entry):
    """One agent's games. Every interval is at 95%, and every rate is a share of 1."""

    deals: str
    seconds_a_game: float | None = None
    cpu_seconds_a_game: float | None = None
    first_error: str | None = None
    outcomes: Array = field(repr=False, compare=False)

    @property
    def games(self) -> int:
        return len(self.outcomes)

    @property
    def wins(self) -> int:
        return self._count("won")

    @property
    def win_rate(self) -> float:
        return self.wins / self.games

    @property
    def interval(self) -> Interval:
        return wilson(self.wins, self.games)

    @property
    def p_value(self) -> float | None:
        """Of the exact test that the rate is above 1 in 14, which is a figure for random deals."""
        return None if self.winnable_only else p_above(self.wins, self.games, PEOPLE.rate)

    @property
    def mean_cards_home(self) -> float:
        return float(self.outcomes["cards_home"].mean())

    @property
    def illegal_moves(self) -> int:
        """Games lost to an action that is not allowed."""
        return self._count("illegal")

    @property
    def errors(self) -> int:
        """Games lost to an exception, or to an answer that is not an action."""
        return self._count("error")

    @property
    def ceiling(self) -> Interval | None:
        """The share of these deals that can be won, with the undecided ones lost and then won."""
        winnable, undecided = self._count("winnable"), self._count("undecided")
        if winnable + undecided + self._count("lost") < self.games:
            return None
        return winnable / self.games, (winnable + undecided) / self.games

    @property
    def share_of_winnable(self) -> float | None:
        """The share of winnable deals won. Undecided deals count as winnable."""
        ceiling = self.ceiling
        return self.win_rate / ceiling[1] if ceiling and ceiling[1] else None

    def to_json(self) -> dict[str, Any]:
        """The terms and the figures, ready for `json.dumps`."""
        ceiling_low, ceiling_high = self.ceiling or (None, None)
        low, high = self.interval
        return {
            "format": RESULT_FORMAT,
            "agent": self.agent,
            "rules": self.rules.to_json(),
            "view": self.view,
            "stock": self.stock,
            "repeats": self.repeats,
            "budget": self.budget,
            "deals": self.deals,
            "winnable_only": self.winnable_only,
            "games": self.games,
            "wins": self.wins,
            "win_rate": self.win_rate,
            "win_rate_low": low,
            "win_rate_high": high,
            "p_above_1_in_14": self.p_value,
            "share_of_winnable": self.share_of_winnable,
            "ceiling_low": ceiling_low,
            "ceiling_high": ceiling_high,
            "mean_cards_home": self.mean_cards_home,
            "illegal_moves": self.illegal_moves,
            "errors": self.errors,
            "seconds_a_game": self.seconds_a_game,
            "cpu_seconds_a_game": self.cpu_seconds_a_game,
        }

    def __str__(self) -> str:
        from canfield_train.reports.text import results_table  # which imports this module

        return results_table([self])

    def _count(self, name: str) -> int:
        return int(np.count_nonzero(self.outcomes[name]))
