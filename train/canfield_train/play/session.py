"""A person's games, one after another. The window and the terminal both play through this."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal

from canfield_env.cards import RANKS, deal_text
from canfield_env.deals import stream_deal, stream_key
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, replay
from canfield_env.game.notation import move_names, parse_move
from canfield_env.game.records import Record
from canfield_env.game.rules_text import explain_illegal_move
from canfield_env.rules import Rules
from canfield_train.play import saved_games
from canfield_train.play.advice import Advice, finishing_moves, has_no_way_forward
from canfield_train.tables import printable

NamedDeal = tuple[str, str]
Help = Literal["undo", "hint", "solver"]

NO_WAY_FORWARD = (
    "There is no way forward: no card can leave the reserve, the stock or the waste, and no more "
    "can go home. Undo, take a new deal, or ask why (Y)."
)
FINISHED_FOR_YOU = "The last game was as good as won, so it counts as a win."
CAN_FINISH = "This game is as good as won. Finish (F) sends the rest home."


class Session:
    """The game in play, and the deals to come. Each move is saved to `records` as it is made.

    The `chosen` deals come first. With none, a game that was left in the middle goes on. Then
    come the test deals that the person has not yet played.
    """

    def __init__(
        self, rules: Rules, records: Path, chosen: Iterable[NamedDeal] = (), notes: bool = False
    ) -> None:
        self.rules, self.records, self.shows_notes = rules, records, notes
        self.hint: Advice | None = None
        """What is left of the latest hint, for as long as the person follows it."""
        self._last_given_up: Game | None = None
        self._claim = ExitStack()
        self._tries: Counter[str] = Counter()
        games = self._read_games()
        saved_games.check_writable(records)
        deals = iter(chosen)
        first, self._deals = next(deals, None), self._deals_after(deals)
        if first or not any(map(self._reopen, saved_games.unfinished(games, rules))):
            self._start(*first or next(self._deals))

    @property
    def title(self) -> str:
        again = f", try {self._attempt}" if self._attempt > 1 else ""
        return f"{self._deal_name}{again}, {self.rules.name or 'house'} rules"

    @property
    def news(self) -> str:
        """The message for this position: a win, a dead end, the hint or an offer to finish."""
        if self.game.won:
            return f"You won in {len(self.game.moves):,} moves!"
        if self._stuck_since is not None:
            return NO_WAY_FORWARD if self.game.legal_moves() else "No move is left."
        if self.hint:
            return self.hint.text
        if self._finished_the_last:
            return FINISHED_FOR_YOU
        return CAN_FINISH if self._finish else ""

    @property
    def unfinished(self) -> bool:
        """Whether the game has been begun, and would go on at the next start."""
        return self._saved and not self.game.won and self._stuck_since is None

    def check(self, move: str) -> str:
        """Return a move as records write it. If it is not legal, raise and name the rule."""
        base_rank = RANKS.index(self.game.layout().base_rank)
        move = move_names(base_rank)[parse_move(move, base_rank)]
        if move not in self.game.legal_moves():
            why = explain_illegal_move(move, self.game.layout(), self.rules)
            raise CanfieldError(f"{move} is not a legal move: {why}")
        return move

    def play(self, move: str) -> None:
        move = self.check(move)
        self.game.play(move)
        self._on_new_position(self.hint and self.hint.after(move))
        self._save()

    def undo(self) -> None:
        self._refuse_if_won()
        self.game.undo()
        self._on_new_position()
        self.note_help("undo")

    def note_help(self, kind: Help) -> None:
        """Count one use of help, which marks the game as assisted."""
        self._refuse_if_won()
        self._help[kind] += 1
        self._save()

    def toggle_notes(self) -> None:
        self.shows_notes = not self.shows_notes
        self._used_notes |= self.shows_notes
        if self.unfinished:
            self._save()

    def moves_to_finish(self) -> list[str]:
        """The moves that play out a sure win. Raise if the win is not sure."""
        self._refuse_if_won()
        if not self._finish:
            raise CanfieldError(
                "a game finishes by itself only when the place of every card is known, and draws "
                "and moves home are enough to win"
            )
        return self._finish.copy()

    def lost_game(self) -> Game:
        """The game in play if it has no way forward, or else the one before it if that was lost."""
        if self._stuck_since is not None:
            return self.game.clone()
        if self._last_given_up is None:
            raise CanfieldError("no game has just been lost. Ask again once you give one up")
        return self._last_given_up

    def deal_again(self) -> None:
        """Give the game up, and start another try at the same deal."""
        finished = self._saved and self._leave_game()
        self._start(self._deal_name, self.game.deal)
        self._finished_the_last = finished

    def deal_next(self) -> None:
        """Give the game up, and start the next deal.

        Even an untouched deal counts as lost, or the win rate would be of the good deals only.
        """
        finished = self._leave_game()
        self._read_games()
        self._start(*next(self._deals))
        self._finished_the_last = finished

    def close(self) -> None:
        """Let another session go on with the game."""
        self._claim.close()

    def _leave_game(self) -> bool:
        """Save the game as over. Returns whether it was a sure win, which is played out first."""
        finish = self._finish
        for move in finish:
            self.game.play(move)
        self._on_new_position()
        self._save(given_up=True)
        self._last_given_up = None if self.game.won else self.game
        return bool(finish)

    def _start(self, name: str, deal: str) -> None:
        """Begin a game. It is first saved at its first move."""
        game = Game(deal, self.rules)
        self.close()
        fields = {
            "help": {},
            "attempt": self._tries[game.deal] + 1,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "id": secrets.token_hex(8),
            "deal_name": name,
        }
        self._open(game, fields, saved=False)

    def _reopen(self, record: Record) -> bool:
        """Go on with a saved game. Return False if another session has it, or it is damaged."""
        with suppress(CanfieldError), ExitStack() as claim:
            claim.enter_context(saved_games.claim(self.records, record.fields["id"]))
            # The session that had it may have moved on since the file was read.
            for latest in saved_games.unfinished(self._read_games(), self.rules):
                if latest.fields["id"] == record.fields["id"]:
                    game = replay(deal_text(latest.deal), self.rules, latest.moves)
                    self.shows_notes |= bool(latest.fields.get("notes"))
                    self._open(game, latest.fields, saved=True)
                    self._claim = claim.pop_all()
                    return True
        return False

    def _open(self, game: Game, fields: dict[str, Any], saved: bool) -> None:
        """Make `game` the one in play, with the other fields of its record."""
        self.game, self._fields = game, fields
        self.reopened = self._saved = saved
        self.game_id: str = fields["id"]
        self._deal_name = printable(fields["deal_name"])
        self._attempt: int = fields["attempt"]
        self._help: Counter[Help] = Counter(fields["help"])
        self._used_notes = self.shows_notes
        self._stuck_since: int | None = None
        self._on_new_position()

    def _on_new_position(self, hint: Advice | None = None) -> None:
        made = len(self.game.moves)
        # Only an undo leads out of a dead end.
        if self._stuck_since is None or made < self._stuck_since:
            self._stuck_since = made if has_no_way_forward(self.game) else None
        self.hint, self._finish = hint, finishing_moves(self.game)
        self._finished_the_last = False

    def _save(self, given_up: bool = False) -> None:
        """Write the game's record, and keep any keys that the user has added to it."""
        if not self._saved:
            self._read_games()  # another session may have begun the same deal meanwhile
            self._attempt = self._tries[self.game.deal] + 1
            self._claim.enter_context(saved_games.claim(self.records, self.game_id))
            self._tries[self.game.deal], self._saved = self._attempt, True
        progress = {
            "agent": "person",
            "assisted": bool(self._help),
            "help": self._help,
            "attempt": self._attempt,
            "notes": self._used_notes,
            "unfinished": self.unfinished and not given_up,
        }
        record = self.game.record() | progress
        others = {key: value for key, value in self._fields.items() if key not in record}
        saved_games.save_game(self.records, record | others)

    def _read_games(self) -> list[Record]:
        """Read the saved games, and count their deals as tried."""
        games = saved_games.read_games(self.records)
        self._tries |= Counter(deal_text(game.deal) for game in games)
        return games

    def _refuse_if_won(self) -> None:
        if self.game.won:
            raise CanfieldError("this game is won; deal a new one")

    def _deals_after(self, chosen: Iterable[NamedDeal]) -> Iterator[NamedDeal]:
        yield from chosen
        test_deals = named_deals("Test deal", "test")
        yield from (named for named in test_deals if named[1] not in self._tries)


def named_deals(label: str, stream: str, seed: int = 0) -> Iterator[NamedDeal]:
    """The deals of a stream, named `label 1`, `label 2` and so on."""
    key = stream_key(stream, seed)
    return ((f"{label} {index + 1}", stream_deal(key, index)) for index in count())
