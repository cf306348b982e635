"""What a person can ask: a hint, whether the game can be won, and the score."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from canfield_env.game.game import Game
from canfield_env.rules import Rules
from canfield_train.play.hints import Advice, Hinter
from canfield_train.play.score import score_of
from canfield_train.play.warm_up import spare_game

_SOLVER_NODES = 20_000_000  # a few seconds, which is as long as a person will wait


def hint(game: Game) -> Advice:
    return _hinter(game.rules)(game)


def compile_hints(rules: Rules) -> None:
    """Follow the hints through a whole game, as its end needs other code than its start."""
    game = spare_game(rules)
    while not game.won and (move := hint(game).move):
        game.play(move)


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
    sheet = score_of(records, rules, rivals, in_play)
    return Advice("\n".join([sheet.title, "", *sheet.notes]), rows=[sheet.columns, *sheet.cells])


@cache
def _hinter(rules: Rules) -> Callable[[Game], Advice]:
    return Hinter(rules)
