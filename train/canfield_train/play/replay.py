"""A recorded game that can be stepped through, and `canfield replay` in the terminal."""

import re
import sys
from collections import deque
from itertools import islice
from pathlib import Path

from canfield_env.cards import deal_text
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game, verify_in_file
from canfield_env.game.records import Record, read_records
from canfield_train.play.console import typed_lines

_HELP = "Enter: next move   b: back   a number: go to that move   e: the end   q: quit"


class Recording:
    """Game `number` of a file of records, from 1, or its last if `number` is None.

    Its moves are checked against the rules. `game` is the position after the first `at` of them.
    """

    def __init__(self, path: Path, number: int | None) -> None:
        number, record = find_record(path, number)
        self.game, self.moves, self.at = Game(deal_text(record.deal), record.rules), record.moves, 0
        outcome = "won" if record.won else "not won"
        self.title = f"Game {number}, {record.rules.name or 'house'} rules, {outcome}"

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


def find_record(path: Path, wanted: int | None) -> tuple[int, Record]:
    """Return the record with this number, or the last one, with its number. It is verified."""
    [(number, record)] = deque(islice(enumerate(read_records(path), 1), wanted), maxlen=1)
    if wanted not in (None, number):
        raise CanfieldError(f"{path} has no game {wanted:,}: its last is game {number:,}")
    verify_in_file(path, record)
    return number, record


def replay_in_terminal(recording: Recording) -> None:
    """Step through the game as the person types. If piped input ends, print the rest."""
    print(f"{recording.title}\n{_HELP}")
    _show(recording)
    for line in typed_lines("> "):
        match line:
            case "q" | "quit":
                return
            case "" | "n" | "next" if recording.at_the_end:
                return
            case "" | "n" | "next":
                recording.go_to(recording.at + 1)
            case "b" | "back":
                recording.go_to(recording.at - 1)
            case "e" | "end":
                recording.go_to(len(recording.moves))
            case _ if re.fullmatch(r"\d{1,18}", line):
                recording.go_to(int(line))
            case _:
                print(_HELP)
                continue
        _show(recording)
    while not (recording.at_the_end or (sys.stdin and sys.stdin.isatty())):
        recording.go_to(recording.at + 1)
        _show(recording)


def _show(recording: Recording) -> None:
    print(f"\n{recording.progress}\n\n{recording.game}")
