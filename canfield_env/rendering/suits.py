"""The four suit shapes, as outlines in the square from -1 to 1."""

from functools import lru_cache
from math import cos, sin, tau

import pygame

from canfield_env.rendering.canvas import BLACK, RED, Canvas, Colour, Point, curve, mirrored

INKS = {"C": BLACK, "D": RED, "H": RED, "S": BLACK}


def _leaf(x: float, y: float) -> list[Point]:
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
    """A suit's shape, `size` pixels high, in its own ink unless given another."""
    ink, half = colour or INKS[suit], size / 2
    canvas = Canvas(size, size, ink)
    for outline in _OUTLINES[suit]:
        canvas.polygon(
            ink, [(half + x * (half - 0.2), half + y * (half - 0.2)) for x, y in outline]
        )
    return canvas.finish()
