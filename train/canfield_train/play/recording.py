"""One recorded game, checked, with a place in it."""

from pathlib import Path

from canfield_env.cards import deal_text
from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record, read_records
from canfield_env.game.replay import replay
from canfield_env.io import error_at


class Recording:
    def __init__(self, path: Path, number: int | None) -> None:
        """Game `number` of a file, from 1; with None, its last."""
        number, record = _find(path, number)
        try:
            self.game = replay(deal_text(record.deal), record.rules, record.moves)
        except CanfieldError as error:
            raise error_at(path, record.line, error) from None
        if self.game.won != record.won:
            said = f'the record says "won": {str(record.won).lower()}'
            cause = f"{said}, but its moves leave {self.game.cards_home} of 52 cards home"
            raise error_at(path, record.line, cause)
        self.moves = self.game.moves
        outcome = "won" if record.won else "not won"
        self.title = f"Game {number}, {record.rules.name or 'house'} rules, {outcome}"
        self.at = len(self.moves)
        self.go_to(0)

    @property
    def last_move(self) -> str | None:
        return self.moves[self.at - 1] if self.at else None

    @property
    def at_the_end(self) -> bool:
        return self.at == len(self.moves)

    @property
    def progress(self) -> str:
        return f"Move {self.at} of {len(self.moves)}" + (f": {self.last_move}" if self.at else "")

    def go_to(self, moves_made: int) -> None:
        """Go to the position after so many moves, or to the nearer end of the game."""
        while self.at > max(moves_made, 0):
            self.game.undo()
            self.at -= 1
        while self.at < min(moves_made, len(self.moves)):
            self.game.play(self.moves[self.at])
            self.at += 1


def _find(path: Path, wanted: int | None) -> tuple[int, Record]:
    for number, record in enumerate(read_records(path), 1):
        if number == wanted:
            return number, record
    if wanted is not None:
        raise CanfieldError(f"{path} has no game {wanted:,}: its last is game {number:,}")
    return number, record
