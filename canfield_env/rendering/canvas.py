"""Colours, lettering and smooth shapes. Nothing here needs a display or a system font."""

from collections.abc import Iterable
from functools import lru_cache

import pygame

Colour = tuple[int, ...]
Point = tuple[float, float]
Box = tuple[float, float, float, float]

PAPER = (253, 251, 245)
BLACK = (28, 30, 40)
RED = (200, 24, 44)
NAVY = (30, 58, 122)
GOLD = (240, 190, 70)
CHALK = (214, 236, 220)

_OVERSAMPLING = 4
_POINTS_PER_CURVE = 16


class Page:
    """A picture with `scale` pixels to the unit. All places and sizes are given in units."""

    def __init__(self, surface: pygame.Surface, scale: float) -> None:
        self.surface, self.scale = surface, scale

    def pixels(self, length: float) -> int:
        return round(length * self.scale)

    def stamp(self, picture: pygame.Surface, point: Point, anchor: str = "center") -> None:
        """Paint a picture of this scale, with that `anchor` of its rectangle at `point`."""
        place = {anchor: (self.pixels(point[0]), self.pixels(point[1]))}
        self.surface.blit(picture, picture.get_rect(**place))

    def letter(
        self, text: str, size: int, colour: Colour, point: Point, anchor: str = "center"
    ) -> None:
        self.stamp(lettering(text, self.pixels(size), colour), point, anchor)

    def panel(self, colour: Colour, area: pygame.Rect, radius: int) -> None:
        box = [self.pixels(length) for length in area]
        pygame.draw.rect(self.surface, colour, box, border_radius=self.pixels(radius))


class Canvas:
    """A drawing made large and then shrunk, as pygame fills no shape with smooth edges."""

    def __init__(self, width: int, height: int, edge: Colour, scale: float = 1) -> None:
        """`edge` is the colour of the drawing's outline, which the clear pixels blend into."""
        self._size = round(width * scale), round(height * scale)
        # Shrinking by anything but a power of two would leave the cards slightly see-through.
        times = _OVERSAMPLING if scale < 2 else _OVERSAMPLING // 2
        self._zoom = scale * times
        self._surface = pygame.Surface([side * times for side in self._size], pygame.SRCALPHA)
        self._surface.fill((*edge[:3], 0))

    def polygon(self, colour: Colour, points: Iterable[Point]) -> None:
        pygame.draw.polygon(self._surface, colour, [self._large(point) for point in points])

    def line(self, colour: Colour, points: Iterable[Point], width: float) -> None:
        large = [self._large(point) for point in points]
        pygame.draw.lines(self._surface, colour, False, large, round(width * self._zoom))

    def disc(self, colour: Colour, centre: Point, radius: float) -> None:
        pygame.draw.circle(self._surface, colour, self._large(centre), radius * self._zoom)

    def box(self, colour: Colour, box: Box, radius: float = 0, outline: float = 0) -> None:
        """A rounded rectangle: filled, or only an `outline` so wide."""
        pygame.draw.rect(self._surface, colour, self._large(box), *self._large((outline, radius)))

    def finish(self) -> pygame.Surface:
        return pygame.transform.smoothscale(self._surface, self._size)

    def _large(self, lengths: Iterable[float]) -> tuple[int, ...]:
        return tuple(round(length * self._zoom) for length in lengths)


def curve(*points: Point) -> list[Point]:
    """Cubic Bézier curves, end to end: a start, then two controls and an end for each."""
    path = [points[0]]
    for first in range(0, len(points) - 1, 3):
        a, b, c, d = (complex(*point) for point in points[first : first + 4])
        for step in range(1, _POINTS_PER_CURVE + 1):
            t = step / _POINTS_PER_CURVE
            at = (1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d
            path.append((at.real, at.imag))
    return path


def mirrored(right_half: list[Point]) -> list[Point]:
    """The outline of a shape that is symmetric about x = 0."""
    return right_half + [(-x, y) for x, y in reversed(right_half)]


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, colour: Colour = CHALK) -> pygame.Surface:
    """Text in the font that pygame ships. The font is not kept, as `pygame.quit` would free it."""
    pygame.font.init()
    return pygame.font.Font(pygame.font.get_default_font(), size).render(text, True, colour)
