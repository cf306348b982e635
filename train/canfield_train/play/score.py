"""A person's win rate, beside the quoted figure and beside agents on the same deals."""

from collections.abc import Sequence
from pathlib import Path

from canfield_agents.loading import load_agent
from canfield_env.cards import deal_text
from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record
from canfield_env.rules import Rules
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.statistics import PEOPLE, wilson
from canfield_train.benchmark.text_table import TextTable, as_text, percent, printable, span
from canfield_train.play.printing import say
from canfield_train.play.saved_games import read_games, unfinished

UNAIDED, ASSISTED, REPEATED = "you, unaided", "you, with undo or help", "you, on later tries"

_LONGEST_NAME = 20  # with which the rows still fit 80 columns
_SIGHT = {
    "table": "With no memory, seeing only what is face up: {}.",
    "memory": "With a perfect memory of the cards seen, which your notes give you too: {}.",
    "oracle": "With all cards known, the face-down ones too: {}.",
}


def score_of(records: Path, rules: Rules, rivals: Sequence[str], in_play: str = "") -> TextTable:
    """The game whose id is `in_play` counts only if it is won: it is not lost yet."""
    groups: dict[str, list[Record]] = {UNAIDED: [], ASSISTED: [], REPEATED: []}
    all_games = read_games(records)
    for game in all_games:
        if game.rules == rules and (game.won or game.fields.get("id") != in_play):
            groups[_group_of(game)].append(game)

    rows, notes = [], []
    views: dict[str, str | None] = {}
    for group, games in groups.items():
        if games or group == UNAIDED:
            rows.append(_row(group, _wins(games), len(games)))
        if not games or group == REPEATED:
            continue
        for name in rivals:
            try:
                agent = load_agent(name, rules=rules)
                result = evaluate(agent, rules=rules, deals=[deal_text(g.deal) for g in games])
            except (CanfieldError, ImportError) as error:
                notes.append(printable(f"{name} is left out: {error}"))
            else:
                views[_label(name)] = result.view
                rows.append(_row(f"  {_label(name)}, same deals", result.wins, result.games))
    rows.append({"agent": "people, 1 in 14 (quoted)", "win rate": percent(PEOPLE.rate)})

    for view, sight in _SIGHT.items():
        if names := [name for name in views if views[name] == view]:
            notes.append(sight.format(", ".join(names)))
    if noted := sum(bool(game.fields.get("notes")) for each in groups.values() for game in each):
        notes.append(f"You had the notes on in {_counted(noted, 'game', 'games')}.")
    if groups[ASSISTED]:
        # Help is asked for in games that go badly, which flatters the unaided rate.
        tries = _counted(len(groups[UNAIDED]) + len(groups[ASSISTED]), "first try", "first tries")
        notes.append(f"Of {tries}, you won {_wins(groups[UNAIDED]):,} unaided.")
    if left := sum(game.fields["id"] != in_play for game in unfinished(all_games, rules)):
        games_left = _counted(left, "unfinished game counts", "unfinished games count")
        notes.append(f"{games_left} as lost for now.")
    if others := sum(game.rules != rules for game in all_games):
        notes.append(f"Games under other rules, not shown: {others}.")
    notes.append(f"Abandoned games count as lost. 1 in 14 is for standard rules ({PEOPLE.source}).")
    return TextTable(f"Your games under {rules}", rows, list(dict.fromkeys(notes)))


def print_score(records: Path, rules: Rules, rivals: Sequence[str], in_play: str = "") -> None:
    say(as_text(score_of(records, rules, rivals, in_play)))


def _group_of(game: Record) -> str:
    if game.fields.get("attempt", 1) != 1:
        return REPEATED
    return ASSISTED if game.fields.get("assisted") else UNAIDED


def _label(name: str) -> str:
    """A long name is a path, whose end says most."""
    shown = printable(name)
    return shown if len(shown) <= _LONGEST_NAME else f"...{shown[3 - _LONGEST_NAME :]}"


def _counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _wins(games: list[Record]) -> int:
    return sum(game.won for game in games)


def _row(who: str, wins: int, games: int) -> dict[str, str]:
    return {
        "agent": who,
        "games": f"{games:,}",
        "won": f"{wins:,}",
        "win rate": percent(wins / games if games else None),
        "95% interval": span(wilson(wins, games)) if games else "",
    }
