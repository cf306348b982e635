"""An evaluation's `Result`, the `Tally` that builds one, and the tables that show results."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from canfield_env.cards import NAMES, deal_text
from canfield_env.deals import Deals
from canfield_env.engine.pack import CARDS
from canfield_env.envs.episode import ENDINGS
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.io import (
    FilePath,
    check_format,
    is_file,
    is_stream,
    read_json,
    write_atomically,
)
from canfield_env.jit.structs import Array
from canfield_env.rules import PRESETS, Rules, dollars, rules_from_json
from canfield_train.benchmark.scored_games import Dealer, Entry, Outcome, ScoredGames
from canfield_train.benchmark.stats import (
    PEOPLE,
    QUOTED,
    Interval,
    Quoted,
    mean_interval,
    p_above,
    wilson,
)
from canfield_train.benchmark.verdicts import shipped_verdict
from canfield_train.parallel import chunked
from canfield_train.tables import (
    Column,
    Columns,
    Row,
    Table,
    as_text,
    counted,
    p_text,
    percent,
    percent_range,
    printable,
    thousands,
)

RESULT_FORMAT = 1
TIMING_FORMAT = 1

BASELINE = "first"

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
    replies: int = 0
    """The replies of a `ChatAgent`, in all games. Each refused one is a masked action."""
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
    def refused_share(self) -> float | None:
        """The share of a `ChatAgent`'s replies that were refused."""
        return self.masked_actions / self.replies if self.replies else None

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
            "digest": self.digest,
            "refused_share": self.refused_share,
        }

    def __str__(self) -> str:
        return results_table([self])

    def _count_ending(self, ending: str) -> int:
        return int(np.count_nonzero(self.outcomes["ending"] == ALL_ENDINGS.index(ending)))


@lru_cache(maxsize=4)  # the runs of a sweep all share one baseline
def _play_first(
    dealt: bytes, rules: Rules, view: str | None, stock: str | None, repeats: str | None
) -> Result:
    settings = Settings.choose(rules, view or "memory", stock, repeats, encoding="moves")
    cards = np.frombuffer(dealt, np.uint8).reshape(-1, CARDS)
    tally = Tally(Entry.of(BASELINE, settings, seed=0, deterministic=True))
    for chunk in chunked(cards, 500):
        deals = [deal_text(deal.tolist()) for deal in chunk]
        dealer = Dealer(Deals("", len(deals), deals.__getitem__))
        games = ScoredGames(dealer, settings, len(deals))
        games.deal(np.arange(games.count))
        shown = games.observe_all()
        while not dealer.done:
            shown = games.step(shown.masks.argmax(axis=1))
        for index in range(len(deals)):
            tally.add(dealer.outcomes[index])
    return tally.result("")


class Tally:
    """Collects one entry's games in order, at a few bytes each, and makes their `Result`."""

    def __init__(self, entry: Entry, number_at: Callable[[int], int] = int) -> None:
        self._entry, self._number_at = entry, number_at
        self._outcomes, self._dealt = bytearray(), bytearray()
        self._has_baseline = entry.encoding == "moves" and not entry.late_starts
        self._actions = self._masked_actions = self._replies = 0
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
        self._replies += game.replies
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
            replies=self._replies,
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


# Results as tables


def rules_name(rules: Rules) -> str:
    """Name rules by the nearest preset and what differs from it: `strict + draw=2`."""
    fields = asdict(rules).items()
    changes = {
        name: [f"{field}={value}" for field, value in fields if value != getattr(preset, field)]
        for name, preset in PRESETS.items()
    }
    nearest = min(changes, key=lambda name: len(changes[name]))
    return " + ".join([nearest, *changes[nearest]]).lower()


def dollars_cell(amount: float) -> str:
    return f"{amount:+z.2f}"


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.2f} ms"


# A row's `rules` are a preset's name, which is shown as it is, or else the fields.
RULES_COLUMN = Column(lambda fields: rules_name(rules_from_json(fields)), "rules")

# Over the keys of `Result.to_json`, and those that `_row` adds.
COLUMNS: Columns = {
    "agent": Column(str, "label"),
    "rules": RULES_COLUMN,
    "view": str,
    "stock": str,
    "deals": Column(str, "own_deals"),
    "games": thousands,
    "win rate": Column(percent, "win_rate"),
    "95% interval": Column(percent, "win_rate_low", "win_rate_high"),
    "dollars a game": Column(dollars_cell, "mean_dollars", "dollars_low", "dollars_high"),
    "of winnable": Column(percent, "share_of_winnable"),
    "masked": Column(percent, "masked_share"),
    "p > 1/14": Column(p_text, "p_above_1_in_14"),
    "cards home": Column("{:.1f}".format, "mean_cards_home"),
    "time a game": Column(_duration, "seconds_a_game"),
    "CPU time a game": Column(_duration, "cpu_seconds_a_game"),
}


def results_table(results: Sequence[Result]) -> str:
    """Lay out results for a terminal, with their baselines and the quoted figures."""
    texts = []
    for shown, table in result_tables(with_baselines(results)):
        if len(results) == 1:
            table = replace(table, notes=[*_figures_left_out(table.rows[0]), *table.notes])
        table = table.only(*short_columns(shown), "of winnable")
        texts.append(as_text(table.with_shared_in_title("rules", "view", "stock")))
    return "\n\n".join(texts)


def _figures_left_out(row: Row) -> list[str]:
    """Return as sentences the figures that a terminal's table has no room for."""
    figures = []
    if row["mean_cards_home"] is not None:
        figures.append(f"Cards home: {row['mean_cards_home']:.1f} a game.")
    if row["seconds_a_game"] is not None:
        seconds, cpu_seconds = map(_duration, (row["seconds_a_game"], row["cpu_seconds_a_game"]))
        figures.append(f"Time: {seconds} a game (CPU {cpu_seconds}).")
    if (p := row["p_above_1_in_14"]) is None:
        return [" ".join(figures)]
    return [" ".join(figures), f"The p-value that the win rate is above 1 in 14: {p_text(p)}."]


def short_columns(results: Sequence[Result]) -> list[str]:
    """Choose the headings that a terminal shows for the results of one track."""
    score = "dollars a game" if results[0].track.for_money else "95% interval"
    headings = ["agent", "rules", "view", "stock", "games", "win rate", score]
    if len({result.stock for result in results}) > 1 and all(map(_has_default_stock, results)):
        headings.remove("stock")  # which then follows from the rules and the view
    return headings


def _has_default_stock(result: Result) -> bool:
    return result.stock == Settings.choose(rules=result.rules, view=result.view or "memory").stock


def with_baselines(results: Sequence[Result]) -> list[Result]:
    """Append the baseline of each result that has one, unless it is there already."""
    shown = list(results)
    for result in results:
        baseline = result.baseline
        if baseline and not any(_same_games(baseline, other) for other in shown):
            shown.append(baseline)
    return shown


def _same_games(result: Result, other: Result) -> bool:
    terms = attrgetter("agent", "rules", "view", "track")
    return terms(result) == terms(other) and np.array_equal(result.outcomes, other.outcomes)


def result_tables(results: Sequence[Result]) -> Iterator[tuple[list[Result], Table]]:
    """Yield each track's results and its table: their rows in order, then the quoted figures."""
    labelled = list(zip(results, distinct_labels(results), strict=True))
    for track in sorted({result.track for result in results}):
        own = [(result, label) for result, label in labelled if result.track == track]
        shown = [result for result, _ in own]
        deals = list(dict.fromkeys(result.deals for result in shown))
        rows = [_row(result, label, names_deals=len(deals) > 1) for result, label in own]
        rows += [
            {"label": f"{figure.who} (quoted)", "rules": "standard", "win_rate": figure.rate}
            for figure in quoted_beside(shown)
        ]
        notes = [note for result, label in own for note in _notes(result, label)]
        notes += _reference_notes(shown)
        title = f"{'Scores' if track.for_money else 'Win rates'} on {'; '.join(deals)}"
        yield shown, Table(title, rows, COLUMNS, list(dict.fromkeys(notes)))


def _row(result: Result, label: str, names_deals: bool) -> dict[str, Any]:
    row = result.to_json() | {"label": label, "own_deals": result.deals if names_deals else None}
    row |= {"view": result.view or "?", "stock": result.stock or "?"}
    # Under `moves` any actions at all beat 1 in 14, so the reference there is the baseline.
    if result.encoding == "moves" or not quoted_beside([result]):
        row["p_above_1_in_14"] = None
    if result.encoding != "moves" and not result.masked_actions:
        row["masked_share"] = None  # a column of zeros would say nothing
    if result.wins_only:
        row["mean_cards_home"] = None
    return row


def quoted_beside(results: Sequence[Result]) -> list[Quoted]:
    """Return the figures of people that are quoted for the game of any of these results."""
    views = {each.view for each in results if each.is_random_sample and each.rules == Rules()}
    return [figure for figure in QUOTED if views & set(figure.views)]


def distinct_labels(results: Sequence[Result]) -> list[str]:
    """Name each result. Namesakes under the same rules get whatever tells them apart."""
    labels = [_label(result) for result in results]
    for details in (
        [f"{result.view or '?'}, {result.stock or '?'}" for result in results],
        [printable(result.deals) for result in results],
        [f"seed {result.seed}" for result in results],
        [f"#{index + 1}" for index in range(len(results))],
    ):
        namesakes = defaultdict(list)
        for index, result in enumerate(results):
            namesakes[labels[index], result.rules].append(index)
        for indices in namesakes.values():
            if len({details[index] for index in indices}) > 1:
                for index in indices:
                    labels[index] += f" ({details[index]})"
    return labels


def _label(result: Result) -> str:
    marks = ", ".join(marks_of(result))
    return f"{printable(result.agent):.200}" + (f" ({marks})" if marks else "")


def marks_of(result: Result) -> list[str]:
    """Return the marks that must go with an agent's name wherever its figures go."""
    marks = {
        f"budget {result.budget or 0:,}": result.budget is not None,
        "unfair": result.view == "oracle",
        "repeats masked": result.view == "table" and result.repeats == "mask",
        "winnable only": result.winnable_only,
        f"stall limit {result.stall_limit or 0:,}": result.stall_limit is not None,
        "late starts": result.late_starts,
        # A baseline shares the track of the agent that trained on them, but never trains.
        "trained on these deals": result.seen_in_training and result.agent != BASELINE,
        "unfinished run": result.unfinished_run,
        "partial": result.partial,
    }
    return [mark for mark, applies in marks.items() if applies]


def _notes(result: Result, label: str) -> list[str]:
    """Return what a reader must know of one result, beyond its row."""
    notes = []
    if result.partial:
        notes.append(f"Partial: it was stopped after its first {counted(result.games, 'game')}.")
    if result.wins_only:
        notes.append(f"{label}: a deal that it left undecided counts as lost.")
    if result.illegal_moves:
        notes.append(f"{label}: {counted(result.illegal_moves, 'game')} lost to an illegal move.")
    if result.cut_short:
        notes.append(f"{label}: {counted(result.cut_short, 'game')} lost by being cut short.")
    if (share := result.refused_share) is not None:
        notes.append(f"{label}: {percent(share)} of its {result.replies:,} replies were refused.")
    elif result.masked_actions:
        masked = counted(result.masked_actions, "masked action")
        of_all = f", {percent(result.masked_share)} of all" if result.masked_share else ""
        effect = "played as first would" if result.encoding == "moves" else "changed nothing"
        notes.append(f"{label}: {masked}{of_all}. Each {effect}.")
    if result.repeated:
        notes.append(f"{label}: {counted(result.repeated, 'repeat')} of a deal not counted.")
    return notes + error_notes(result, label)


def error_notes(result: Result, label: str) -> list[str]:
    if not result.errors:
        return []
    first = f" The first: {printable(result.first_error)}" if result.first_error else ""
    return [f"{label}: {counted(result.errors, 'game')} lost to an error.{first}"]


def _reference_notes(results: Sequence[Result]) -> list[str]:
    """Return what the results of one track can, and cannot, be compared with."""
    track, notes = results[0].track, []
    if track.late_starts:
        notes.append("Late starts began in mid-game, so they say nothing of whole games.")
    if track.unfair:
        notes.append("Unfair: the oracle view sees every card, so its reference is the solver.")
    if track.winnable_only:
        notes.append("Winnable only: not comparable with any win rate on random deals.")
    else:
        notes += [
            f"Ceiling: {percent_range(result.ceiling)} of the {counted(result.games, 'deal')} can "
            f"be won under {result.rules} with all cards known."
            for result in results
            if result.ceiling
        ]
    if any(result.baseline for result in results):
        notes.append("Under moves, learning is the gain over first, which takes the lowest action.")
    if quoted := quoted_beside(results):
        sources = " and ".join(figure.source for figure in quoted)
        notes.append(f"Quoted for the standard rules, with no sample size, from {sources}.")
    if any(result.view == "memory" and quoted_beside([result]) for result in results):
        notes.append("The view memory has perfect notes. The match with people is --view table.")
    return notes
