"""What a person is told about a game: notes, a dead end, a sure win, a hint, or a verdict."""

from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Future
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from canfield_agents.loading import load_agent
from canfield_agents.suggestions import suggest
from canfield_env.cards import NAMES
from canfield_env.deals import split_deals
from canfield_env.engine.legal import is_dead_end
from canfield_env.engine.state import rule_flags
from canfield_env.engine.stock import draws_per_pass
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, engine_state
from canfield_env.game.piles import FACE_DOWN, Pile
from canfield_env.rules import Rules
from canfield_env.solver.solving import solve
from canfield_train.play.score import score_of
from canfield_train.reviewing import review
from canfield_train.tables import as_cells, printable

HINTER = "planner"
WASTE, STOCK, RESERVE = "Waste, from the bottom", "Stock, from the top", "In the reserve, by rank"

_SOLVER_NODES = 20_000_000  # a few seconds, which is as long as a person will wait


# What follows from the cards that the person has seen


def notes_on(game: Game) -> dict[str, Pile]:
    """The covered cards that a player with a perfect memory knows, as piles by their headings.

    One pass through the stock tells which cards are in the reserve, but not their order.
    """
    piles, unseen = game.layout(reveal=True), int(engine_state(game)[0].unturned)
    deduced = () if unseen or game.rules.open_reserve else piles.reserve[:-1]
    notes = {
        WASTE: piles.waste,
        STOCK: piles.stock[unseen:][::-1] + (FACE_DOWN,) * unseen,
        RESERVE: tuple(sorted(deduced, key=NAMES.index)),
    }
    return {heading: pile for heading, pile in notes.items() if pile}


def has_no_way_forward(game: Game) -> bool:
    """Whether the game is provably lost.

    The proof reads the order of the stock, so this is false until all of the stock has been seen.
    """
    position, deal = engine_state(game)
    if game.won or position.unturned:
        return False
    flags = rule_flags(game.rules)
    return not game.legal_moves() or is_dead_end(position, deal, flags, game.cards_home)


def finishing_moves(game: Game) -> list[str]:
    """The draws and moves home that win the game, or none if those are not enough.

    There are also none until the player knows where every card lies.
    """
    position, _ = engine_state(game)
    if position.unturned or (position.reserve > 1 and not game.rules.open_reserve):
        return []
    trial, idle_draws = game.clone(), 0
    while not trial.won:
        legal = trial.legal_moves()
        move = next((move for move in legal if move.endswith("-home")), "draw")
        idle_draws = idle_draws + 1 if move == "draw" else 0
        # The rest of this pass and all of the next show every card that draws can bring up.
        if move not in legal or idle_draws > 2 * draws_per_pass(game.rules.draw):
            return []
        trial.play(move)
    return trial.moves[len(game.moves) :]


# Questions that take a while, and so go to a worker


class Advice(NamedTuple):
    text: str
    moves: tuple[str, ...] = ()
    """The steps of a hint: any draws, and at most one other move after them."""
    rows: Sequence[Sequence[str]] = ()
    """The cells of a table that goes with the text, with the headings first."""

    @property
    def move(self) -> str | None:
        return self.moves[0] if self.moves else None

    def after(self, move: str) -> "Advice | None":
        """What is left of a hint once a move is made; None if it is done, or was not followed."""
        rest = self.moves[1:]
        if move != self.move or not rest:
            return None
        return Advice(self.text.replace(_in_words(self.moves), _in_words(rest)), rest)


def hint(game: Game) -> Advice:
    return _hinter(game.rules)(game)


def compile_hints(rules: Rules) -> None:
    """Compile all that hints need, by following them through a game that no person plays."""
    game = Game(split_deals("validation", 1).deal_at(0), rules)
    while not game.won and (move := hint(game).move):
        game.play(move)


def can_be_won(game: Game) -> Advice:
    """The solver's verdict. It knows the face-down cards, but gives no move away."""
    verdicts = {
        "won": "Yes: with all cards known, this game can still be won.",
        "lost": "No: this game cannot be won from here, however it is played.",
        "unknown": "The solver could not tell within its limit.",
    }
    return Advice(verdicts[solve(game, max_nodes=_SOLVER_NODES).verdict])


def why_lost(game: Game) -> Advice:
    """Where a finished game was lost. It may tell of hidden cards."""
    return Advice(review(game).explanation)


def score(records: Path, rules: Rules, rivals: Sequence[str], in_play: str) -> Advice:
    table = score_of(records, rules, rivals, in_play)
    notes = map(printable, table.notes)
    return Advice("\n".join([table.title, "", *notes]), rows=as_cells(table))


def answer_of(question: Future[Advice]) -> Advice:
    """Wait for the answer from a worker. A failure becomes a message, so that the game goes on."""
    try:
        return question.result()
    except CanfieldError as error:
        return Advice(str(error))
    except BrokenExecutor:
        return Advice("That went wrong before it was answered. Ask again.")
    except Exception as error:
        return Advice(f"That went wrong: {error!r:.200}")


class Hinter:
    """Gives hints from the planner, which is the strongest fair agent.

    A suggestion runs up to the next unseen card. It is kept while the person follows it, since an
    agent that is asked afresh at every move could go round in circles.
    """

    def __init__(self, rules: Rules) -> None:
        self._agent = load_agent(HINTER, rules=rules)
        self._deal, self._asked_at = "", 0
        self._line: list[str] = []  # the person's moves, and those that the agent has added

    def __call__(self, game: Game) -> Advice:
        moves, deal = game.moves, game.sample_hidden(0).deal  # which tells nothing that is hidden
        is_followed = self._asked_at <= len(moves) < len(self._line)
        if not (is_followed and deal == self._deal and self._line[: len(moves)] == moves):
            self._deal, self._asked_at = deal, len(moves)
            self._line = moves + suggest(self._agent, game)
        ahead = self._line[len(moves) :]
        if not ahead:
            return Advice(f"The {HINTER} agent sees no way forward from here.")
        draws = len(list(takewhile("draw".__eq__, ahead)))
        steps = tuple(ahead[: draws + 1])
        if draws == len(ahead) and not game.rules.passes:
            return Advice(f"Hint: {_in_words(steps)}. Seeing the whole stock costs nothing.", steps)
        return Advice(f"Hint from {HINTER}: {_in_words(steps)}", steps)


_hinter = cache(Hinter)


def _in_words(moves: Sequence[str]) -> str:
    """Word the steps of a hint: `draw 3 times, then 7H-8S`."""
    draws = moves.count("draw")
    drawing = [f"draw {'once' if draws == 1 else f'{draws} times'}"] if draws else []
    return ", then ".join([*drawing, *moves[draws:]])
