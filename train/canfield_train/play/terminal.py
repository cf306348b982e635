"""`canfield play` in the terminal."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.game.notation import parse_typed_moves
from canfield_env.game.rules_text import rules_text
from canfield_train.parallel import Background
from canfield_train.play import advice
from canfield_train.play.console import say, say_items, typed_lines
from canfield_train.play.score import print_score
from canfield_train.play.session import Session
from canfield_train.reviewing import review

_HELP = """\
7H-8S, 7H-home, 7H-space   move a card; `7h 8s` or its number in the list too
7H                         move it home or, failing that, to its only place
draw (d, d 9)   undo (u)   hint (h)    winnable (w): can this still be won?
notes (m): list the cards seen so far  finish (f): play out a sure win
again (a): the same deal   new (n)     score (s)   why (y): where was it lost?
rules (r)   help (?)       quit (q): the game goes on at the next start"""
_COMMANDS = ("draw", "undo", "hint", "winnable", "finish", "again", "new", "score", "rules", "quit")
_SHORT_FORMS = {name[0]: name for name in _COMMANDS}
_SHORT_FORMS |= {"m": "notes", "y": "why", "?": "help", "exit": "quit"}


def play_in_terminal(session: Session, rivals: Sequence[str]) -> None:
    """Obey typed moves and commands until `quit` or the end of the input."""
    with closing(Background()) as hinter:
        if sys.stdin is not None and sys.stdin.isatty():  # a person pauses, which leaves time
            hinter.submit(advice.compile_hints, session.rules)
        print(_HELP)
        if session.reopened:
            say("\nThis is the game that you left in the middle. `new` gives it up.")
        _show(session)
        for line in filter(None, typed_lines("> ")):
            if (command := _SHORT_FORMS.get(line, line)) == "quit":
                return
            try:
                _obey(command, session, rivals, hinter)
            except CanfieldError as error:
                say(str(error))


def _obey(command: str, session: Session, rivals: Sequence[str], hinter: Background) -> None:
    """Carry out a command. Any other text is read as moves."""
    changes: dict[str, Callable[[], None]] = {
        "undo": session.undo,
        "again": session.deal_again,
        "new": session.deal_next,
        "notes": session.toggle_notes,
        "finish": partial(_finish, session),
    }
    match command:
        case "help":
            print(_HELP)
        case "rules":
            say(rules_text(session.rules))
        case "hint":
            session.note_help("hint")
            session.hint = advice.answer_of(hinter.submit(advice.hint, session.game))
            say(session.hint.text)
        case "winnable":
            session.note_help("solver")
            say("Solving...")
            say(advice.can_be_won(session.game).text)
        case "why":
            lost = session.lost_game()
            say("Solving...")
            print(review(lost))
        case "score":
            print_score(session.records, session.rules, rivals, session.game_id)
        case _ if command in changes:
            changes[command]()
            _show(session)
        case _:
            _play_typed(command, session)


def _finish(session: Session) -> None:
    moves = session.moves_to_finish()
    for move in moves:
        session.play(move)
    say_items(moves)


def _show(session: Session) -> None:
    """Print the position, the notes if they are on, the legal moves and any news."""
    say(f"\n{session.title}\n\n{session.game}")
    if session.shows_notes:
        draw = session.rules.draw
        for heading, pile in advice.notes_on(session.game).items():
            draws = (pile[at : at + draw] for at in range(0, len(pile), draw))
            say_items(map(" ".join, draws), f"{heading}: ")
        print()
    if moves := session.game.legal_moves():
        say_items(f"[{number}] {move}" for number, move in enumerate(moves, 1))
    if session.news:
        say(session.news)


def _play_typed(text: str, session: Session) -> None:
    """Play typed moves one at a time, since checking them all first would reveal cards."""
    game, made = session.game, len(session.game.moves)
    moves = parse_typed_moves(text, game.legal_moves(), game.layout())
    if not moves:
        raise unknown_name("move or command", text, [*_COMMANDS, "notes", "why", "help"])
    try:
        for move in moves:
            session.play(move)
    finally:
        if len(game.moves) > made:
            _show(session)
