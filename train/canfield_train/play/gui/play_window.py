"""`canfield play` in a window."""

from collections.abc import Callable, Sequence
from functools import partial
from math import dist

import pygame

from canfield_env.cards import SUITS
from canfield_env.errors import CanfieldError
from canfield_env.rendering.canvas import GOLD, PAPER, Colour
from canfield_env.rendering.places import (
    COLUMNS,
    FOUNDATIONS,
    SIDE,
    STOCK,
    Spot,
    run_from,
    spots_of,
    top_of,
)
from canfield_env.rendering.scene import draw_spots, moved
from canfield_env.rendering.words import write
from canfield_train.play import advice
from canfield_train.play.gui.background import Background
from canfield_train.play.gui.pointing import Point, card_at, move_to, place_at
from canfield_train.play.gui.scoreboard import draw_scoreboard
from canfield_train.play.gui.screen import Button, Screen, is_press
from canfield_train.play.hints import Advice
from canfield_train.play.session import Help, Session

PICKED, HINTED = (70, 200, 255), (255, 110, 220)

_WELCOME = "Click a card, then where it goes. Click the stock to draw."
_LEAST_DRAG = 8


class PlayWindow(Screen):
    def __init__(self, session: Session, rivals: Sequence[str]) -> None:
        self._session, self._rivals = session, rivals
        self._advisers = {
            "hint": Background(advice.hint),
            "solver": Background(advice.can_be_won),
            "score": Background(advice.score),
        }
        buttons: list[tuple[str, tuple[int, ...], Callable[[], None]]] = [
            ("Undo", (pygame.K_u, pygame.K_z, pygame.K_BACKSPACE), self._undo),
            ("Hint", (pygame.K_h,), partial(self._ask_for, "hint")),
            ("Winnable?", (pygame.K_w,), partial(self._ask_for, "solver")),
            ("Score", (pygame.K_s,), self._ask_score),
            ("Same deal", (pygame.K_a,), partial(self._deal, session.deal_again)),
            ("New deal", (pygame.K_n,), partial(self._deal, session.deal_next)),
        ]
        super().__init__(
            [Button(label, keys, partial(self._try, do)) for label, keys, do in buttons]
        )
        self._picked: str | None = None
        self._grip: Point | None = None  # where the picked card was pressed, until it is let go
        self._dragging = False
        self._awaited: Background | None = None
        self._advice = Advice(_WELCOME)
        self._motion.jump(self._resting())

    def run(self) -> None:
        try:
            super().run()
        finally:
            for adviser in self._advisers.values():
                adviser.close()

    def _picture(self) -> tuple[pygame.Surface, str]:
        session = self._session
        picture = draw_spots(session.game.layout(), self._motion.now(), self._marks())
        below = write(picture, session.title, SIDE, GOLD)
        if self._advice.rows:
            draw_scoreboard(picture, self._advice)
        else:
            write(picture, self._advice.text, below, PAPER)
        return picture, session.title

    def _marks(self) -> list[tuple[Spot, Colour]]:
        spots, moves = self._motion.spots, self._session.game.moves
        marked = {
            GOLD: moved(spots, moves[-1] if moves else None),
            HINTED: _ends_of(spots, self._advice.move) if self._advice.move else [],
            PICKED: run_from(spots, self._picked) if self._picked else [],
        }
        return [(spot, colour) for colour, chosen in marked.items() for spot in chosen]

    def _tick(self) -> None:
        if self._awaited and (answer := self._awaited.answer()):
            self._advice, self._awaited, self._stale = answer, None, True

    def _on_key(self, key: int) -> None:
        if self._advice.rows or key == pygame.K_ESCAPE:
            self._settle()
        elif key in (pygame.K_SPACE, pygame.K_d):
            self._try(partial(self._play, "draw"))

    def _on_mouse(self, event: pygame.event.Event, point: Point) -> None:
        if self._advice.rows:
            if event.type == pygame.MOUSEBUTTONDOWN:
                self._settle()
        elif is_press(event, pygame.BUTTON_LEFT):
            self._try(partial(self._press, point))
        elif is_press(event, pygame.BUTTON_RIGHT) and (card := card_at(self._resting(), point)):
            self._try(partial(self._play, f"{card}-home"))
        elif self._picked and self._grip:
            if event.type == pygame.MOUSEMOTION:
                self._drag(self._picked, self._grip, point)
            elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
                self._try(partial(self._let_go, self._picked, point))

    def _press(self, point: Point) -> None:
        spots, held = self._resting(), self._picked
        place, card = place_at(spots, point), card_at(spots, point)
        move = "draw" if place == STOCK else held and move_to(spots, held, place)
        may_pick_instead = card and place in COLUMNS
        if move and (move in self._session.game.legal_moves() or not may_pick_instead):
            self._play(move)
            return
        if move:
            self._advice = Advice(_refusal(move))
        self._picked, self._grip = None if card == held else card, point

    def _drag(self, card: str, grip: Point, point: Point) -> None:
        self._dragging |= dist(grip, point) >= _LEAST_DRAG
        if self._dragging:
            spots, offset = self._resting(), (point[0] - grip[0], point[1] - grip[1])
            run = run_from(spots, card)
            lifted = [spot._replace(rect=spot.rect.move(offset)) for spot in run]
            self._motion.jump([spot for spot in spots if spot not in run] + lifted)
            self._stale = True

    def _let_go(self, card: str, point: Point) -> None:
        spots, self._grip = self._resting(), None
        if not self._dragging:
            return
        if move := move_to(spots, card, place_at(spots, point)):
            self._play(move)
        else:
            self._put_down()

    def _play(self, move: str) -> None:
        if move in self._session.game.legal_moves():
            self._session.play(move)
            self._settle(drawn=move == "draw")
        else:
            self._put_down()
            self._advice = Advice(self._session.news or _refusal(move))

    def _undo(self) -> None:
        self._session.undo()
        self._settle()

    def _deal(self, deal: Callable[[], None]) -> None:
        deal()
        self._motion.jump([])
        self._settle()

    def _ask_for(self, kind: Help) -> None:
        self._session.note_help(kind)
        self._ask(kind, self._session.game.clone())

    def _ask_score(self) -> None:
        session = self._session
        if self._advice.rows:
            self._settle()
        else:
            self._ask("score", session.records, session.rules, self._rivals, session.game_id)

    def _ask(self, kind: str, *question: object) -> None:
        self._awaited = self._advisers[kind]
        self._awaited.ask(*question)
        self._advice = Advice("Thinking... The first time takes longer. You can play on.")

    def _settle(self, *, drawn: bool = False) -> None:
        """Show the game as it now stands. An answer that is on its way is no longer wanted."""
        self._put_down(drawn=drawn)
        self._advice, self._awaited = Advice(self._session.news), None

    def _put_down(self, *, drawn: bool = False) -> None:
        self._picked, self._grip, self._dragging = None, None, False
        self._motion.slide(self._resting(), drawn=drawn)

    def _resting(self) -> list[Spot]:
        return spots_of(self._session.game.layout())

    def _try(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (CanfieldError, OSError) as error:  # the game may have moved on, and not been saved
            self._settle()
            self._advice = Advice(f"{str(error)[:1].upper()}{str(error)[1:]}.")


def _refusal(move: str) -> str:
    return "There is nothing left to draw." if move == "draw" else f"{move} is not allowed now."


def _ends_of(spots: list[Spot], move: str) -> list[Spot]:
    """Where a move that is yet to be made would take its cards from, and where to."""
    if move == "draw":
        return [top_of(spots, STOCK)]
    card, _, target = move.partition("-")
    if target == "home":
        end = top_of(spots, FOUNDATIONS[SUITS.index(card[1])])
    else:
        host = None if target == "space" else target
        end = next(spot for spot in spots if spot.place in COLUMNS and spot.card == host)
    return [*run_from(spots, card), end]
