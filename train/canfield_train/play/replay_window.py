"""`canfield replay` in a window."""

import time

import pygame

from canfield_env.rendering.canvas import PAPER, Page
from canfield_env.rendering.places import message_area
from canfield_env.rendering.scene import write
from canfield_train.play.replay import Recording
from canfield_train.play.screen import Button, Point, Screen, is_press

_KEY_REPEAT_MS = 300, 60


class ReplayWindow(Screen):
    """Steps through a recording, by hand or at `speed` moves a second."""

    def __init__(self, recording: Recording, speed: int) -> None:
        super().__init__(
            recording,
            [
                Button("Back", (pygame.K_LEFT, pygame.K_b), lambda: self._step(-1)),
                Button("Next", (pygame.K_RIGHT, pygame.K_RETURN), lambda: self._step(1)),
                Button("Start", (pygame.K_HOME,), lambda: self._step(-len(recording.moves))),
                Button("End", (pygame.K_END,), lambda: self._step(len(recording.moves))),
                Button("Play/pause", (pygame.K_SPACE,), self._play_or_pause),
            ],
        )
        self._recording, self._seconds_per_move = recording, 1 / speed
        self._next_move_at: float | None = None

    def run(self) -> None:
        pygame.key.set_repeat(*_KEY_REPEAT_MS)
        super().run()

    def caption(self) -> str:
        return f"{self._recording.title}. {self._recording.progress}"

    def decorate(self, page: Page) -> None:
        write(page, self._recording.progress, message_area(self._recording.game.rules), PAPER)

    def tick(self) -> None:
        if self._next_move_at is not None and time.monotonic() >= self._next_move_at:
            self._step(1)
            if not self._recording.at_the_end:
                self._next_move_at = time.monotonic() + self._seconds_per_move

    def on_key(self, key: int) -> None:
        if key in (pygame.K_PAGEUP, pygame.K_PAGEDOWN):
            self._step(10 if key == pygame.K_PAGEDOWN else -10)

    def on_mouse(self, event: pygame.event.Event, point: Point) -> None:
        if is_press(event, pygame.BUTTON_LEFT) or is_press(event, pygame.BUTTON_WHEELDOWN):
            self._step(1)
        elif is_press(event, pygame.BUTTON_RIGHT) or is_press(event, pygame.BUTTON_WHEELUP):
            self._step(-1)

    def _step(self, moves: int) -> None:
        recording = self._recording
        recording.go_to(recording.at + moves)
        drawn = moves == 1 and recording.last_move == "draw"
        self._motion.slide(self.resting(), drawn=drawn)
        self._next_move_at, self._stale = None, True

    def _play_or_pause(self) -> None:
        self._next_move_at = time.monotonic() if self._next_move_at is None else None
