"""A person's games, one after another. The window and the terminal both play through this."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Literal

from canfield_env.cards import deal_text
from canfield_env.deals.streams import stream_deal, stream_key
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game
from canfield_env.rules import Rules
from canfield_train.play import saved_games

NamedDeal = tuple[str, str]
Help = Literal["undo", "hint", "solver"]


class Session:
    """Each move is saved as it is made, so that no way of leaving can lose a game.

    The `chosen` deals come first, then the test deals that the person has not yet played.
    """

    def __init__(self, rules: Rules, records: Path, chosen: Iterable[NamedDeal] = ()) -> None:
        self.rules, self.records = rules, records
        self._tries = Counter(deal_text(game.deal) for game in saved_games.read_games(records))
        saved_games.check_writable(records)
        self._deals = self._deals_after(chosen)
        self._start(*next(self._deals))

    @property
    def title(self) -> str:
        again = f", try {self._attempt}" if self._attempt > 1 else ""
        return f"{self._deal_name}{again}, {self.rules.name or 'house'} rules"

    @property
    def news(self) -> str:
        """What there is to say about the position."""
        if self.game.won:
            return f"You won in {len(self.game.moves)} moves!"
        return "" if self.game.legal_moves() else "No move is left."

    def play(self, move: str) -> None:
        self.game.play(move)
        self._save()

    def undo(self) -> None:
        self._refuse_if_won()
        self.game.undo()
        self.note_help("undo")

    def note_help(self, kind: Help) -> None:
        self._refuse_if_won()
        self._help[kind] += 1
        self._save()

    def deal_again(self) -> None:
        self._start(self._deal_name, self.game.deal)

    def deal_next(self) -> None:
        self._save()  # passing over a deal loses it, or a rate would be of the good deals only
        self._start(*next(self._deals))

    def _start(self, name: str, deal: str) -> None:
        self.game = Game(deal, self.rules)
        self.game_id = secrets.token_hex(8)
        self._deal_name = name
        self._attempt = self._tries[self.game.deal] + 1
        self._help: Counter[Help] = Counter()
        self._started = datetime.now(UTC).isoformat(timespec="seconds")

    def _save(self) -> None:
        notes = {
            "agent": saved_games.PERSON,
            "assisted": bool(self._help),
            "help": self._help,
            "attempt": self._attempt,
            "started": self._started,
            "id": self.game_id,
        }
        saved_games.save_game(self.records, self.game.record() | notes)
        self._tries[self.game.deal] = self._attempt

    def _refuse_if_won(self) -> None:
        if self.game.won:
            raise CanfieldError("this game is won; deal a new one")

    def _deals_after(self, chosen: Iterable[NamedDeal]) -> Iterator[NamedDeal]:
        yield from chosen
        yield from (named for named in stream("Test deal", "test") if named[1] not in self._tries)


def stream(label: str, name: str, seed: int = 0) -> Iterator[NamedDeal]:
    key = stream_key(name, seed)
    return ((f"{label} {index + 1}", stream_deal(key, index)) for index in count())
