"""`canfield play` in the terminal."""

import re
from collections.abc import Callable, Sequence

from canfield_env.cards import card_name, find_card
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.game.game import Game
from canfield_train.play import advice
from canfield_train.play.prompts import typed_lines
from canfield_train.play.session import Session

_HELP = """\
7H-8S, 7H-home, 7H-space   move a card; `7h 8s` and a number from the list work too
7H                         move it home or, failing that, to the only place it fits
draw (d)    undo (u)       hint (h)    winnable (w): can this still be won?
again (a): the same deal   new (n)     score (s)    help (?)    quit (q)"""
_COMMANDS = ("draw", "undo", "hint", "winnable", "again", "new", "score", "quit")
_SHORT_FORMS = {name[0]: name for name in _COMMANDS} | {"?": "help", "exit": "quit"}


def play(session: Session, rivals: Sequence[str]) -> None:
    changes: dict[str, Callable[[], None]] = {
        "undo": session.undo,
        "again": session.deal_again,
        "new": session.deal_next,
    }
    print(_HELP)
    _show(session)
    for line in filter(None, typed_lines("> ")):
        try:
            match command := _SHORT_FORMS.get(line, line):
                case "quit":
                    return
                case "help":
                    print(_HELP)
                case "hint":
                    session.note_help("hint")
                    print(advice.hint(session.game).text)
                case "winnable":
                    session.note_help("solver")
                    print("Solving...", flush=True)
                    print(advice.can_be_won(session.game).text)
                case "score":
                    from canfield_train.play.score import print_score  # which imports scipy

                    print_score(session.records, session.rules, rivals, session.game_id)
                case _ if command in changes:
                    changes[command]()
                    _show(session)
                case _:
                    session.play(_move_meant(command, session.game))
                    _show(session)
        except CanfieldError as error:
            print(error)


def _show(session: Session) -> None:
    moves = (f"[{number}] {move}" for number, move in enumerate(session.game.legal_moves(), 1))
    print(f"\n{session.title}\n\n{session.game}\n{session.news or '  '.join(moves)}")


def _move_meant(text: str, game: Game) -> str:
    legal = game.legal_moves()
    numbered = {str(number): move for number, move in enumerate(legal, 1)}
    words = re.split(r"[\s,-]+", text)
    if text == "draw" or text in numbered:
        return numbered.get(text, text)
    if text.isdigit():
        raise CanfieldError(f"there is no move {text:.20} in the list")
    if (card := find_card(words[0])) is None:
        raise unknown_name("move or command", text, [*_COMMANDS, "help"])
    if len(words) > 1:
        return "-".join(words)
    name = card_name(card)
    own = [move for move in legal if move.startswith(name)]
    if f"{name}-home" in own or len(own) == 1:
        return own[0]  # moves home are listed first
    raise CanfieldError(f"say which: {' or '.join(own)}" if own else f"{name} has no move now")
