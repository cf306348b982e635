"""`canfield play` in a window."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from math import dist

import pygame

from canfield_env.cards import RANKS
from canfield_env.errors import CanfieldError
from canfield_env.game.game import Game
from canfield_env.game.notation import move_names
from canfield_env.game.rules_text import rules_text, sentence
from canfield_env.rendering import places
from canfield_env.rendering.canvas import CHALK, GOLD, PAPER, Colour, Page
from canfield_env.rendering.places import COLUMNS, SIDE, STOCK, Place, Spot, run_from, top_of
from canfield_env.rendering.scene import render_notepad, write
from canfield_train.parallel import Background
from canfield_train.play import advice
from canfield_train.play.advice import Advice
from canfield_train.play.screen import Button, Point, Screen, is_press
from canfield_train.play.session import Help, Session

PICKED, HINTED = (70, 200, 255), (255, 110, 220)
BOARD_COLOUR = (8, 44, 30)
BOARD = pygame.Rect(SIDE.right + 16, 12, places.WIDTH - SIDE.right - 28, places.HEIGHT - 24)
"""Where the score and the rules are shown, over the cards."""

_WELCOME = "Click a card, then where it goes. Click the stock to draw. R shows the rules."
_WELCOME_BACK = "This is the game that you left in the middle. New deal gives it up."
_CONTROLS = (
    "Click a card and then where it goes, or drag it. A double click sends it home. Click the "
    "stock, or hit Space, to draw. Each button's key is its first letter, but for Same deal (A) "
    "and Notes (M). Y asks why the last game was lost. If you quit (Q), the game goes on at the "
    "next start."
)
_SLACK = 20  # pixels around a column that still belong to it
_LEAST_DRAG = 8  # pixels
_DOUBLE_CLICK_SECONDS = 0.4
_SECONDS_PER_FINISHING_MOVE = 0.08
_RIGHT_EDGES = (270, 320, 405, 572)
_ROW_HEIGHT, _ROOM_FOR_ROWS = 26, 420


@dataclass
class Hand:
    """The cards that the person has picked up."""

    card: str
    """The card that was clicked."""
    grip: Point | None
    """Where it was clicked, until the button is let go."""
    dragging: bool = False

    def cards(self, game: Game, spots: list[Spot]) -> list[Spot]:
        """The cards that are held.

        Where the clicked card may not lead a run, that is its whole column, unless it can go home.
        """
        goes_home = f"{self.card}-home" in game.legal_moves()
        return run_from(spots, self.card if goes_home else self._leader(game, spots))

    def move_to(self, place: Place | None, game: Game, spots: list[Spot]) -> str | None:
        """The move that putting the cards on `place` means, legal or not, or else None."""
        own = _move_onto(spots, self.card, place)
        whole = _move_onto(spots, self._leader(game, spots), place) if place in COLUMNS else own
        # If the clicked card would fit and the column does not, that is the refusal to explain.
        fits = own in move_names(RANKS.index(game.layout().base_rank))
        onto_a_card = place is not None and top_of(spots, place).card
        return own if onto_a_card and fits and whole not in game.legal_moves() else whole

    def drag(self, point: Point, game: Game, spots: list[Spot]) -> list[Spot] | None:
        """All spots, with the held cards at the pointer. None until a click becomes a drag."""
        if self.grip is None:
            return None
        self.dragging |= dist(self.grip, point) >= _LEAST_DRAG
        if not self.dragging:
            return None
        held, offset = self.cards(game, spots), (point[0] - self.grip[0], point[1] - self.grip[1])
        lifted = [spot._replace(rect=spot.rect.move(offset)) for spot in held]
        return [spot for spot in spots if spot not in held] + lifted

    def _leader(self, game: Game, spots: list[Spot]) -> str:
        """The card that would land on another column."""
        place = run_from(spots, self.card)[0].place
        if game.rules.groups == "any" or place not in COLUMNS:
            return self.card
        column = game.layout().columns[place.number]
        moves_alone = game.rules.groups == "top-or-whole" and self.card == column[-1]
        return self.card if moves_alone else column[0]


class PlayWindow(Screen):
    """Plays a session by clicks and keys. `rivals` are the agents in the score."""

    def __init__(self, session: Session, rivals: Sequence[str]) -> None:
        self._session, self._rivals = session, rivals
        # One for each kind of question, so that none waits for another to compile.
        self._workers = {kind: Background() for kind in ("hint", "solver", "score")}
        buttons: list[tuple[str, tuple[int, ...], Callable[[], None]]] = [
            ("Undo", (pygame.K_u, pygame.K_z, pygame.K_BACKSPACE), self._undo),
            ("Hint", (pygame.K_h,), partial(self._ask_for, "hint", advice.hint)),
            ("Winnable?", (pygame.K_w,), partial(self._ask_for, "solver", advice.can_be_won)),
            ("Score", (pygame.K_s,), self._toggle_score),
            ("Same deal", (pygame.K_a,), partial(self._deal, session.deal_again)),
            ("New deal", (pygame.K_n,), partial(self._deal, session.deal_next)),
            ("Notes", (pygame.K_m,), session.toggle_notes),
            ("Finish", (pygame.K_f,), self._finish),
            ("Rules", (pygame.K_r, pygame.K_F1), self._toggle_rules),
        ]
        super().__init__(
            session, [Button(label, keys, partial(self._try, do)) for label, keys, do in buttons]
        )
        self._hand: Hand | None = None
        self._last_click: tuple[str | None, float] = None, 0  # the card, and when
        self._question: Future[Advice] | None = None
        self._board: Advice | None = None
        self.message = _WELCOME_BACK if session.reopened else _WELCOME
        self._finishing: list[str] = []
        self._next_move_at = 0.0

    def run(self) -> None:
        try:
            self._workers["hint"].submit(advice.compile_hints, self._session.rules)
            super().run()
        finally:
            for worker in self._workers.values():
                worker.close()

    def decorate(self, page: Page) -> None:
        session = self._session
        if session.shows_notes:
            render_notepad(page, advice.notes_on(session.game), session.rules.draw)
        news = session.news if session.hint or not self.message else ""
        text = "\n\n".join(filter(None, (self.message, news)))
        write(page, text, places.message_area(session.rules), PAPER)
        if self._board:
            _draw_board(page, self._board)

    def marks(self) -> list[tuple[Spot, Colour]]:
        spots, hint, marks = self._motion.spots, self._session.hint, super().marks()
        if hint and hint.move:
            marks += [(spot, HINTED) for spot in _ends_of(spots, hint.move)]
        if self._hand:
            marks += [(spot, PICKED) for spot in self._hand.cards(self._session.game, spots)]
        return marks

    def tick(self) -> None:
        if self._question and self._question.done():
            answer = advice.answer_of(self._question)
            if answer.rows:
                self.message, self._board = "", answer
            elif answer.move:
                self.message, self._session.hint = "", answer
            else:
                self.message = answer.text
            self._question, self._stale = None, True
        if self._finishing and time.monotonic() >= self._next_move_at:
            self._try(self._make_finishing_move)
            self._stale = True

    def on_key(self, key: int) -> None:
        if self._board:
            self._board = None
        elif key == pygame.K_ESCAPE:
            self._settle()
        elif key == pygame.K_y:
            self._try(self._ask_why)
        elif key in (pygame.K_SPACE, pygame.K_d):
            self._try(partial(self._play, "draw"))

    def on_mouse(self, event: pygame.event.Event, point: Point) -> None:
        if self._board or self._finishing:
            if event.type == pygame.MOUSEBUTTONDOWN:
                self._board, self._finishing = None, []
        elif is_press(event, pygame.BUTTON_LEFT):
            self._try(partial(self._click, point))
        elif is_press(event, pygame.BUTTON_RIGHT) and (card := _card_at(self.resting(), point)):
            self._try(partial(self._play, f"{card}-home"))
        elif self._hand and self._hand.grip:
            if event.type == pygame.MOUSEMOTION:
                if dragged := self._hand.drag(point, self._session.game, self.resting()):
                    self._motion.jump(dragged)
                    self._stale = True
            elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
                self._try(partial(self._let_go, self._hand, point))

    def _click(self, point: Point) -> None:
        """Draw, put the held cards down or pick one up. A double click sends a card home."""
        spots, hand, game = self.resting(), self._hand, self._session.game
        place, card = _place_at(spots, point), _card_at(spots, point)
        (last_card, then), now = self._last_click, time.monotonic()
        if card and card == last_card and now - then < _DOUBLE_CLICK_SECONDS:
            self._play(f"{card}-home")
            return
        move = "draw" if place == STOCK else hand and hand.move_to(place, game, spots)
        if move:
            legal = move in game.legal_moves()
            self._play(move)
            if legal or place not in COLUMNS:  # else the person may have meant to pick this card
                return
        self._hand = Hand(card, point) if card and card != (hand and hand.card) else None
        self._last_click = card, now

    def _let_go(self, hand: Hand, point: Point) -> None:
        """End a drag. After a mere click, the cards stay picked up."""
        spots, hand.grip = self.resting(), None
        if not hand.dragging:
            return
        place = _place_at(spots, point)
        if move := hand.move_to(place, self._session.game, spots):
            self._play(move)
            return
        self._put_down()
        if place not in (None, run_from(spots, hand.card)[0].place):
            self.message = "Cards go only to columns and foundations."

    def _play(self, move: str) -> None:
        """Play a move, or say which rule forbids it."""
        try:
            self._session.check(move)
        except CanfieldError as refusal:
            self._put_down()
            self.message = sentence(str(refusal))
        else:
            self._session.play(move)
            self._settle(drawn=move == "draw")

    def _finish(self) -> None:
        self._settle()
        self._finishing = self._session.moves_to_finish()

    def _make_finishing_move(self) -> None:
        move, *rest = self._finishing
        self._play(move)
        self._finishing, self._next_move_at = rest, time.monotonic() + _SECONDS_PER_FINISHING_MOVE

    def _undo(self) -> None:
        self._session.undo()
        self._settle()

    def _deal(self, deal: Callable[[], None]) -> None:
        deal()
        self._motion.jump([])
        self._settle()

    def _toggle_rules(self) -> None:
        was_open = self._board and not self._board.rows
        rules = Advice(f"{rules_text(self._session.rules)}\n\n{_CONTROLS}")
        self._board = None if was_open else rules

    def _toggle_score(self) -> None:
        session = self._session
        if self._board and self._board.rows:
            self._board = None
        else:
            asked = session.records, session.rules, self._rivals, session.game_id
            self._await(self._workers["score"].submit(advice.score, *asked))

    def _ask_for(self, kind: Help, adviser: Callable[[Game], Advice]) -> None:
        self._session.note_help(kind)
        self._await(self._workers[kind].submit(adviser, self._session.game.clone()))

    def _ask_why(self) -> None:
        self._await(self._workers["solver"].submit(advice.why_lost, self._session.lost_game()))

    def _await(self, question: Future[Advice]) -> None:
        """Have `tick` show the answer when it comes, in place of that to any earlier question."""
        self._question, self._board, self._finishing = question, None, []
        self.message = "Thinking... The first time takes longer. You can play on."

    def _settle(self, *, drawn: bool = False) -> None:
        """Show the game as it now stands. An answer that is on its way is no longer wanted."""
        self._put_down(drawn=drawn)
        self.message, self._board, self._question, self._finishing = "", None, None, []

    def _put_down(self, *, drawn: bool = False) -> None:
        self._hand, self._last_click = None, (None, 0)
        self._motion.slide(self.resting(), drawn=drawn)

    def _try(self, action: Callable[[], None]) -> None:
        """Run an action, and show any error as a message."""
        try:
            action()
        except (CanfieldError, OSError) as error:  # the game may have moved on, and not been saved
            self._settle()
            self.message = sentence(str(error))


def _place_at(spots: list[Spot], point: Point) -> Place | None:
    """The pile under a point. The felt around and below a column belongs to it."""
    if spot := places.spot_at(spots, point):
        return spot.place
    for column in COLUMNS:
        lane = column.rect.inflate(2 * _SLACK, 2 * _SLACK)
        if lane.union(lane.move(0, places.HEIGHT)).collidepoint(point):
            return column
    return None


def _card_at(spots: list[Spot], point: Point) -> str | None:
    """The card picked up at a point: any card of a column, and the top one of another pile."""
    spot = places.spot_at(spots, point)
    if spot is None or spot.place == STOCK:
        return None
    return spot.card if spot.place in COLUMNS else top_of(spots, spot.place).card


def _move_onto(spots: list[Spot], card: str, place: Place | None) -> str | None:
    """The move that would put a card on a pile, legal or not; None if no move has that aim."""
    if place is None or place == run_from(spots, card)[0].place:
        return None
    if place in COLUMNS:
        return f"{card}-{top_of(spots, place).card or 'space'}"
    return f"{card}-home" if place.kind == "foundations" else None


def _ends_of(spots: list[Spot], move: str) -> list[Spot]:
    """The cards that a move would take, and the spot where it would put them."""
    if move == "draw":
        return [top_of(spots, STOCK)]
    card, _, target = move.partition("-")
    if target == "home":
        end = places.home_of(spots, card)
    else:
        host = None if target == "space" else target
        end = next(spot for spot in spots if spot.place in COLUMNS and spot.card == host)
    return [*run_from(spots, card), end]


def _draw_board(page: Page, content: Advice) -> None:
    """Show the text's first line as a title, then any rows, then the rest of the text."""
    page.panel(BOARD_COLOUR, BOARD, 10)
    area = BOARD.inflate(-44, -36)
    title, _, rest = content.text.partition("\n")
    y = write(page, title, area, GOLD).top + _ROW_HEIGHT // 2
    for number, (who, *figures) in enumerate(content.rows):
        colour = GOLD if number == 0 else CHALK if who.startswith(" ") else PAPER
        page.letter(who, 16, colour, (area.left, y), "topleft")
        for edge, figure in zip(_RIGHT_EDGES, figures, strict=False):
            page.letter(figure, 16, colour, (area.left + edge, y), "topright")
        y += min(_ROW_HEIGHT, _ROOM_FOR_ROWS // len(content.rows))
    write(page, rest, area.move(0, y - area.top))
