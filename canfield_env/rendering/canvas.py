"""Colours, text and smooth shapes. None needs a display or a system font."""

from collections.abc import Iterable
from functools import lru_cache

import pygame

Colour = tuple[int, ...]
Point = tuple[float, float]

PAPER = (253, 251, 245)
NAVY = (30, 58, 122)
GOLD = (240, 190, 70)
CHALK = (214, 236, 220)

_OVERSAMPLING = 4


class Page:
    """A surface on which pictures and text are placed.

    Positions and sizes are given in *units*, which are the pixels of the 960 x 720 picture. The
    surface has `scale` pixels to the unit.
    """

    def __init__(self, surface: pygame.Surface, scale: float) -> None:
        self.surface, self.scale = surface, scale

    def pixels(self, length: float) -> int:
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

    def box(
        self, colour: Colour, box: Iterable[float], radius: float = 0, outline: float = 0
    ) -> None:
        """Paint a rounded rectangle: filled, or only an `outline` of that width."""
        pygame.draw.rect(self._surface, colour, self._large(box), *self._large((outline, radius)))

    def finish(self) -> pygame.Surface:
        return pygame.transform.smoothscale(self._surface, self._size)

    def _large(self, lengths: Iterable[float]) -> tuple[int, ...]:
        return tuple(round(length * self._zoom) for length in lengths)


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, colour: Colour = CHALK) -> pygame.Surface:
    """Render text in the font that pygame ships.

    The font is loaded each time, as `pygame.quit` would free one that was kept.
    """
    pygame.font.init()
    return pygame.font.Font(pygame.font.get_default_font(), size).render(text, True, colour)
