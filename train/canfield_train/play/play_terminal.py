"""`canfield play` in the terminal."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from canfield_env.cards import card_name, find_card
from canfield_env.engine.stock import CARDS_PER_PRESS
from canfield_env.errors import CanfieldError, unknown_name
from canfield_env.game.game import Game
from canfield_env.game.refusals import why_refused
from canfield_train.play import advice
from canfield_train.play.background import Background
from canfield_train.play.notes import notes_on
from canfield_train.play.printing import say, say_items
from canfield_train.play.prompts import typed_lines
from canfield_train.play.rules_page import rules_page
from canfield_train.play.score import print_score
from canfield_train.play.session import Session

_HELP = """\
7H-8S, 7H-home, 7H-space   move a card; `7h 8s` or its number in the list too
7H                         move it home or, failing that, to its only place
draw (d)    undo (u)       hint (h)    winnable (w): can this still be won?
notes (m): list the cards seen so far  finish (f): play out a sure win
again (a): the same deal   new (n)     score (s)
rules (r)   help (?)       quit (q): the game goes on at the next start"""
_COMMANDS = ("draw", "undo", "hint", "winnable", "finish", "again", "new", "score", "rules", "quit")
_SHORT_FORMS = {name[0]: name for name in _COMMANDS} | {"m": "notes", "?": "help", "exit": "quit"}
_WAIT_SECONDS = 1


def play(session: Session, rivals: Sequence[str]) -> None:
    # Piped input does not pause to think, so there is no time to compile in.
    typed = sys.stdin is not None and sys.stdin.isatty()
    prepare = partial(advice.compile_hints, session.rules) if typed else None
    with closing(Background(advice.hint, prepare)) as hinter:
        if typed:
            hinter.start()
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
            say(rules_page(session.rules))
        case "hint":
            session.note_help("hint")
            hinter.ask(session.game)
            while not (hint := hinter.answer(_WAIT_SECONDS)):
                pass
            session.hint = hint
            say(hint.text)
        case "winnable":
            session.note_help("solver")
            say("Solving...")
            say(advice.can_be_won(session.game).text)
        case "score":
            print_score(session.records, session.rules, rivals, session.game_id)
        case _ if command in changes:
            changes[command]()
            _show(session)
        case _:
            session.play(_move_meant(command, session.game))
            _show(session)


def _finish(session: Session) -> None:
    moves = session.moves_to_finish()
    for move in moves:
        session.play(move)
    say_items(moves)


def _show(session: Session) -> None:
    say(f"\n{session.title}\n\n{session.game}")
    if session.shows_notes:
        for heading, pile in notes_on(session.game).items():
            threes = (
                pile[at : at + CARDS_PER_PRESS] for at in range(0, len(pile), CARDS_PER_PRESS)
            )
            say_items(map(" ".join, threes), f"{heading}: ")
        print()
    if moves := session.game.legal_moves():
        say_items(f"[{number}] {move}" for number, move in enumerate(moves, 1))
    if session.news:
        say(session.news)


def _move_meant(text: str, game: Game) -> str:
    legal = game.legal_moves()
    numbered = {str(number): move for number, move in enumerate(legal, 1)}
    words = re.split(r"[\s,-]+", text)
    if text == "draw" or text in numbered:
        return numbered.get(text, text)
    if text.isdigit():
        raise CanfieldError(f"there is no move {text:.20} in the list")
    if (card := find_card(words[0])) is None:
        raise unknown_name("move or command", text, [*_COMMANDS, "notes", "help"])
    if len(words) > 1:
        return "-".join(words)
    name = card_name(card)
    own = [move for move in legal if move.startswith(name)]
    if f"{name}-home" in own or len(own) == 1:
        return own[0]  # moves home are listed first
    if own:
        raise CanfieldError(f"say which: {' or '.join(own)}")
    why = why_refused(f"{name}-home", game.layout(), game.rules)
    raise CanfieldError(f"{name} has no move now. It cannot go home: {why}")
