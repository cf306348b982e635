"""What a person can ask. Each question imports its machinery, so that the table opens at once."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from canfield_env.game import Game
from canfield_env.rules import Rules

_SOLVER_NODES = 20_000_000  # a few seconds, which is as long as a person will wait


class Advice(NamedTuple):
    text: str
    move: str | None = None
    rows: Sequence[Sequence[str]] = ()
    """A table that goes with the text, with its header first."""


def hint(game: Game) -> Advice:
    return _hinter(game.rules)(game)


def can_be_won(game: Game) -> Advice:
    """The solver's verdict. It knows the face-down cards, but gives no move away."""
    from canfield_env.solver.solving import solve

    verdicts = {
        "won": "Yes: with all cards known, this game can still be won.",
        "lost": "No: this game cannot be won from here, however it is played.",
        "unknown": "The solver could not tell within its limit.",
    }
    return Advice(verdicts[solve(game, max_nodes=_SOLVER_NODES).verdict])


def score(records: Path, rules: Rules, rivals: Sequence[str], in_play: str) -> Advice:
    from canfield_train.table.score import score_table

    table = score_table(records, rules, rivals, in_play)
    cells = [[row.get(name, "") for name in table.columns] for row in table.rows]
    return Advice("\n".join([table.title, *table.notes]), rows=[table.columns, *cells])


@cache
def _hinter(rules: Rules) -> Callable[[Game], Advice]:
    from canfield_train.table.hints import Hinter

    return Hinter(rules)
