"""`canfield replay` in the terminal."""

import sys

from canfield_train.play.prompts import typed_lines
from canfield_train.play.recording import Recording

_HELP = "Enter: next move   b: back   a number: go to that move   e: the end   q: quit"
_LONGEST_NUMBER = 18


def replay(recording: Recording) -> None:
    """Step as the person types. Where input from a file or a pipe ends, print the rest."""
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
            case _ if line.isdecimal() and len(line) <= _LONGEST_NUMBER:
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
