"""The portraits on the jack, the queen and the king. Here x counts from the frame's middle."""

import pygame

from canfield_env.rendering.canvas import (
    BLACK,
    GOLD,
    INKS,
    NAVY,
    PAPER,
    RED,
    Canvas,
    Colour,
    Page,
    Point,
    curve,
    mirrored,
    pip,
)

_WIDTH, _HEIGHT = 78, 96
_SKIN = (250, 214, 180)
_SHADED_SKIN = (226, 172, 136)
_BLUSH = (246, 184, 162)
_BRASS = (196, 142, 40)
_ERMINE = (255, 255, 255)
_BACKDROPS = {RED: (252, 232, 208), BLACK: (216, 228, 242)}
_ROBES = {RED: RED, BLACK: NAVY}
_HAIR = {"C": (96, 62, 40), "D": (214, 140, 52), "H": (150, 68, 36), "S": (52, 46, 58)}
_GREY_HAIR = (168, 168, 178)


class _Figure:
    """A portrait in progress, with the parts that all three courts share."""

    def __init__(self, suit: str, scale: float) -> None:
        self.robe, self.hair = _ROBES[INKS[suit]], _HAIR[suit]
        self.trim = NAVY if self.robe == RED else RED
        self.canvas = Canvas(_WIDTH, _HEIGHT, _BRASS, scale)
        self.canvas.box(_BACKDROPS[INKS[suit]], (0, 0, _WIDTH, _HEIGHT), 4)
        self.canvas.disc(PAPER, (_WIDTH / 2, 42), 33)

    def shape(self, colour: Colour, points: list[Point]) -> None:
        self.canvas.polygon(colour, [(_WIDTH / 2 + x, y) for x, y in points])

    def both_sides(self, colour: Colour, right_half: list[Point]) -> None:
        """Fill a symmetric shape, given the outline of its right half."""
        self.shape(colour, mirrored(right_half))

    def dots(self, colour: Colour, radius: float, *right_half: Point) -> None:
        for x, y in mirrored(list(right_half)):
            self.canvas.disc(colour, (_WIDTH / 2 + x, y), radius)

    def strokes(self, colour: Colour, width: float, right_half: list[Point]) -> None:
        for side in (-1, 1):
            self.canvas.line(colour, [(_WIDTH / 2 + side * x, y) for x, y in right_half], width)

    def body(self) -> None:
        self.both_sides(self.robe, [*curve((7, 63), (22, 66), (34, 70), (35, 95)), (0, 95)])
        self.both_sides(GOLD, [(14, 65), (12, 95)])
        self.both_sides(self.trim, [(11.5, 65), (9.5, 95)])
        self.dots(GOLD, 1.1, (19, 85), (24, 90), (29, 85), (24, 80), (18, 92), (30, 92))
        self.both_sides(_SHADED_SKIN, [(5, 54), *curve((6, 64), (5, 68), (2, 70), (0, 70))])

    def face(self) -> None:
        self.both_sides(_SKIN, [(0, 28), *curve((12.5, 28), (15, 52), (7, 60), (0, 60))])
        self.dots(_BLUSH, 2.6, (7.5, 48.5))
        self.dots(BLACK, 1.4, (5.3, 42.5))
        self.strokes(self.hair, 1, curve((2.8, 39), (4.5, 37.8), (6.5, 37.8), (8.6, 39.2)))
        self.strokes(_SHADED_SKIN, 1, curve((0, 49.4), (1, 49.4), (1.6, 49), (2, 48.2)))

    def lips(self) -> None:
        self.both_sides(RED, [(0, 53), *curve((3.6, 52.4), (2.6, 54.6), (1, 55.2), (0, 55.2))])

    def circlet(self, reach: float) -> None:
        self.both_sides(_BRASS, [(reach, 26), (reach, 32)])
        self.dots(self.robe, 1.7, (0, 29))
        self.dots(_ERMINE, 1.2, (5.5, 29), (11, 29))


def _jack(figure: _Figure) -> None:
    figure.both_sides(figure.hair, [*curve((13, 28), (19, 38), (21, 54), (14, 56)), (0, 56)])
    figure.body()
    figure.both_sides(_ERMINE, [(0, 69), (7, 61), (18, 66), (9, 75)])
    figure.face()
    figure.lips()
    figure.both_sides(
        figure.hair, [(0, 28), (14, 28), *curve((13, 42), (11, 35), (6, 35), (0, 34))]
    )
    feather = curve((6, 24), (8, 8), (22, 4), (33, 6), (28, 12), (24, 22), (6, 24))
    cap = curve((15, 29), (26, 18), (4, 11), (-8, 15), (-22, 18), (-26, 28), (-14, 30))
    figure.shape(figure.robe, cap)
    figure.shape(GOLD, feather)
    figure.shape(_BRASS, curve((6, 24), (13, 15), (20, 10), (31, 7), (20, 11), (14, 17), (6, 25)))
    figure.both_sides(figure.trim, [(15, 26), (14.5, 31)])
    figure.dots(GOLD, 1.1, (0, 28.5), (5, 28.5), (10, 28.5))


def _queen(figure: _Figure) -> None:
    locks = curve((12, 26), (22, 34), (15, 48), (22, 58), (27, 66), (20, 72), (0, 72))
    figure.both_sides(figure.hair, locks)
    figure.body()
    figure.both_sides(_SKIN, [(5, 63), *curve((13, 65), (12, 72), (5, 76), (0, 76))])
    figure.dots(_BRASS, 1.3, (0, 71), (3, 70.2), (5.4, 68.2), (7, 65.6))
    figure.face()
    figure.lips()
    figure.both_sides(
        figure.hair, [(0, 27), (14, 27), *curve((13, 46), (12, 37), (4, 37), (0, 32))]
    )
    figure.dots(GOLD, 1.7, (13, 51))
    figure.both_sides(GOLD, [(0, 12), (4, 22), (9, 15), (11, 23), (17, 19), (13.5, 28)])
    figure.dots(figure.robe, 1.9, (0, 11), (9, 14.5), (17, 18.5))
    figure.circlet(13.5)


def _king(figure: _Figure) -> None:
    figure.hair = _GREY_HAIR
    figure.both_sides(figure.hair, [*curve((13, 28), (18, 38), (22, 56), (15, 60)), (0, 60)])
    figure.body()
    figure.both_sides(
        _ERMINE, curve((8, 61), (18, 63), (27, 66), (30, 73), (22, 78), (8, 77), (0, 74))
    )
    figure.dots(BLACK, 0.9, (13, 72), (18, 68), (23, 72.5))
    figure.face()
    beard = curve((0, 52), (6, 52), (11, 51), (13, 43), (16, 58), (8, 68), (0, 73))
    figure.both_sides(figure.hair, beard)
    figure.lips()
    moustache = curve((0, 50), (4, 48.5), (6, 53), (11, 52), (8, 57), (3, 54), (0, 52.6))
    figure.both_sides(_ERMINE, moustache)
    figure.both_sides(figure.robe, [*curve((0, 11), (10, 11), (16, 15), (14, 27)), (0, 27)])
    figure.both_sides(GOLD, [(0, 8), (5, 21), (10, 13), (12.5, 21), (20, 12), (15, 28)])
    figure.dots(_BRASS, 2, (0, 7), (20, 11.5))
    figure.circlet(15)


COURTS = {"J": _jack, "Q": _queen, "K": _king}


def portrait(rank: str, suit: str, scale: float) -> pygame.Surface:
    """Render the framed portrait of a court card."""
    figure = _Figure(suit, scale)
    COURTS[rank](figure)
    figure.dots(GOLD, 9, (0, 85))
    figure.dots(PAPER, 7.8, (0, 85))
    figure.canvas.box(_BRASS, (0, 0, _WIDTH, _HEIGHT), 4, outline=1.25)
    page = Page(figure.canvas.finish(), scale)
    page.stamp(pip(suit, page.pixels(12)), (_WIDTH / 2, 85))
    return page.surface
