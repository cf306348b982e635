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
_POINTS_A_CURVE = 16


class Canvas:
    """A drawing made large and then shrunk, as pygame fills no shape with smooth edges."""

    def __init__(self, width: int, height: int, edge: Colour) -> None:
        """`edge` is the colour of the drawing's outline, which the clear pixels blend into."""
        self._size = width, height
        self._surface = pygame.Surface(_large(self._size), pygame.SRCALPHA)
        self._surface.fill((*edge[:3], 0))

    def polygon(self, colour: Colour, points: Iterable[Point]) -> None:
        pygame.draw.polygon(self._surface, colour, [_large(point) for point in points])

    def line(self, colour: Colour, points: Iterable[Point], width: float) -> None:
        large = [_large(point) for point in points]
        pygame.draw.lines(self._surface, colour, False, large, round(width * _OVERSAMPLING))

    def disc(self, colour: Colour, centre: Point, radius: float) -> None:
        pygame.draw.circle(self._surface, colour, _large(centre), radius * _OVERSAMPLING)

    def box(self, colour: Colour, box: Box, radius: float = 0, outline: float = 0) -> None:
        """A rounded rectangle: filled, or only an `outline` so wide."""
        pygame.draw.rect(self._surface, colour, _large(box), *_large((outline, radius)))

    def finish(self) -> pygame.Surface:
        return pygame.transform.smoothscale(self._surface, self._size)


def _large(lengths: Iterable[float]) -> tuple[int, ...]:
    return tuple(round(length * _OVERSAMPLING) for length in lengths)


def curve(*points: Point) -> list[Point]:
    """Cubic Bézier curves, end to end: a start, then two controls and an end for each."""
    path = [points[0]]
    for first in range(0, len(points) - 1, 3):
        a, b, c, d = (complex(*point) for point in points[first : first + 4])
        for step in range(1, _POINTS_A_CURVE + 1):
            t = step / _POINTS_A_CURVE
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


def stamp(surface: pygame.Surface, picture: pygame.Surface, centre: Point) -> None:
    """Paint `picture` with its middle at `centre`."""
    surface.blit(picture, picture.get_rect(center=(round(centre[0]), round(centre[1]))))
