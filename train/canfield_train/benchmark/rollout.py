"""Playing a chunk of deals to the end. The agent is told only what its view knows."""

import time
import traceback
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from canfield_agents.protocol import Turn
from canfield_agents.user_code import cause_of
from canfield_env.deals import Deals
from canfield_env.envs.episode import NOTHING
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, play_action
from canfield_env.jit.compiler import compiling_time
from canfield_env.jit.structs import Array
from canfield_train.benchmark.scored_games import Dealer, Outcome, ScoredGames

Chunk = tuple[int, list[str]]
"""The deals that one process plays together, with their chunk's number."""

_LONGEST_ERROR = 500


class OutsideTheSpaceError(CanfieldError):
    """An action that the environment would refuse."""


@dataclass
class Played:
    """A chunk's games, in order. Only the times differ from one run to the next."""

    outcomes: list[Outcome]
    records: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    is_timed: bool = True


@dataclass(frozen=True)
class Rollout:
    """A function that plays a chunk through the player's `act`. It pickles if the player does."""

    player: Any
    settings: Settings
    wants_records: bool = False
    seed: int = 0
    deterministic: bool = True
    on_error: str = "raise"
    """`raise`, `lose`, or `explain`, which raises a `CanfieldError` for a command to print."""
    may_warn: bool = True
    """Whether to warn if most actions are masked."""

    def __call__(self, chunk: Chunk) -> Played:
        started = _clocks()
        number, deals = chunk
        dealer = Dealer(Deals("", len(deals), deals.__getitem__), self.wants_records)
        self.play(dealer, number)
        outcomes = [dealer.outcomes[index] for index in range(len(deals))]
        records = [dealer.records[index] for index in range(len(deals)) if self.wants_records]
        return Played(outcomes, records, *np.maximum(_clocks() - started, 0).tolist())

    def check(self) -> None:
        """Raise if the player cannot play these games. Only a model can be checked in advance."""

    def play(self, dealer: Dealer, chunk_number: int) -> None:
        """Play all of the dealer's games side by side, one in each row."""
        games = ScoredGames(dealer, self.settings, len(dealer.deals))
        games.may_warn &= self.may_warn
        games.deal(np.arange(games.count))
        shown, searched = games.observe_all(), _SearchedGames(games)
        while not dealer.done:
            rows, actions = np.flatnonzero(games.scored), np.full(games.count, NOTHING)
            # To lose only the game that failed, without a second try, ask one game at a time.
            for asked in rows[:, None] if self.on_error == "lose" else [rows]:
                turn = Turn.of(games, shown, asked, searched.sample, self.seed, self.deterministic)
                try:
                    answer = self.player.act(turn)
                    actions[asked] = checked_actions(answer, len(asked), games.encoding.actions)
                except (Exception, SystemExit) as error:
                    self.fail(error, games, int(asked[0]))
            searched.follow(actions)
            games.observe_all(rows, into=shown)

    def fail(self, error: BaseException, games: ScoredGames, row: int) -> None:
        """Stop the evaluation, or lose the row's game."""
        if self.on_error == "raise" and isinstance(error, Exception):
            raise error
        if self.on_error != "lose":
            frame = traceback.extract_tb(error.__traceback__)[-1]
            ours = isinstance(error, CanfieldError)
            where = "" if ours else f" ({frame.filename}, line {frame.lineno})"
            raise CanfieldError(f"the agent failed: {cause_of(error)}{where}") from error
        if isinstance(error, OutsideTheSpaceError):
            games.forfeit(row, "illegal")
        else:
            games.forfeit(row, "error", error=f"{type(error).__name__}: {error}"[:_LONGEST_ERROR])


class _SearchedGames:
    """The games that an agent has asked to search. Following them is faster than replaying them."""

    def __init__(self, games: ScoredGames) -> None:
        self._games, self._copies = games, dict[int, Game]()

    def sample(self, row: int, seed: int) -> Game:
        """A copy of the row's game, with the cards that the view hides shuffled."""
        if row not in self._copies:
            self._copies[row] = self._games.game(row)
        game = self._copies[row]
        return game.clone() if self._games.settings.view == "oracle" else game.sample_hidden(seed)

    def follow(self, actions: Array) -> None:
        """Take a step, in the games and in their copies."""
        games = self._games
        rows = [row for row in self._copies if actions[row] != NOTHING]
        moves = {row: games.move_of(row, actions[row]) for row in rows}
        games.advance(actions)
        in_step = games.scored & ~games.field("illegal")
        self._copies = {row: self._copies[row] for row in rows if in_step[row]}
        for row, game in self._copies.items():
            play_action(game, moves[row])


def checked_actions(answer: Any, rows: int, limit: int) -> Array:
    """An agent's answer as one action a row, each from 0 to `limit` - 1."""
    actions = np.asarray(answer)
    if actions.size != rows or actions.dtype.kind not in "iu":
        raise CanfieldError(f"expected one whole number for each game, not {answer!r:.60}")
    for outside in actions[(actions < 0) | (actions >= limit)]:
        raise OutsideTheSpaceError(f"action {outside} is outside the space, 0 to {limit - 1}")
    return actions.reshape(rows)


def _clocks() -> Array:
    """Wall time and CPU time, less the time spent compiling."""
    return np.asarray(np.subtract((time.perf_counter(), time.process_time()), compiling_time()))
