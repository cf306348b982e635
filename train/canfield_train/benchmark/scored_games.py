"""Games that take their deals from the benchmark and report how each ends, whoever plays them."""

import heapq
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from canfield_env.deals import Deals
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_train.benchmark.result import Outcome

Report = Callable[[int, Outcome, Any], None]
"""Takes a finished game's index among the deals, its outcome, and its record or None."""


class Dealer:
    """Hands out each deal once, in order, to any number of `ScoredGames`, and collects results."""

    def __init__(self, deals: Deals, report: Report, wants_records: bool) -> None:
        self.deals, self.wants_records = deals, wants_records
        self.finished = 0
        self._report = report
        self._next_index = 0
        self._given_back: list[int] = []  # a heap

    @property
    def done(self) -> bool:
        return self.finished == len(self.deals)

    def take(self) -> tuple[int, str] | None:
        """Return the next deal's index and the deal, or None if all have been dealt."""
        if self._given_back:
            index = heapq.heappop(self._given_back)
        elif self._next_index < len(self.deals):
            index = self._next_index
            self._next_index += 1
        else:
            return None
        return index, self.deals.deal_at(index)

    def give_back(self, index: int) -> None:
        """Deal this game again later. It must not have had a step."""
        heapq.heappush(self._given_back, index)

    def finish(self, index: int, outcome: Outcome, record: Any) -> None:
        self._report(index, outcome, record)
        self.finished += 1


class ScoredGames(EpisodeBatch):
    """An `EpisodeBatch` that plays a dealer's deals, and then training deals that do not count.

    It can take the place of any environment's `episodes`.
    """

    def __init__(self, dealer: Dealer, settings: Settings, count: int, **options: Any) -> None:
        super().__init__(settings, count, **options)
        self._dealer = dealer
        self._taken: dict[int, tuple[int, str]] = {}  # by row: what the dealer gave it
        self._masked_before = np.zeros(count, np.int64)  # a row's count runs on over its games
        self.scored = np.zeros(count, np.bool_)
        """Which rows hold a game that counts, and has not ended."""

    def deal(self, rows: Array) -> None:
        """Start the next game in each of `rows`. A game that has had no step starts again."""
        self._cut_short(rows)
        self._masked_before[rows] = self.field("actions_masked")[rows]
        for row in rows.tolist():
            if taken := self._taken.get(row) or self._dealer.take():
                self._taken[row], self.scored[row] = taken, True
                super().start(row, self.checked_start(taken[1]))
        if len(unscored := rows[~self.scored[rows]]):
            super().deal(unscored)

    def start(self, *_: Any, **__: Any) -> NoReturn:
        raise CanfieldError("a scorecard chooses the deals, so reset takes no deal")

    def set_state(self, *_: Any, **__: Any) -> NoReturn:
        raise CanfieldError(
            "set_state would change a scorecard's games: search in an environment of your own"
        )

    def step(self, actions: Any, *, redeal: bool = False, into: Array | None = None) -> Step:
        # The kernel would deal from its own stream, so the dealer's deals are dealt afterwards.
        ended = np.flatnonzero(self.finished & redeal)
        shown = super().step(actions, into=into)
        self._report_finished()
        if len(ended):
            self.deal(ended)
            self.observe_all(ended, into=shown)
        return shown

    def step_alone(self, action: int) -> tuple[Array, Array, tuple[float, bool, bool, bool, int]]:
        shown = super().step_alone(action)
        self._report_finished()
        return shown

    def advance(self, actions: Array) -> Array:
        rewards = super().advance(actions)
        self._report_finished()
        return rewards

    def forfeit(self, row: int, ending: str, **details: str) -> None:
        """Lose a row's game now, with this `ending` and these `details` in its record."""
        if self.scored[row]:
            self._report(np.array([row]), {"ending": ending} | details)

    def close(self) -> None:
        """Lose the games in progress, and give back those that have had no step."""
        self._cut_short(np.arange(self.count))
        for index, _ in self._taken.values():
            self._dealer.give_back(index)
        self._taken.clear()
        self.scored[:] = False
        super().close()

    def _cut_short(self, rows: Array) -> None:
        """Lose the games in `rows` that have had a step, or a player could try a deal twice."""
        self._report(self._in_progress(rows), {"ending": "truncated"})

    def _in_progress(self, rows: Array) -> Array:
        return np.asarray(rows[self.scored[rows] & (self.field("steps")[rows] > 0)])

    def _report_finished(self) -> None:
        self._report(np.flatnonzero(self.scored & self.finished), {})

    def _report(self, rows: Array, forfeit: dict[str, str]) -> None:
        """Give the dealer the games in `rows`. `forfeit` gives the ending of forfeited ones."""
        if len(rows) == 0:
            return
        homes, steps = self.field("position")["home"], self.field("steps")
        masked = self.field("actions_masked") - self._masked_before
        for row in rows.tolist():
            index, deal = self._taken[row]
            outcome = Outcome(
                deal=deal,
                cards_home=int(homes[row]).bit_count(),
                ending=forfeit.get("ending") or self.ending(row),
                masked_actions=int(masked[row]),
                error=forfeit.get("error"),
                actions=int(steps[row]),
            )
            self._dealer.finish(index, outcome, self._record_to_report(row, outcome, forfeit))
            del self._taken[row]
            self.scored[row] = False

    def _record_to_report(self, row: int, outcome: Outcome, forfeit: dict[str, str]) -> Any:
        if not self._dealer.wants_records:
            return None
        return self.record(row) | forfeit | {"masked_actions": outcome.masked_actions}
