"""What an evaluation found."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import isclose
from typing import Any, Self

import numpy as np

from canfield_env import __version__
from canfield_env.envs.episode import ENDINGS
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, dollars
from canfield_train.benchmark.statistics import (
    PEOPLE,
    QUOTED,
    Interval,
    Quoted,
    mean_interval,
    p_above,
    wilson,
)
from canfield_train.tables import (
    TextTable,
    as_text,
    counted,
    p_text,
    percent,
    printable,
    span,
)

RESULT_FORMAT = 1
LATE_NAME = "late starts"
SEEN_NAME = "deals seen in training"

_LONGEST_NAME = 200

ALL_ENDINGS = (*ENDINGS, "illegal", "error")

# One game. `deal` is a hash, and the last three are the solver's verdict, where one is shipped.
OUTCOME = np.dtype(
    [
        ("deal", np.int64),
        ("number", np.int32),
        ("cards_home", np.int8),
        ("ending", np.int8),
        *[
            (name, np.bool_)
            for name in ("won", "illegal", "error", "winnable", "undecided", "lost")
        ],
    ]
)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Who played, and with what options. A file of records may not say all of them."""

    agent: str
    rules: Rules
    view: str | None
    stock: str | None
    repeats: str | None = None
    encoding: str = "cards"
    budget: int | None = None
    winnable_only: bool = False
    stall_limit: int | None = None
    """Only where it is not the benchmark's."""
    late_starts: bool = False
    """Whether the games began after moves that the player did not make."""
    seen_in_training: bool = False
    """Whether the agent is known to have trained on deals of this split."""
    unfinished_run: bool = False
    seed: int | None = None
    deterministic: bool | None = None
    version: str | None = None
    """Of canfield-env, when the games were played."""

    @classmethod
    def of(cls, agent: str, settings: Settings, **details: Any) -> Self:
        game = {name: getattr(settings, name) for name in ("view", "stock", "repeats", "encoding")}
        game |= {"rules": settings.rules, "winnable_only": settings.deals == "winnable"}
        return cls(agent=agent, version=__version__, **game, **details).checked()

    def checked(self) -> Self:
        """With plain values in the fields that come from a user or a file."""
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
        """Whether these are whole games on unseen deals of any kind, as people's are."""
        return not (self.winnable_only or self.late_starts or self.seen_in_training)

    @property
    def track(self) -> tuple[bool, ...]:
        """Results are set side by side only within one. The first is of whole, fair games."""
        return self.late_starts, self.seen_in_training, self.winnable_only, self.view == "oracle"

    def labels(self) -> dict[str, Any]:
        """What a game's record gets from its entry."""
        always = "agent", "version", "seed", "deterministic"
        where_set = "budget", "seen_in_training", "unfinished_run"
        names = *always, *(name for name in where_set if getattr(self, name))
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class Result(Entry):
    """One agent's games. Every interval is at 95%, and every rate is a share of 1."""

    deals: str
    seconds_a_game: float | None = None
    cpu_seconds_a_game: float | None = None
    first_error: str | None = None
    masked_actions: int = 0
    """Actions that the mask did not offer, in all games. Each did what it does in training."""
    repeated: int = 0
    """Games that are left out, as their deal had come up before."""
    partial: bool = False
    """Whether the evaluation was stopped, so that these are only its first games."""
    outcomes: Array = field(repr=False, compare=False)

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
        return p_above(self.wins, self.games, PEOPLE.rate) if self.is_random_sample else None

    @property
    def mean_cards_home(self) -> float:
        return float(self.outcomes["cards_home"].mean())

    @property
    def mean_dollars(self) -> float | None:
        """What a game gains on average, under rules that are played for money."""
        return dollars(self.rules, self.mean_cards_home)

    @property
    def dollars_interval(self) -> Interval | None:
        if self.mean_dollars is None or self.games < 2:
            return None
        low, high = mean_interval(self.outcomes["cards_home"].astype(np.float64))
        return dollars(self.rules, low) or 0.0, dollars(self.rules, high) or 0.0

    @property
    def illegal_moves(self) -> int:
        """Games lost to an action outside the space."""
        return self._count("illegal")

    @property
    def errors(self) -> int:
        """Games lost to an exception, or to an answer that is not an action."""
        return self._count("error")

    @property
    def cut_short(self) -> int:
        """Games lost to a time limit, or to a `reset` before their end."""
        return int(np.count_nonzero(self.outcomes["ending"] == ALL_ENDINGS.index("truncated")))

    @property
    def ceiling(self) -> Interval | None:
        """The share of these deals that can be won, with the undecided ones lost and then won."""
        winnable, undecided = self._count("winnable"), self._count("undecided")
        if self.late_starts or winnable + undecided + self._count("lost") < self.games:
            return None
        return winnable / self.games, (winnable + undecided) / self.games

    @property
    def share_of_winnable(self) -> float | None:
        """The share of winnable deals won. Undecided deals count as winnable."""
        ceiling = self.ceiling
        return self.win_rate / ceiling[1] if ceiling and ceiling[1] else None

    def to_json(self) -> dict[str, Any]:
        """The options and the figures, ready for `json.dumps`."""
        ceiling_low, ceiling_high = self.ceiling or (None, None)
        low, high = self.interval
        dollars_low, dollars_high = self.dollars_interval or (None, None)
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
        }

    def __str__(self) -> str:
        return results_table([self])

    def _count(self, name: str) -> int:
        return int(np.count_nonzero(self.outcomes[name]))


def results_table(results: Sequence[Result]) -> str:
    """Results side by side, with the quoted human figures."""
    return "\n\n".join(map(as_text, win_rate_tables(results)))


def win_rate_tables(results: Sequence[Result]) -> list[TextTable]:
    """One for each track."""
    names, tables = distinct_labels(results), []
    for track in sorted({result.track for result in results}):
        places = [place for place, result in enumerate(results) if result.track == track]
        tables.append(_win_rates([results[at] for at in places], [names[at] for at in places]))
    return tables


def _win_rates(results: Sequence[Result], names: Sequence[str]) -> TextTable:
    """One row a result, then the quoted figures that belong beside them."""
    quoted = quoted_beside(results)
    rows = [_row(result, name) for result, name in zip(results, names, strict=True)]
    rows += [
        {"agent": f"{figure.who} (quoted)", "win rate": percent(figure.rate)} for figure in quoted
    ]
    notes = list(chain.from_iterable(map(_notes, results, names)))
    if any(row.get("of winnable") for row in rows):
        notes.append('"of winnable" is the share of winnable deals won; undecided ones count in.')
    if quoted:
        sources = " and ".join(figure.source for figure in quoted)
        notes.append(f"Quoted for the standard rules, with no sample size, from {sources}.")
    deals = "; ".join(dict.fromkeys(printable(result.deals) for result in results))
    return TextTable(f"Win rates on {deals}", rows, list(dict.fromkeys(notes)))


def quoted_beside(results: Sequence[Result]) -> list[Quoted]:
    views = {result.view for result in results if result.is_random_sample}
    return [figure for figure in QUOTED if views & set(figure.views)]


def distinct_labels(results: Sequence[Result]) -> list[str]:
    """Names that tell apart the results under the same rules."""
    names = [_label(result) for result in results]
    games = [f"{result.view}, {result.stock}" for result in results]
    seeds = [f"seed {result.seed}" for result in results]
    numbers = [f"#{place + 1}" for place in range(len(results))]
    for details in (games, seeds, numbers):
        namesakes = defaultdict(list)
        for place, result in enumerate(results):
            namesakes[names[place], result.rules].append(place)
        for places in namesakes.values():
            if len({details[place] for place in places}) > 1:
                for place in places:
                    names[place] += f" ({details[place]})"
    return names


def _label(entry: Result) -> str:
    """An entry's name, with what must always be said beside it."""
    marks = {
        f"budget {entry.budget or 0:,}": entry.budget is not None,
        "unfair": entry.view == "oracle",
        "repeats masked": entry.view == "table" and entry.repeats == "mask",
        "winnable only": entry.winnable_only,
        f"stall limit {entry.stall_limit or 0:,}": entry.stall_limit is not None,
        LATE_NAME: entry.late_starts,
        "trained on these deals": entry.seen_in_training,
        "unfinished run": entry.unfinished_run,
        "partial": entry.partial,
    }
    said = ", ".join(mark for mark, applies in marks.items() if applies)
    return printable(entry.agent)[:_LONGEST_NAME] + (f" ({said})" if said else "")


def rules_name(rules: Rules) -> str:
    return rules.name or "house"


def _row(result: Result, name: str) -> dict[str, str]:
    return {
        "agent": name,
        "rules": rules_name(result.rules),
        "view": result.view or "?",
        "stock": result.stock or "?",
        "games": f"{result.games:,}",
        "win rate": percent(result.win_rate),
        "95% interval": span(result.interval),
        "of winnable": percent(result.share_of_winnable),
        "p > 1/14": p_text(result.p_value),
        "dollars a game": _dollars_text(result),
    }


def _notes(result: Result, name: str) -> list[str]:
    notes = []
    if result.rules.name is None:
        notes.append(f"{name} played {result.rules}.")
    if result.winnable_only:
        notes.append("Winnable only: not comparable with any win rate on random deals.")
    elif result.ceiling:
        notes.append(
            f"Ceiling: {span(result.ceiling)} of the {counted(result.games, 'deal')} can be won "
            f"under {result.rules} with all cards known."
        )
    if result.partial:
        notes.append(f"Partial: stopped after the first {counted(result.games, 'game')}.")
    if result.late_starts:
        notes.append("Late starts began in mid-game, so they say nothing of whole games.")
    if result.view == "oracle":
        notes.append("Unfair: the oracle view sees every card, so its reference is the solver.")
    if result.illegal_moves:
        notes.append(f"{name}: {counted(result.illegal_moves, 'game')} lost to an illegal move.")
    if result.cut_short:
        notes.append(f"{name}: {counted(result.cut_short, 'game')} lost by being cut short.")
    if result.masked_actions:
        notes.append(f"{name}: {counted(result.masked_actions, 'masked action')}.")
    if result.repeated:
        notes.append(f"{name}: {counted(result.repeated, 'repeat')} of a deal not counted.")
    return notes + error_notes(result, name)


def error_notes(result: Result, name: str) -> list[str]:
    first = f" The first: {printable(result.first_error)}" if result.first_error else ""
    return [f"{name}: {counted(result.errors, 'game')} lost to an error.{first}"] * (
        result.errors > 0
    )


def _dollars_text(result: Result) -> str:
    if result.mean_dollars is None:
        return ""
    interval = " to ".join(f"{end:+.2f}" for end in result.dollars_interval or ())
    return f"{result.mean_dollars:+.2f}" + (f" ({interval})" if interval else "")


def _time_a_game(result: Result) -> str:
    """By the clock, and on the processor too where that is far from it, as on a busy machine."""
    seconds, cpu_seconds = result.seconds_a_game, result.cpu_seconds_a_game
    if seconds is None or cpu_seconds is None:
        return ""
    close = isclose(seconds, cpu_seconds, rel_tol=0.2)
    return _duration(seconds) + ("" if close else f" (CPU {_duration(cpu_seconds)})")


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.2f} ms"
