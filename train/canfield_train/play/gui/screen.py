"""What the windows of `play` and `replay` share: the event loop, buttons and sliding cards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import pygame

from canfield_env.rendering import window
from canfield_env.rendering.canvas import CHALK, GOLD, PAPER, Canvas, Page
from canfield_env.rendering.places import COLUMNS, FOUNDATIONS, SIDE
from canfield_train.play.gui.motion import Motion
from canfield_train.play.gui.pointing import Point
from canfield_train.play.warm_up import compile_moves

_FRAME_MS, _IDLE_MS = 16, 50
_BUTTON_HEIGHT, _BUTTON_GAP = 30, 5


class Button(NamedTuple):
    label: str
    keys: tuple[int, ...]
    action: Callable[[], None]


def button_rect(index: int) -> pygame.Rect:
    """Nine buttons fit at the foot of the side, three in a row."""
    width, pitch = (SIDE.width - 2 * _BUTTON_GAP) // 3, _BUTTON_HEIGHT + _BUTTON_GAP
    left = SIDE.left + index % 3 * (width + _BUTTON_GAP)
    top = SIDE.bottom + _BUTTON_GAP - (3 - index // 3) * pitch
    return pygame.Rect(left, top, width, _BUTTON_HEIGHT)


def draw_title(page: Page, title: str) -> None:
    """Between the foundations and the columns."""
    page.letter(title, 16, GOLD, FOUNDATIONS[0].rect.union(COLUMNS[-1].rect).center)


class Screen(ABC):
    def __init__(self, buttons: Sequence[Button]) -> None:
        self._buttons = buttons
        self._hovered: int | None = None
        self._motion = Motion()
        self._stale = True

    def run(self) -> None:
        """Until the window is closed or Q is pressed. The picture is redrawn only on a change."""
        compile_moves()  # before the window opens, as it could not answer meanwhile
        try:
            while True:
                if self._stale:
                    self._stale = self._motion.under_way
                    self._show()
                first = pygame.event.wait(_FRAME_MS if self._stale else _IDLE_MS)
                for event in [first, *pygame.event.get()]:
                    if event.type == pygame.QUIT or _key_of(event) == pygame.K_q:
                        return
                    self._handle(event)
                self._tick()
        finally:
            window.close()

    @abstractmethod
    def _picture(self, scale: float) -> tuple[Page, str]:
        """The picture without its buttons, and the window's title."""

    @abstractmethod
    def _tick(self) -> None:
        """Called many times a second."""

    @abstractmethod
    def _on_key(self, key: int) -> None:
        """A key that belongs to no button."""

    @abstractmethod
    def _on_mouse(self, event: pygame.event.Event, point: Point) -> None:
        """Anything but a press on a button."""

    def _show(self) -> None:
        page, title = self._picture(window.scale_to_fill())
        for index, button in enumerate(self._buttons):
            rect = button_rect(index)
            page.stamp(_plate(rect.size, index == self._hovered, page.scale), rect.center)
            page.letter(button.label, 14, PAPER, rect.center)
        window.show(page.surface, f"Canfield: {title}")

    def _handle(self, event: pygame.event.Event) -> None:
        self._stale |= event.type not in (pygame.NOEVENT, pygame.MOUSEMOTION)
        if (key := _key_of(event)) is not None:
            if button := next((each for each in self._buttons if key in each.keys), None):
                button.action()
            else:
                self._on_key(key)
        elif event.type in (pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP):
            point = window.point_in_picture(event.pos)
            under = [at for at in range(len(self._buttons)) if button_rect(at).collidepoint(point)]
            hovered = under[0] if under else None
            self._stale |= hovered != self._hovered
            self._hovered = hovered
            if under and is_press(event, pygame.BUTTON_LEFT):
                self._buttons[under[0]].action()
            else:
                self._on_mouse(event, point)


def is_press(event: pygame.event.Event, button: int) -> bool:
    return event.type == pygame.MOUSEBUTTONDOWN and event.button == button


def _key_of(event: pygame.event.Event) -> int | None:
    return event.key if event.type == pygame.KEYDOWN else None


@lru_cache(maxsize=4)
def _plate(size: tuple[int, int], lit: bool, scale: float) -> pygame.Surface:
    canvas = Canvas(*size, CHALK, scale)
    canvas.box((36, 132, 88) if lit else (10, 58, 40), (0, 0, *size), 8)
    canvas.box((96, 160, 124), (0, 0, *size), 8, outline=1.25)
    return canvas.finish()
