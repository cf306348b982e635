"""Results as tables: their names, the references beside them, and the notes below them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from canfield_env.envs.settings import Settings
from canfield_env.rules import PRESETS, Rules, rules_from_json
from canfield_train.benchmark.stats import QUOTED, Quoted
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

if TYPE_CHECKING:
    from canfield_train.benchmark.result import Result

BASELINE = "first"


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


class Track(NamedTuple):
    """The kind of a result. Only results of one track share a table or a plot.

    Whole, fair games that are played to win sort first.
    """

    late_starts: bool
    seen_in_training: bool
    winnable_only: bool
    unfair: bool
    for_money: bool


def results_table(results: Sequence["Result"]) -> str:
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


def short_columns(results: Sequence["Result"]) -> list[str]:
    """Choose the headings that a terminal shows for the results of one track."""
    score = "dollars a game" if results[0].track.for_money else "95% interval"
    headings = ["agent", "rules", "view", "stock", "games", "win rate", score]
    if len({result.stock for result in results}) > 1 and all(map(_has_default_stock, results)):
        headings.remove("stock")  # which then follows from the rules and the view
    return headings


def _has_default_stock(result: "Result") -> bool:
    return result.stock == Settings.choose(rules=result.rules, view=result.view or "memory").stock


def with_baselines(results: Sequence["Result"]) -> list["Result"]:
    """Append the baseline of each result that has one, unless it is there already."""
    shown = list(results)
    for result in results:
        baseline = result.baseline
        if baseline and not any(_same_games(baseline, other) for other in shown):
            shown.append(baseline)
    return shown


def _same_games(result: "Result", other: "Result") -> bool:
    terms = attrgetter("agent", "rules", "view", "track")
    return terms(result) == terms(other) and np.array_equal(result.outcomes, other.outcomes)


def result_tables(results: Sequence["Result"]) -> Iterator[tuple[list["Result"], Table]]:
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


def _row(result: "Result", label: str, names_deals: bool) -> dict[str, Any]:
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


def quoted_beside(results: Sequence["Result"]) -> list[Quoted]:
    """Return the figures of people that are quoted for the game of any of these results."""
    views = {each.view for each in results if each.is_random_sample and each.rules == Rules()}
    return [figure for figure in QUOTED if views & set(figure.views)]


def distinct_labels(results: Sequence["Result"]) -> list[str]:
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


def _label(result: "Result") -> str:
    """Return the agent's name, with the marks that must go wherever its figures go."""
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
    applying = ", ".join(mark for mark, applies in marks.items() if applies)
    return f"{printable(result.agent):.200}" + (f" ({applying})" if applying else "")


def _notes(result: "Result", label: str) -> list[str]:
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
    if result.masked_actions:
        masked = counted(result.masked_actions, "masked action")
        share = f", {percent(result.masked_share)} of all" if result.masked_share else ""
        effect = "played as first would" if result.encoding == "moves" else "changed nothing"
        notes.append(f"{label}: {masked}{share}. Each {effect}.")
    if result.repeated:
        notes.append(f"{label}: {counted(result.repeated, 'repeat')} of a deal not counted.")
    return notes + error_notes(result, label)


def error_notes(result: "Result", label: str) -> list[str]:
    if not result.errors:
        return []
    first = f" The first: {printable(result.first_error)}" if result.first_error else ""
    return [f"{label}: {counted(result.errors, 'game')} lost to an error.{first}"]


def _reference_notes(results: Sequence["Result"]) -> list[str]:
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
