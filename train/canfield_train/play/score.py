"""A person's win rate, beside the quoted figure and beside agents on the same deals."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from canfield_agents.user_code import failing_as
from canfield_env.cards import deal_text
from canfield_env.errors import CanfieldError
from canfield_env.game.game import verify_record
from canfield_env.game.records import Record
from canfield_env.rules import Rules, dollars, dollars_text
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.stats import PEOPLE, wilson
from canfield_train.play.saved_games import read_games, unfinished
from canfield_train.tables import (
    Format,
    Table,
    as_text,
    counted,
    percent,
    percent_range,
    printable,
    thousands,
)

UNAIDED, WITH_NOTES = "you, unaided", "you, with notes"
ASSISTED, WITH_BOTH = "you, with undo or help", "you, with notes and help"
REPEATED = "you, on later tries"

# The agents play each group's deals with the view that the person had.
_VIEWS = {UNAIDED: "table", WITH_NOTES: "memory", ASSISTED: "table", WITH_BOTH: "memory"}
_COLUMNS: dict[str, Format] = {
    "agent": str,
    "games": thousands,
    "won": thousands,
    "win rate": percent,
    "95% interval": percent_range,
    "a game": dollars_text,
    "in all": dollars_text,
}
_NAME_WIDTH = 20  # with which the rows still fit 80 columns


def score_of(records: Path, rules: Rules, rivals: Sequence[str], in_play: str = "") -> Table:
    """A row for each kind of game that the person played, and for each rival on the same deals.

    The game whose id is `in_play` is not lost yet, so it counts only if it is won.
    """
    groups: dict[str, list[Record]] = {group: [] for group in (*_VIEWS, REPEATED)}
    all_games = read_games(records)
    for game in all_games:
        if game.rules == rules and (game.won or game.fields.get("id") != in_play):
            groups[_group_of(game)].append(game)

    rows, notes = [], []
    for group, games in groups.items():
        if games or (group == UNAIDED and not any(groups.values())):
            rows.append(_persons_row(group, rules, games))
        for name in rivals if games and group in _VIEWS else ():
            try:
                rows.append(_agents_row(name, rules, _VIEWS[group], games))
            except CanfieldError as error:
                notes.append(str(error))

    if any(row["agent"].startswith(" ") for row in rows):
        notes.append(
            "Each agent saw what you saw: the cards face up (view table) or, where you had the "
            "notes on, all cards seen so far (view memory)."
        )
    if groups[ASSISTED] or groups[WITH_BOTH]:
        # Help is asked for in games that go badly, which flatters the rate without it.
        tries = sum(len(groups[group]) for group in _VIEWS)
        wins = sum(game.won for game in groups[UNAIDED] + groups[WITH_NOTES])
        first_tries = f"{tries:,} first {'try' if tries == 1 else 'tries'}"
        notes.append(f"Of {first_tries}, you won {wins:,} with no undo or help.")
    if left := sum(game.fields["id"] != in_play for game in unfinished(all_games, rules)):
        verb = "counts" if left == 1 else "count"
        notes.append(f"{counted(left, 'unfinished game')} {verb} as lost for now.")
    if others := sum(game.rules != rules for game in all_games):
        notes.append(f"Games under other rules, not shown: {others}.")
    notes.append("Abandoned games count as lost.")
    if rules.name == "standard":
        rows.append({"agent": "people, 1 in 14 (quoted)", "win rate": PEOPLE.rate})
        notes.append(f"1 in 14 is from {PEOPLE.source}.")
    return Table(f"Your games under {rules}", rows, _COLUMNS, list(dict.fromkeys(notes)))


def print_score(records: Path, rules: Rules, rivals: Sequence[str], in_play: str = "") -> None:
    print(as_text(score_of(records, rules, rivals, in_play)), flush=True)


def _group_of(game: Record) -> str:
    """The row that a game counts in, by the help that the person had."""
    if game.fields.get("attempt", 1) != 1:
        return REPEATED
    if game.fields.get("notes"):
        return WITH_BOTH if game.fields.get("assisted") else WITH_NOTES
    return ASSISTED if game.fields.get("assisted") else UNAIDED


def _persons_row(group: str, rules: Rules, games: list[Record]) -> dict[str, Any]:
    gain = None
    if games and dollars(rules, 0) is not None:
        gain = dollars(rules, fmean(map(verify_record, games)))
    return _row(group, sum(game.won for game in games), len(games), gain)


def _agents_row(name: str, rules: Rules, view: str, games: list[Record]) -> dict[str, Any]:
    deals = [deal_text(game.deal) for game in games]
    stock = "press" if view == "table" or rules.passes else None
    with failing_as(f"{name} is left out"):
        result = evaluate(name, rules=rules, view=view, stock=stock, deals=deals, on_error="raise")
    gain = dollars(rules, result.mean_cards_home)
    return _row(f"  {_label(name)}, same deals", result.wins, result.games, gain)


def _label(name: str) -> str:
    """Shorten a name from the left, since a long one is a path, whose end says most."""
    shown = printable(name)
    return shown if len(shown) <= _NAME_WIDTH else f"...{shown[3 - _NAME_WIDTH :]}"


def _row(who: str, wins: int, games: int, mean_dollars: float | None) -> dict[str, Any]:
    """A row with the win rate, or with the dollars where the rules pay them."""
    row: dict[str, Any] = {"agent": who, "games": games, "won": wins}
    if mean_dollars is not None:
        total = round(mean_dollars * games)
        row |= {"a game": total / games, "in all": total}
    elif games:
        row |= {"win rate": wins / games, "95% interval": wilson(wins, games)}
    return row
