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
from canfield_train.play.saved_games import read_games

UNAIDED, ASSISTED, REPEATED = "you, unaided", "you, with undo or help", "you, on later tries"


def score_table(records: Path, rules: Rules, rivals: Sequence[str], in_play: str = "") -> TextTable:
    """The game whose id is `in_play` counts only if it is won: it is not lost yet."""
    groups: dict[str, list[Record]] = {UNAIDED: [], ASSISTED: [], REPEATED: []}
    all_games = read_games(records)
    for game in all_games:
        if game.rules == rules and (game.won or game.fields.get("id") != in_play):
            groups[_group_of(game)].append(game)

    rows, notes = [], []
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
                rows.append(_row(f"  {printable(name)}, same deals", result.wins, result.games))
    rows.append({"agent": "people, 1 in 14 (quoted)", "win rate": percent(PEOPLE.rate)})

    if groups[ASSISTED]:
        # Help is asked for in games that go badly, which flatters the unaided rate.
        first_tries = len(groups[UNAIDED]) + len(groups[ASSISTED])
        notes.append(f"Of all {first_tries} first tries, you won {_wins(groups[UNAIDED])} unaided.")
    if others := sum(game.rules != rules for game in all_games):
        notes.append(f"Games under other rules, not shown: {others}.")
    notes.append(f"Abandoned games count as lost. 1 in 14 is for standard rules ({PEOPLE.source}).")
    return TextTable(f"Your games under {rules}", rows, list(dict.fromkeys(notes)))


def print_score(records: Path, rules: Rules, rivals: Sequence[str], in_play: str = "") -> None:
    print(as_text(score_table(records, rules, rivals, in_play)))


def _group_of(game: Record) -> str:
    if game.fields.get("attempt", 1) != 1:
        return REPEATED
    return ASSISTED if game.fields.get("assisted") else UNAIDED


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
