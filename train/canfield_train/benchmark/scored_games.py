"""Games that deal the benchmark's deals and report how each ends, whoever plays them."""

import heapq
import os
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from canfield_env.deals.streams import Deals
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array
from canfield_train.benchmark.tally import Outcome

Report = Callable[[int, Outcome, dict[str, Any] | None], None]
"""Takes a finished game's place among the deals, its outcome and its record."""

_UNSCORED = -1
_MOST_IDLE_STEPS = 20_000
_ONE_PROCESS = "a scorecard's environments cannot be copied, or used in another process"


class Dealer:
    """Hands out each deal once, in order, to any number of batches."""

    def __init__(self, deals: Deals, report: Report, wants_records: bool) -> None:
        self.deals, self.wants_records = deals, wants_records
        self.finished = 0
        self._report, self._dealt, self._returned = report, 0, list[int]()
        self._idle_steps, self._process = 0, os.getpid()

    @property
    def done(self) -> bool:
        return self.finished == len(self.deals)

    def take(self) -> int:
        if os.getpid() != self._process:
            raise CanfieldError(_ONE_PROCESS)
        if self._returned:
            return heapq.heappop(self._returned)
        if self._dealt == len(self.deals):
            return _UNSCORED
        self._dealt += 1
        return self._dealt - 1

    def give_back(self, place: int) -> None:
        heapq.heappush(self._returned, place)

    def finish(self, place: int, outcome: Outcome, record: dict[str, Any] | None) -> None:
        self._report(place, outcome, record)
        self.finished += 1

    def note_step(self, scored: bool) -> None:
        """A loop that waits for a game in an abandoned environment would never end."""
        self._idle_steps = 0 if scored or self.done else self._idle_steps + 1
        if self._idle_steps > _MOST_IDLE_STEPS:
            raise CanfieldError(
                "the scorecard waits for games in an environment that is no longer played: "
                "play them, or close that environment"
            )

    def __reduce__(self) -> NoReturn:
        raise CanfieldError(_ONE_PROCESS)


class ScoredGames(EpisodeBatch):
    """Takes the place of an environment's games. After the last deal, it deals as they would."""

    def __init__(self, dealer: Dealer, settings: Settings, count: int, **options: Any) -> None:
        super().__init__(settings, count, **options)
        self._dealer = dealer
        self._places = np.full(count, _UNSCORED)
        self._masked_before = np.zeros(count, np.int64)

    @property
    def scored(self) -> Array:
        """Which rows hold a game that counts, and has not ended."""
        return np.asarray(self._places != _UNSCORED)

    def deal(self, rows: Array) -> None:
        self._cut_short(rows)
        self._masked_before[rows] = self.field("actions_masked")[rows]
        for row in rows.tolist():
            if self._places[row] == _UNSCORED:
                self._places[row] = self._dealer.take()
            if (place := int(self._places[row])) != _UNSCORED:
                super().start(row, self.checked_start(self._dealer.deals.deal_at(place)))
        if len(unscored := rows[~self.scored[rows]]):
            super().deal(unscored)

    def start(self, *_: Any, **__: Any) -> NoReturn:
        raise CanfieldError("a scorecard chooses the deals, so reset takes no deal")

    def set_state(self, *_: Any, **__: Any) -> NoReturn:
        raise CanfieldError(
            "set_state would change a scorecard's games: search in an environment of your own"
        )

    def step(self, actions: Any, *, redeal: bool = False, into: Array | None = None) -> Step:
        ended = np.flatnonzero(self.finished & redeal)
        shown = super().step(actions, into=into)
        self._score_the_finished()
        if len(ended):
            self.deal(ended)
            self.show(ended, into=shown)
        return shown

    def step_alone(self, action: int) -> tuple[Array, Array, tuple[float, bool, bool, bool, int]]:
        shown = super().step_alone(action)
        self._score_the_finished()
        return shown

    def advance(self, actions: Array) -> Array:
        rewards = super().advance(actions)
        self._score_the_finished()
        return rewards

    def forfeit(self, row: int, ending: str, **details: str) -> None:
        if self.scored[row]:
            self._score(np.array([row]), {"ending": ending} | details)

    def close(self) -> None:
        self._cut_short(np.arange(self.count))
        for place in self._places[self.scored].tolist():
            self._dealer.give_back(place)
        self._places[:] = _UNSCORED
        super().close()

    def _cut_short(self, rows: Array) -> None:
        """A game that has had a step is lost. One that has had none can be dealt again."""
        begun = self.scored & (self.field("steps") > 0)
        self._score(rows[begun[rows]], {"ending": "truncated"})

    def _score_the_finished(self) -> None:
        scored = self.scored
        self._dealer.note_step(bool(scored.any()))
        self._score(np.flatnonzero(scored & self.finished), {})

    def _score(self, rows: Array, forfeit: dict[str, str]) -> None:
        if len(rows) == 0:
            return
        homes = self.field("position")["home"]
        masked = self.field("actions_masked") - self._masked_before
        for row in rows.tolist():
            place, self._places[row] = int(self._places[row]), _UNSCORED
            outcome = Outcome(
                deal=self._dealer.deals.deal_at(place),
                cards_home=int(homes[row]).bit_count(),
                ending=forfeit.get("ending") or self.ending(row),
                masked_actions=int(masked[row]),
                error=forfeit.get("error"),
            )
            record = None
            if self._dealer.wants_records:
                record = self.record(row) | forfeit | {"masked_actions": outcome.masked_actions}
            self._dealer.finish(place, outcome, record)
