"""`review`: the move that lost a game, and whether it was a mistake or bad luck.

Bisection with the solver finds the move after which the game could not be won. Each move that was
possible there is then tried on fresh orders of the unseen cards, which is all that a fair player
could have gone by.
"""

import threading
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from canfield_env.cards import deal_text
from canfield_env.engine.stock import draws_per_pass
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, undealt_cards, unseen_cards, verify_record
from canfield_env.game.records import Record, to_record
from canfield_env.solver.solving import Solver
from canfield_train.tables import Table, as_text, counted, percent, wrapped

REVIEW_FORMAT = 1

CAUSES = {
    "won": "won",
    "unwinnable": "could not be won",
    "guess": "lost by a fair guess",
    "mistake": "lost by a mistake",
    "mask": "lost as the repeat mask hid the way",
    "stopped": "ended while it could still be won",
    "undecided": "undecided by the solver",
}
A_GUIDE = (
    "The solver sees ahead after the next card is turned, so telling a guess from a mistake is a "
    "guide, and no proof."
)

ORDERS = 64  # of the unseen cards
CLEARLY_BETTER = 0.1  # as a share of the orders
_NODES_FOR_THE_TRUTH = 2_000_000
_NODES_PER_ORDER = 10_000
_LINES_PER_MOVE, _ORDERS_TO_FIND_THEM = 3, 12
_MOST_POSITIONS_BEHIND_THE_MASK = 2000


@dataclass(frozen=True)
class Review:
    """Where a game was lost. `print` shows it all.

    Attributes:
        cause: `won`, `unwinnable`, `guess`, `mistake`, `mask`, `stopped` or `undecided`.
        move_number: That of the move that lost the game, from 1, as `canfield replay` counts.
        move: That move.
        position: The game before it, and before any draws that were part of the same action.
        winning_moves: Moves from there that win the true deal.
        win_shares: For each move that was possible there, the share of the sampled orders of the
            unseen cards that it would have won.
    """

    cause: str
    move_number: int | None = None
    move: str | None = None
    position: Game | None = None
    winning_moves: list[str] = field(default_factory=list)
    win_shares: dict[str, float] = field(default_factory=dict)

    @property
    def explanation(self) -> str:
        """The verdict in a few sentences."""
        lost_at = f"It was lost at move {self.move_number}, {self.move}"
        if self.win_shares and self.move:
            best = max(self.win_shares, key=self.win_shares.__getitem__)
            own, most = (f"{self.win_shares[move]:.0%}" for move in (self.move, best))
            shares = f"It wins {own} of the orders that the unseen cards could have had"
            if self.cause == "mistake":
                return f"{lost_at}, by a mistake. {shares}, and {best} wins {most}."
            return f"{lost_at}, by a fair guess. {shares}, and no move wins more than {most}."
        return {
            "won": "This game was won.",
            "unwinnable": "This game could not be won from its start, even with all cards known.",
            "mask": f"{lost_at}. Every win from there goes back through an earlier position, "
            "which the repeat mask hid.",
            "stopped": "This game could still have been won where it ended.",
            "undecided": "The solver could not tell within its limit where this game was lost.",
        }[self.cause]

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "position"}

    def __str__(self) -> str:
        parts = [wrapped(self.explanation)]
        if self.position is not None:
            parts.append(f"After move {len(self.position.moves)}:\n\n{self.position}".rstrip())
        if self.win_shares:
            rows = [
                {"move": move + " (played)" * (move == self.move), "would win": share}
                for move, share in sorted(self.win_shares.items(), key=lambda each: -each[1])
            ]
            parts.append(as_text(Table("", rows, {"move": str, "would win": percent}, [A_GUIDE])))
        if self.winning_moves:
            start = " ".join(self.winning_moves[:12])
            length = counted(len(self.winning_moves), "move")
            parts.append(wrapped(f"With all cards known, a win in {length} begins: {start}"))
        return "\n\n".join(parts)


def review(record: Mapping[str, Any] | Game | Record) -> Review:
    """Find where a game was lost. The same game always gets the same review.

    Args:
        record: A game's record, as from `env.unwrapped.record()` or a line of `--out`, or a `Game`.
    """
    fields = record.record() if isinstance(record, Game) else record
    if not isinstance(fields, Mapping | Record):
        raise CanfieldError(f"expected a game record or a Game, not {record!r:.40}")
    checked = fields if isinstance(fields, Record) else to_record(dict(fields), "the record", 1)
    verify_record(checked)
    if checked.won:
        return Review("won")
    options = checked.fields.get("env")
    options = options if isinstance(options, dict) else {}
    reach = options.get("stock") == "reach"
    games, solver = _decisions(checked, reach), _solvers.thorough

    verdict_at = cache(lambda index: solver.decide(games[index]))
    if verdict_at(0) != "won":
        return Review("unwinnable" if verdict_at(0) == "lost" else "undecided")
    first_lost = bisect_left(range(len(games)), True, key=lambda index: verdict_at(index) != "won")
    if first_lost < len(games) and verdict_at(first_lost) == "unknown":
        return Review("undecided")

    cause, at = "stopped", first_lost
    if options.get("repeats") == "mask":
        while at > 1 and _is_cut_off(games[:at], reach):
            cause, at = "mask", at - 1
    before = games[at - 1]
    found = Review(cause, position=before, winning_moves=solver.solve(before).moves)
    if at == len(games):
        return found
    moves = games[at].moves
    found = replace(found, move_number=len(moves), move=moves[-1])
    if cause == "mask":
        return found
    shares = _win_shares(before, reach)
    is_mistake = max(shares.values()) - shares[moves[-1]] >= CLEARLY_BETTER
    return replace(found, cause="mistake" if is_mistake else "guess", win_shares=shares)


class _Solvers(threading.local):
    """Each thread gets its own, on first use."""

    @cached_property
    def thorough(self) -> Solver:
        return Solver(_NODES_FOR_THE_TRUTH)

    @cached_property
    def quick(self) -> Solver:
        return Solver(_NODES_PER_ORDER)


_solvers = _Solvers()


def _decisions(record: Record, reach: bool) -> list[Game]:
    """Return the game before each of the player's actions, and at its end."""
    game, opening = Game(deal_text(record.deal), record.rules), record.fields.get("opening", 0)
    opening = min(opening, len(record.moves)) if type(opening) is int else 0
    games = [] if opening > 0 else [game.clone()]
    for number, move in enumerate(record.moves, 1):
        game.play(move)
        if number == opening or (number > opening and not (reach and move == "draw")):
            games.append(game.clone())
    return games


def _successors(game: Game, reach: bool) -> dict[str, Game]:
    """Return the game after each action. Under `reach`, one includes the draws that it needs."""
    found: dict[str, Game] = {}
    drawn = game.clone()
    for _ in range(2 * draws_per_pass(game.rules.draw) if reach else 1):
        legal = drawn.legal_moves()
        for move in legal:
            if move not in found and not (reach and move == "draw"):
                found[move] = drawn.clone()
                found[move].play(move)
        if "draw" not in legal:
            break
        drawn.play("draw")
    return found


def _is_cut_off(games: Sequence[Game], reach: bool) -> bool:
    """Whether every win from the last of `games` goes back through an earlier one."""
    solver, start = _solvers.thorough, games[-1]
    history = {game.key() for game in games if undealt_cards(game) == undealt_cards(start)}
    if len(history) == 1 or history >= {each.key() for each in _successors(start, reach).values()}:
        return False  # the mask hides no move, or is lifted as it would hide them all
    waiting, visited = [start], {start.key()}
    while waiting and len(visited) < _MOST_POSITIONS_BEHIND_THE_MASK:
        for move, game in _successors(waiting.pop(), reach).items():
            if game.key() in visited or (game.key() in history and move != "draw"):
                continue
            visited.add(game.key())
            if solver.decide(game) != "lost":
                if game.won or undealt_cards(game) != undealt_cards(start):
                    return False
                waiting.append(game)
    return not waiting


def _win_shares(before: Game, reach: bool) -> dict[str, float]:
    """Return the share of the sampled orders that each action wins, if it is followed up well.

    A move that could be taken back would win every order that can be won, since the solver knows
    the order. So each is followed by one fixed line up to the next card turned, for all orders.
    """
    samples = (before.sample_hidden(seed) for seed in range(ORDERS))
    orders = list({sample.deal: sample for sample in samples}.values())
    made, shares = len(before.moves), {}
    for move, after in _successors(before, reach).items():
        lines = _lines_from(after.moves[made:], orders)
        wins = (sum(_wins(order, line) for order in orders) for line in lines)
        shares[move] = max(wins) / len(orders)
    return shares


def _lines_from(first: list[str], orders: Sequence[Game]) -> list[list[str]]:
    """Return a few lines that begin with `first`, each from a win, and cut at a turned card."""
    unseen, lines = unseen_cards(orders[0]), list[list[str]]()
    for order in orders[:_ORDERS_TO_FIND_THEM] if unseen else ():
        game = _after(order, first)
        if unseen_cards(game) < unseen or len(lines) == _LINES_PER_MOVE:
            break
        for move in _solvers.quick.solve(game).moves:
            game.play(move)
            if unseen_cards(game) < unseen:
                if (line := game.moves[len(order.moves) :]) not in lines:
                    lines.append(line)
                break
    return lines or [first]


def _wins(order: Game, line: list[str]) -> bool:
    solver = _solvers.quick if unseen_cards(order) else _solvers.thorough
    return solver.decide(_after(order, line)) == "won"


def _after(game: Game, moves: list[str]) -> Game:
    after = game.clone()
    for move in moves:
        after.play(move)
    return after
