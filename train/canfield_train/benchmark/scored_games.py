"""The benchmark's games: who plays (`Entry`), which deals (`Dealer`), and how each ends."""

import heapq
import os
import threading
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from canfield_env import __version__
from canfield_env.deals import Deals
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, dollars

MAX_IDLE_STEPS = 20_000
"""How many steps in games that do not count may go by while no scored game is played."""

ONE_PROCESS = (
    "a scorecard and its environments cannot be copied, or used in another process: use its "
    "make_vec or make_sb3_env, or threads"
)


class Track(NamedTuple):
    """The kind of a result. Only results of one track share a table or a plot.

    Whole, fair games that are played to win sort first.
    """

    late_starts: bool
    seen_in_training: bool
    winnable_only: bool
    unfair: bool
    for_money: bool


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Who played, and with what options. An option that the records do not state is None."""

    agent: str
    rules: Rules
    view: str | None
    stock: str | None
    repeats: str | None = None
    encoding: str = "cards"
    budget: int | None = None
    winnable_only: bool = False
    stall_limit: int | None = None
    """None where it is the benchmark's own."""
    late_starts: bool = False
    """Whether the games began after moves that the player did not make."""
    seen_in_training: bool = False
    """Whether the agent is known to have trained on these deals."""
    unfinished_run: bool = False
    wins_only: bool = False
    """Whether the player makes no move in a game that it cannot win, as the solver does.

    Its cards home then say nothing, and it has no score in dollars.
    """
    seed: int | None = None
    deterministic: bool | None = None
    version: str | None = None
    """The version of canfield-env that played the games."""
    digest: str | None = None
    """A short hash of the agent's weights and files, where it has any."""

    @classmethod
    def of(cls, agent: str, settings: Settings, **details: Any) -> Self:
        """Make the entry of an agent that plays with `settings`. `details` are further fields."""
        game = {name: getattr(settings, name) for name in ("view", "stock", "repeats", "encoding")}
        game |= {"rules": settings.rules, "winnable_only": settings.deals == "winnable"}
        return cls(agent=agent, version=__version__, **game, **details).checked()

    def checked(self) -> Self:
        """Check the fields that come from a user or a file, and make NumPy's values plain."""
        if self.deterministic not in (None, True, False):
            raise CanfieldError(
                f"deterministic must be True or False, not {self.deterministic!r:.40}"
            )
        if not (isinstance(self.agent, str) and isinstance(self.version, str | None)):
            raise CanfieldError("the agent's name and the version must be text")
        if not isinstance(self.digest, str | None):
            raise CanfieldError("the digest must be text")
        plain: dict[str, Any] = {
            name: whole_number(name, getattr(self, name), 0, 2**64)
            for name in ("budget", "stall_limit", "seed")
            if getattr(self, name) is not None
        }
        if self.deterministic is not None:
            plain["deterministic"] = bool(self.deterministic)
        return replace(self, **plain)

    @property
    def is_random_sample(self) -> bool:
        """Whether these are whole games on unseen, unfiltered deals, as people's games are."""
        return not (self.winnable_only or self.late_starts or self.seen_in_training)

    @property
    def track(self) -> Track:
        return Track(
            self.late_starts,
            self.seen_in_training,
            self.winnable_only,
            unfair=self.view == "oracle",
            for_money=dollars(self.rules, 0) is not None and not self.wins_only,
        )

    def labels(self) -> dict[str, Any]:
        """Return the fields that each game's record takes from the entry."""
        always = "agent", "version", "seed", "deterministic"
        where_set = "budget", "seen_in_training", "unfinished_run", "digest"
        names = *always, *(name for name in where_set if getattr(self, name))
        return {name: getattr(self, name) for name in names}


class Outcome(NamedTuple):
    """How one game went."""

    deal: str
    """As `deal_text` writes it."""
    cards_home: int
    ending: str | None
    masked_actions: int = 0
    error: str | None = None
    opening: str = ""
    """The moves that a late start began after. They make it another game of the same deal."""
    actions: int = 0
    """How many actions the player took, masked ones included."""
    replies: int = 0
    """How many replies a language model gave. Each refused one is a masked action."""


class Dealer:
    """Hands out each deal once, in order, to any number of `ScoredGames` in any threads."""

    def __init__(self, deals: Deals, wants_records: bool = False) -> None:
        self.deals, self.wants_records = deals, wants_records
        # Each of these goes by a game's index among the deals.
        self.outcomes: dict[int, Outcome] = {}
        self.records: dict[int, Any] = {}
        self.cut_short: list[int] = []  # by a reset or a close
        self.undealt = list(range(len(deals)))  # a heap
        self._players: dict[int, threading.Thread] = {}
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._idle_steps = 0

    @property
    def done(self) -> bool:
        return len(self.outcomes) == len(self.deals)

    def take(self) -> tuple[int, str] | None:
        """Return the next deal's index and the deal, or None if all have been dealt."""
        self.check_process()
        with self._lock:
            if not self.undealt:
                return None
            index = heapq.heappop(self.undealt)
            self._players[index] = threading.current_thread()
            return index, self.deals.deal_at(index)

    def give_back(self, index: int) -> None:
        """Deal this game again later. It must not have had a step."""
        with self._lock:
            heapq.heappush(self.undealt, index)
            del self._players[index]

    def finish(self, index: int, outcome: Outcome, record: Any) -> None:
        with self._lock:
            self.records[index], self.outcomes[index] = record, outcome
            del self._players[index]

    def count_step(self, scored: bool) -> None:
        """Raise if a loop waits for a game that nobody plays, since it would never end."""
        self._idle_steps = 0 if scored or self.done else self._idle_steps + 1
        if self._idle_steps <= MAX_IDLE_STEPS:
            return
        with self._lock:
            others = set(self._players.values()) - {threading.current_thread()}
        if not (any(thread.is_alive() for thread in others) or self.done):
            raise CanfieldError(
                "the scorecard waits for games in an environment that is no longer played: "
                "play them, or close that environment"
            )

    def check_process(self) -> None:
        if os.getpid() != self._process:  # a fork makes a copy without pickling
            raise CanfieldError(ONE_PROCESS)

    def __reduce__(self) -> NoReturn:
        raise CanfieldError(ONE_PROCESS)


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

    def step(self, actions: Any, redeal: bool = False, into: Array | None = None) -> Step:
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
        begun = rows[self.scored[rows] & (self.field("steps")[rows] > 0)]
        self._dealer.cut_short.extend(self._taken[row][0] for row in begun.tolist())
        self._report(begun, {"ending": "truncated"})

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
