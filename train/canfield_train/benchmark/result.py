"""An evaluation's `Result`, and the `Tally` that builds one from finished games."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from canfield_agents.heuristics.baselines import First
from canfield_env import __version__
from canfield_env.cards import NAMES, deal_text
from canfield_env.deals import Deals
from canfield_env.engine.pack import CARDS
from canfield_env.envs.episode import ENDINGS
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.io import (
    FilePath,
    check_format,
    is_file,
    is_stream,
    read_json,
    write_atomically,
)
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, dollars
from canfield_train.benchmark.stats import PEOPLE, Interval, mean_interval, p_above, wilson
from canfield_train.benchmark.summary import BASELINE, Track, results_table
from canfield_train.benchmark.verdicts import shipped_verdict

RESULT_FORMAT = 1
TIMING_FORMAT = 1

ALL_ENDINGS = (*ENDINGS, "illegal", "error")
_VERDICTS = (None, "won", "unknown", "lost")  # the solver's, or None where none is shipped

# One game of a result.
OUTCOME = np.dtype(
    [
        ("deal", np.int64),  # its `deal_key`
        ("number", np.int32),  # the deal's index in its split, list or file
        ("cards_home", np.int8),
        ("ending", np.int8),  # an index into ALL_ENDINGS
        ("won", np.bool_),
        ("verdict", np.int8),  # an index into _VERDICTS
    ]
)

_CARD_NUMBERS = {name: number for number, name in enumerate(NAMES)}
_TIMES = ("seconds_a_game", "cpu_seconds_a_game")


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
        where_set = "budget", "seen_in_training", "unfinished_run"
        names = *always, *(name for name in where_set if getattr(self, name))
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class Result(Entry):
    """One agent's games. Every interval is at 95%, and every rate is a share of 1."""

    deals: str
    """The name of the deals, such as `validation deals`."""
    seconds_a_game: float | None = None
    cpu_seconds_a_game: float | None = None
    first_error: str | None = None
    actions: int = 0
    """The actions taken in all games, or 0 if the records do not hold them."""
    masked_actions: int = 0
    """The actions that the mask forbade, in all games. Each did what it does in training."""
    repeated: int = 0
    """The games that are left out because their deal had come up before."""
    partial: bool = False
    """Whether the evaluation was stopped, so that these are only its first games."""
    outcomes: Array = field(repr=False, compare=False)
    # Each game's deal as 52 card numbers. Only a result that has a `baseline` keeps them.
    _dealt: bytes = field(default=b"", repr=False, compare=False)

    @property
    def per_game(self) -> dict[str, Array]:
        """The columns `deal`, `won`, `cards_home` and `ending`, as for `pandas.DataFrame`.

        `deal` is the deal's number, from 0, in its split, list or file.
        """
        games = self.outcomes
        return {
            "deal": games["number"].astype(np.int64),
            "won": games["won"].copy(),
            "cards_home": games["cards_home"].astype(np.int64),
            "ending": np.array(ALL_ENDINGS, object)[games["ending"]],
        }

    @property
    def games(self) -> int:
        return len(self.outcomes)

    @property
    def wins(self) -> int:
        return int(self.outcomes["won"].sum())

    @property
    def win_rate(self) -> float:
        return self.wins / self.games

    @property
    def interval(self) -> Interval:
        """Wilson's interval for the win rate."""
        return wilson(self.wins, self.games)

    @property
    def p_value(self) -> float | None:
        """The p-value of the exact test that the win rate is above 1 in 14, on random deals."""
        return p_above(self.wins, self.games, PEOPLE.rate) if self.is_random_sample else None

    @property
    def mean_cards_home(self) -> float:
        return float(self.outcomes["cards_home"].mean())

    @property
    def mean_dollars(self) -> float | None:
        """What a game gains on average, under rules that are played for money."""
        return dollars(self.rules, self.mean_cards_home) if self.track.for_money else None

    @property
    def dollars_interval(self) -> Interval | None:
        """Student's interval for `mean_dollars`."""
        if self.mean_dollars is None or self.games < 2:
            return None
        low, high = mean_interval(self.outcomes["cards_home"])
        return dollars(self.rules, low) or 0.0, dollars(self.rules, high) or 0.0

    @property
    def masked_share(self) -> float | None:
        """The share of all actions that the mask forbade, unless the records do not tell."""
        if not self.masked_actions:
            return 0.0
        return self.masked_actions / self.actions if self.actions else None

    @property
    def illegal_moves(self) -> int:
        """The games lost to an action outside the space."""
        return self._count_ending("illegal")

    @property
    def errors(self) -> int:
        """The games lost to an exception, or to an answer that is not an action."""
        return self._count_ending("error")

    @property
    def cut_short(self) -> int:
        """The games lost to a time limit, or to a `reset` before their end."""
        return self._count_ending("truncated")

    @property
    def ceiling(self) -> Interval | None:
        """The share of these deals that can be won, where the solver's verdicts are shipped.

        The range counts undecided deals first as losses, and then as wins.
        """
        verdicts = np.bincount(self.outcomes["verdict"], minlength=len(_VERDICTS))
        missing, winnable, undecided, _ = verdicts.tolist()
        if missing or self.late_starts:
            return None
        return winnable / self.games, (winnable + undecided) / self.games

    @property
    def share_of_winnable(self) -> float | None:
        """The share of winnable deals won. Undecided deals count as winnable."""
        ceiling = self.ceiling
        return self.win_rate / ceiling[1] if ceiling and ceiling[1] else None

    @property
    def baseline(self) -> "Result | None":
        """Under the encoding `moves`, the result of `first` on the same deals, played on demand.

        There the legal moves come in a fixed order, and a masked action plays the first. So an
        agent that has learned nothing wins about as often as `first`.
        """
        if not self._dealt or self.agent == BASELINE:
            return None
        played = _play_first(self._dealt, self.rules, self.view, self.stock, self.repeats)
        outcomes = played.outcomes.copy()
        outcomes["number"] = self.outcomes["number"]
        return replace(
            played,
            deals=self.deals,
            winnable_only=self.winnable_only,
            seen_in_training=self.seen_in_training,
            outcomes=outcomes,
        )

    def to_json(self) -> dict[str, Any]:
        """Return the options and the figures, ready for `json.dumps`."""
        ceiling_low, ceiling_high = self.ceiling or (None, None)
        low, high = self.interval
        dollars_low, dollars_high = self.dollars_interval or (None, None)
        baseline = self.baseline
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
            "encoding": self.encoding,
            "first_error": self.first_error,
            "repeated": self.repeated,
            "masked_actions": self.masked_actions,
            "cut_short": self.cut_short,
            "mean_dollars": self.mean_dollars,
            "dollars_low": dollars_low,
            "dollars_high": dollars_high,
            "stall_limit": self.stall_limit,
            "late_starts": self.late_starts,
            "seen_in_training": self.seen_in_training,
            "unfinished_run": self.unfinished_run,
            "seed": self.seed,
            "deterministic": self.deterministic,
            "version": self.version,
            "partial": self.partial,
            "masked_share": self.masked_share,
            "baseline_win_rate": baseline.win_rate if baseline else None,
        }

    def __str__(self) -> str:
        return results_table([self])

    def _count_ending(self, ending: str) -> int:
        return int(np.count_nonzero(self.outcomes["ending"] == ALL_ENDINGS.index(ending)))


@lru_cache(maxsize=4)  # the runs of a sweep all share one baseline
def _play_first(
    dealt: bytes, rules: Rules, view: str | None, stock: str | None, repeats: str | None
) -> Result:
    from canfield_train.benchmark.evaluate import evaluate  # which imports this module

    cards = np.frombuffer(dealt, np.uint8).reshape(-1, CARDS)
    deals = Deals("", len(cards), lambda index: deal_text(cards[index].tolist()))
    agent = SimpleNamespace(
        act=First().act, encoding="moves", view=view or "memory", stock=stock, repeats=repeats
    )
    return evaluate(agent, rules=rules, deals=deals, name=BASELINE)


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


class Tally:
    """Collects one entry's games in order, at a few bytes each, and makes their `Result`."""

    def __init__(self, entry: Entry, number_at: Callable[[int], int] = int) -> None:
        self._entry, self._number_at = entry, number_at
        self._outcomes, self._dealt = bytearray(), bytearray()
        self._has_baseline = entry.encoding == "moves" and not entry.late_starts
        self._actions = self._masked_actions = 0
        self._first_error: str | None = None

    def __len__(self) -> int:
        return len(self._outcomes) // OUTCOME.itemsize

    def add(self, game: Outcome) -> None:
        """Count the next game. Raise if it wins a deal known to be lost."""
        verdict, won = shipped_verdict(game.deal, self._entry.rules), game.cards_home == CARDS
        if won and verdict == "lost":
            raise CanfieldError(
                f"{self._entry.agent} WON A DEAL THAT THE SOLVER MARKS AS LOST under "
                f"{self._entry.rules}. The engine or the verdicts are wrong, so no result can be "
                f"trusted. Please report this deal: {game.deal}"
            )
        row = (
            deal_key(game.deal + game.opening),
            self._number_at(len(self)),
            game.cards_home,
            ALL_ENDINGS.index(game.ending) if game.ending in ALL_ENDINGS else 0,
            won,
            _VERDICTS.index("won" if won and verdict else verdict),
        )
        self._outcomes += np.array(row, OUTCOME).tobytes()
        if self._has_baseline:
            self._dealt.extend(map(_CARD_NUMBERS.__getitem__, game.deal.split()))
        self._actions += game.actions
        self._masked_actions += game.masked_actions
        self._first_error = self._first_error or game.error

    def result(self, deals: str, **details: Any) -> Result:
        """Make the result on the `deals` of this name. `details` are further fields of it."""
        if self._entry.late_starts:  # the name of the split would mislead
            deals = "late starts"
        elif self._entry.seen_in_training:
            deals = "deals seen in training"
        games = np.frombuffer(self._outcomes, OUTCOME)
        # A deal that comes up again is no new evidence, and would narrow the interval.
        kept = _first_indices(games["deal"])
        dealt = np.frombuffer(self._dealt, np.uint8).reshape(-1, CARDS)
        return Result(
            **vars(self._entry),
            **details,
            deals=deals,
            outcomes=games[kept],
            _dealt=dealt[kept].tobytes() if self._has_baseline else b"",
            repeated=len(games) - len(kept),
            actions=self._actions,
            masked_actions=self._masked_actions,
            first_error=self._first_error,
        )


def deal_key(deal: str) -> int:
    """Hash a deal's text to 64 bits, which is all that a result needs to tell deals apart."""
    return int.from_bytes(hashlib.blake2b(deal.encode(), digest_size=8).digest(), signed=True)


def first_of_each(deals: Iterable[str]) -> Array:
    """Return the indices at which a deal comes up for the first time, in order."""
    return _first_indices(np.fromiter(map(deal_key, deals), np.int64))


def _first_indices(keys: Array) -> Array:
    return np.sort(np.unique(keys, return_index=True)[1])


def write_timing(records: FilePath, result: Result) -> None:
    """Write the time a game to `RECORDS.timing`, so that the records themselves repeat exactly."""
    if not is_stream(records):
        timing = {"format": TIMING_FORMAT, "records_sha256": _sha256(records)}
        timing |= {name: getattr(result, name) for name in _TIMES}
        write_atomically(timing_path(records), json.dumps(timing, indent=2) + "\n")


def read_timing(records: FilePath) -> dict[str, float]:
    """Read the times of a file of records, as fields of `Result`. A changed file has none."""
    path = timing_path(records)
    if not is_file(path):
        return {}
    timing = read_json(path)
    check_format(timing.get("format"), TIMING_FORMAT, str(path))
    for name in _TIMES:
        if type(timing.get(name)) not in (int, float) or not 0 <= timing[name] < float("inf"):
            raise CanfieldError(f'{path}: "{name}" must be a number of seconds')
    is_current = timing.get("records_sha256") == _sha256(records)
    return {name: timing[name] for name in _TIMES} if is_current else {}


def timing_path(records: FilePath) -> Path:
    return Path(f"{Path(records).resolve()}.timing")


def _sha256(path: FilePath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
