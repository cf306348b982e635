"""What the windows of `play` and `replay` share: the event loop, buttons and sliding cards."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import pygame

from canfield_env.deals import split_deals
from canfield_env.engine.state import card_on
from canfield_env.engine.stock import draws_per_pass
from canfield_env.game.game import Game, engine_state
from canfield_env.game.piles import FACE_DOWN
from canfield_env.rendering import window
from canfield_env.rendering.canvas import CHALK, GOLD, PAPER, Canvas, Colour, Page
from canfield_env.rendering.places import COLUMNS, FOUNDATIONS, SIDE, STOCK, WASTE, Spot, spots_of
from canfield_env.rendering.scene import base_suit_of, moved, render_spots
from canfield_train.play.advice import has_no_way_forward
from canfield_train.play.replay import Recording
from canfield_train.play.session import Session

Point = tuple[int, int]

_FRAME_MS, _IDLE_MS = 16, 50
_BUTTON_HEIGHT, _BUTTON_GAP = 30, 5
_SLIDE_SECONDS = 0.16


class Button(NamedTuple):
    label: str
    keys: tuple[int, ...]
    action: Callable[[], None]


def button_rect(index: int) -> pygame.Rect:
    """Where a button is. Nine fit at the foot of the side panel, three in a row."""
    width, pitch = (SIDE.width - 2 * _BUTTON_GAP) // 3, _BUTTON_HEIGHT + _BUTTON_GAP
    left = SIDE.left + index % 3 * (width + _BUTTON_GAP)
    top = SIDE.bottom + _BUTTON_GAP - (3 - index // 3) * pitch
    return pygame.Rect(left, top, width, _BUTTON_HEIGHT)


class Motion:
    """Cards sliding from one position to the next."""

    def __init__(self, spots: list[Spot]) -> None:
        self.spots = spots
        """Where the cards will come to rest. Clicks go by these, so that they need not wait."""
        self._starts: dict[str | None, tuple[int, int]] = {}
        self._began = 0.0

    @property
    def under_way(self) -> bool:
        return bool(self._starts) and time.monotonic() - self._began < _SLIDE_SECONDS

    def jump(self, spots: list[Spot]) -> None:
        self.spots, self._starts = spots, {}

    def slide(self, spots: list[Spot], *, drawn: bool = False) -> None:
        """Start sliding to `spots`. After a draw, the waste's new cards come from the stock."""
        known = {spot.card: spot.rect.topleft for spot in spots}
        if drawn:
            known |= {spot.card: STOCK.rect.topleft for spot in spots if spot.place == WASTE}
        known |= {spot.card: spot.rect.topleft for spot in self.now()}
        self.spots, self._began = spots, time.monotonic()
        self._starts = {
            spot.card: known[spot.card]
            for spot in spots
            if spot.card not in (None, FACE_DOWN) and known[spot.card] != spot.rect.topleft
        }

    def now(self) -> list[Spot]:
        """The cards as they lie at this moment, with the moving ones on top."""
        if not self.under_way:
            return self.spots
        left = (1 - (time.monotonic() - self._began) / _SLIDE_SECONDS) ** 2
        moving = [
            spot._replace(rect=spot.rect.move((pygame.Vector2(start) - spot.rect.topleft) * left))
            for spot in self.spots
            if (start := self._starts.get(spot.card))
        ]
        return [spot for spot in self.spots if spot.card not in self._starts] + moving


class Screen(ABC):
    """A window with a game's cards and title, and buttons."""

    def __init__(self, shown: Session | Recording, buttons: Sequence[Button]) -> None:
        self._shown, self._buttons = shown, buttons
        self._hovered: int | None = None
        self._motion = Motion(self.resting())
        self._stale = True

    def run(self) -> None:
        """Handle events until the window is closed or Q is pressed. Redraw only on a change."""
        _compile_moves()  # before the window opens, as it could not answer meanwhile
        try:
            while True:
                if self._stale:
                    self._stale = self._motion.under_way
                    self.show()
                first = pygame.event.wait(_FRAME_MS if self._stale else _IDLE_MS)
                for event in [first, *pygame.event.get()]:
                    if event.type == pygame.QUIT or _key_of(event) == pygame.K_q:
                        return
                    self.handle(event)
                self.tick()
        finally:
            window.close()

    @abstractmethod
    def decorate(self, page: Page) -> None:
        """Render all else that goes on the page, apart from the buttons."""

    @abstractmethod
    def tick(self) -> None:
        """Do whatever is due by now. This is called many times a second."""

    @abstractmethod
    def on_key(self, key: int) -> None:
        """Handle a key that belongs to no button."""

    @abstractmethod
    def on_mouse(self, event: pygame.event.Event, point: Point) -> None:
        """Handle a mouse event that is not a press on a button."""

    def caption(self) -> str:
        return self._shown.title

    def resting(self) -> list[Spot]:
        """Where the cards of the position lie once they have stopped sliding."""
        game = self._shown.game
        return spots_of(game.layout(), base_suit_of(game))

    def marks(self) -> list[tuple[Spot, Colour]]:
        """The spots that glow, with their colours."""
        moves = self._shown.game.moves
        return [(spot, GOLD) for spot in moved(self._motion.spots, moves[-1] if moves else None)]

    def picture(self, scale: float) -> Page:
        page = render_spots(self._shown.game.layout(), self._motion.now(), self.marks(), scale)
        page.letter(self._shown.title, 16, GOLD, FOUNDATIONS[0].rect.union(COLUMNS[-1].rect).center)
        self.decorate(page)
        return page

    def show(self) -> None:
        page = self.picture(window.scale_to_fill())
        for index, button in enumerate(self._buttons):
            rect = button_rect(index)
            page.stamp(_button_face(rect.size, index == self._hovered, page.scale), rect.center)
            page.letter(button.label, 14, PAPER, rect.center)
        window.show(page.surface, f"Canfield: {self.caption()}")

    def handle(self, event: pygame.event.Event) -> None:
        """Pass an event to its button, or else to the subclass."""
        self._stale |= event.type not in (pygame.NOEVENT, pygame.MOUSEMOTION)
        if (key := _key_of(event)) is not None:
            if button := next((each for each in self._buttons if key in each.keys), None):
                button.action()
            else:
                self.on_key(key)
        elif event.type in (pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
            point = window.point_in_picture(event.pos)
            under = [at for at in range(len(self._buttons)) if button_rect(at).collidepoint(point)]
            hovered = under[0] if under else None
            self._stale |= hovered != self._hovered
            self._hovered = hovered
            if under and is_press(event, pygame.BUTTON_LEFT):
                self._buttons[under[0]].action()
            else:
                self.on_mouse(event, point)


def is_press(event: pygame.event.Event, button: int) -> bool:
    return event.type == pygame.MOUSEBUTTONDOWN and event.button == button


def _key_of(event: pygame.event.Event) -> int | None:
    return event.key if event.type == pygame.KEYDOWN else None


@lru_cache(maxsize=4)
def _button_face(size: tuple[int, int], lit: bool, scale: float) -> pygame.Surface:
    canvas = Canvas(*size, CHALK, scale)
    canvas.box((36, 132, 88) if lit else (10, 58, 40), (0, 0, *size), 8)
    canvas.box((96, 160, 124), (0, 0, *size), 8, outline=1.25)
    return canvas.finish()


def _compile_moves() -> None:
    """Compile each kernel that dealing, moving and showing a position need."""
    game = Game(split_deals("validation", 1).deal_at(0))
    for _ in range(draws_per_pass(game.rules.draw)):
        game.play("draw")
    has_no_way_forward(game)
    card_on(engine_state(game)[0], 0)  # which a layout first calls at a column of two cards
