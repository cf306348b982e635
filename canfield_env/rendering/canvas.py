"""Colours, text, smooth shapes and the suit symbols. None needs a display or a system font."""

from collections.abc import Iterable
from functools import lru_cache
from math import cos, sin, tau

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
INKS = {"C": BLACK, "D": RED, "H": RED, "S": BLACK}

_OVERSAMPLING = 4
_POINTS_PER_CURVE = 16


class Page:
    """A surface on which pictures and text are placed.

    Positions and sizes are given in *units*, which are the pixels of the 960 x 720 picture. The
    surface has `scale` pixels to the unit.
    """

    def __init__(self, surface: pygame.Surface, scale: float) -> None:
        self.surface, self.scale = surface, scale

    def pixels(self, length: float) -> int:
        """Convert a length from units to pixels."""
        return round(length * self.scale)

    def stamp(self, picture: pygame.Surface, point: Point, anchor: str = "center") -> None:
        """Paint a picture of the same scale, with that `anchor` of its rectangle at `point`."""
        place = {anchor: (self.pixels(point[0]), self.pixels(point[1]))}
        self.surface.blit(picture, picture.get_rect(**place))

    def letter(
        self, text: str, size: int, colour: Colour, point: Point, anchor: str = "center"
    ) -> None:
        """Write one line of text, with that `anchor` of its rectangle at `point`."""
        self.stamp(lettering(text, self.pixels(size), colour), point, anchor)

    def panel(self, colour: Colour, area: pygame.Rect, radius: int) -> None:
        """Fill a rectangle with rounded corners."""
        box = [self.pixels(length) for length in area]
        pygame.draw.rect(self.surface, colour, box, border_radius=self.pixels(radius))


class Canvas:
    """A picture with smooth edges, which pygame's own shapes lack.

    Shapes are painted on an enlarged surface, and `finish` shrinks it.
    """

    def __init__(self, width: int, height: int, edge: Colour, scale: float = 1) -> None:
        """Start a clear picture. `edge` is the colour that its outline will blend into."""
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
        """Paint a rounded rectangle: filled, or only an `outline` of that width."""
        pygame.draw.rect(self._surface, colour, self._large(box), *self._large((outline, radius)))

    def finish(self) -> pygame.Surface:
        """Return the picture at its final size."""
        return pygame.transform.smoothscale(self._surface, self._size)

    def _large(self, lengths: Iterable[float]) -> tuple[int, ...]:
        return tuple(round(length * self._zoom) for length in lengths)


def curve(*points: Point) -> list[Point]:
    """Return points along cubic Bézier curves that are joined end to end.

    The arguments are a start, and then two control points and an end for each curve.
    """
    path = [points[0]]
    for first in range(0, len(points) - 1, 3):
        a, b, c, d = (complex(*point) for point in points[first : first + 4])
        for step in range(1, _POINTS_PER_CURVE + 1):
            t = step / _POINTS_PER_CURVE
            at = (1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d
            path.append((at.real, at.imag))
    return path


def mirrored(right_half: list[Point]) -> list[Point]:
    """Return the whole outline of a shape that is symmetric about x = 0."""
    return right_half + [(-x, y) for x, y in reversed(right_half)]


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, colour: Colour = CHALK) -> pygame.Surface:
    """Render text in the font that pygame ships.

    The font is loaded each time, as `pygame.quit` would free one that was kept.
    """
    pygame.font.init()
    return pygame.font.Font(pygame.font.get_default_font(), size).render(text, True, colour)


# The suit symbols, as outlines in the square from -1 to 1.


def _leaf(x: float, y: float) -> list[Point]:
    """Return the outline of one round leaf of a club."""
    return [(x + 0.45 * cos(tau * n / 40), y + 0.45 * sin(tau * n / 40)) for n in range(40)]


_STEM = mirrored(curve((0.06, 0), (0.06, 0.6), (0.16, 0.84), (0.38, 1)))
_CLUB_MIDDLE = [(0, -0.4), (0.35, 0.25), (-0.35, 0.25)]
_DIAMOND = curve((0, -1), (0.2, -0.65), (0.5, -0.28), (0.8, 0), (0.5, 0.28), (0.2, 0.65), (0, 1))
_HEART = curve(
    (0, -0.5), (0.12, -1.12), (0.95, -1.1), (0.95, -0.38), (0.95, 0.12), (0.3, 0.5), (0, 1)
)
_SPADE = curve(
    (0, -1), (0.3, -0.55), (0.88, -0.25), (0.88, 0.22), (0.88, 0.76), (0.18, 0.82), (0, 0.3)
)
_OUTLINES = {
    "C": [_leaf(0, -0.54), _leaf(-0.52, 0.2), _leaf(0.52, 0.2), _CLUB_MIDDLE, _STEM],
    "D": [mirrored(_DIAMOND)],
    "H": [mirrored(_HEART)],
    "S": [mirrored(_SPADE), _STEM],
}


@lru_cache(maxsize=128)
def pip(suit: str, size: int, colour: Colour | None = None) -> pygame.Surface:
    """Render a suit's symbol, `size` pixels high, in its own colour unless given another."""
    ink, half = colour or INKS[suit], size / 2
    canvas = Canvas(size, size, ink)
    for outline in _OUTLINES[suit]:
        canvas.polygon(
            ink, [(half + x * (half - 0.2), half + y * (half - 0.2)) for x, y in outline]
        )
    return canvas.finish()
