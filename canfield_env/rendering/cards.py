"""The pictures of single cards and of empty piles. Each is cached for its scale."""

from functools import lru_cache
from math import cos, sin, tau

import pygame

from canfield_env.game.piles import FACE_DOWN
from canfield_env.rendering.canvas import GOLD, NAVY, PAPER, Canvas, Colour, Page, Point, lettering
from canfield_env.rendering.places import (
    CARD_HEIGHT,
    CARD_WIDTH,
    INDEX_HEIGHT,
    INDEX_WIDTH,
    TAB_HEIGHT,
    TAB_WIDTH,
)

BLACK = (28, 30, 40)
RED = (200, 24, 44)
INKS = {"C": BLACK, "D": RED, "H": RED, "S": BLACK}

_CACHE_SIZE = 128  # the pack at two scales; a window that is being resized passes through many
_CORNER = 7
_EDGE = (150, 150, 146)
_LATTICE = (74, 108, 178)
_HALO = 8
_PIP_SIZE = 20
_FIELD_MIDDLE = (CARD_WIDTH / 2, 75)
_PIP_SPREAD = (24, 35)
_POINTS_PER_CURVE = 16


def _pairs(*heights: float) -> list[Point]:
    """Return the positions of a left and a right pip at each of these heights."""
    return [(side, height) for height in heights for side in (-1, 1)]


_PIPS: dict[str, list[Point]] = {
    "2": [(0, -1), (0, 1)],
    "3": [(0, -1), (0, 0), (0, 1)],
    "4": _pairs(-1, 1),
    "5": [*_pairs(-1, 1), (0, 0)],
    "6": _pairs(-1, 0, 1),
    "7": [*_pairs(-1, 0, 1), (0, -1 / 2)],
    "8": [*_pairs(-1, 0, 1), (0, -1 / 2), (0, 1 / 2)],
    "9": [*_pairs(-1, -1 / 3, 1 / 3, 1), (0, 0)],
    "T": [*_pairs(-1, -1 / 3, 1 / 3, 1), (0, -2 / 3), (0, 2 / 3)],
}


def rank_text(rank: str) -> str:
    return "10" if rank == "T" else rank


@lru_cache(maxsize=_CACHE_SIZE)
def card_picture(card: str, scale: float = 1) -> pygame.Surface:
    """Render the face of a card such as `7H`, or the back for `FACE_DOWN`."""
    if card == FACE_DOWN:
        return _back(scale)
    rank, suit = card[0], card[1]
    face = Page(_blank(CARD_WIDTH, CARD_HEIGHT, _CORNER, scale).finish(), scale)
    _write_index(face, card)
    if rank in _COURTS:
        face.stamp(_portrait(rank, suit, scale), _FIELD_MIDDLE)
    elif rank == "A":
        face.stamp(pip(suit, face.pixels(56)), (CARD_WIDTH / 2, 70))
    else:
        for across, down in _PIPS[rank]:
            shape = pygame.transform.flip(pip(suit, face.pixels(_PIP_SIZE)), False, down > 0)
            (x, y), (width, height) = _FIELD_MIDDLE, _PIP_SPREAD
            face.stamp(shape, (x + across * width, y + down * height))
    return face.surface


@lru_cache(maxsize=_CACHE_SIZE)
def chip(card: str, scale: float) -> pygame.Surface:
    """Render only a card's corner, to name the card in a line of text."""
    corner = Page(_blank(INDEX_WIDTH + 2, INDEX_HEIGHT + 2, 4, scale).finish(), scale)
    _write_index(corner, card)
    return corner.surface


@lru_cache(maxsize=_CACHE_SIZE)
def tab(card: str, scale: float) -> pygame.Surface:
    """Render the small label that names a covered card beside a squeezed column."""
    page = Page(_blank(TAB_WIDTH, TAB_HEIGHT, 3, scale).finish(), scale)
    write_small(page, card, (TAB_WIDTH / 2, TAB_HEIGHT / 2))
    return page.surface


def write_small(page: Page, card: str, centre: Point) -> None:
    """Write a card's rank and suit, small enough to fit on a tab."""
    (rank, suit), (x, y) = (card[0], card[1]), centre
    seam = x + (2 if rank == "T" else 0)
    page.letter(rank_text(rank), 13, INKS[suit], (seam, y + 1), "midright")
    page.stamp(pip(suit, page.pixels(10)), (seam + 0.5, y), "midleft")


def empty_place(scale: float) -> pygame.Surface:
    """Render the outline that marks a pile's place on the table."""
    canvas = Canvas(CARD_WIDTH, CARD_HEIGHT, PAPER, scale)
    canvas.box((0, 20, 10, 50), (0, 0, CARD_WIDTH, CARD_HEIGHT), _CORNER)
    canvas.box((*PAPER, 70), (0, 0, CARD_WIDTH, CARD_HEIGHT), _CORNER, outline=2)
    return canvas.finish()


@lru_cache(maxsize=2)
def shadow(scale: float) -> pygame.Surface:
    return _halo((0, 10, 5), {4: 10, 3: 20, 2: 34, 1: 52}, scale)


@lru_cache(maxsize=8)
def glow(colour: Colour, scale: float) -> pygame.Surface:
    """Render a ring of light that fits around a card."""
    return _halo(colour, {7: 24, 6: 50, 5: 90, 4: 150, 3: 255, -1: 0}, scale)


def _halo(colour: Colour, opacity_at: dict[int, int], scale: float) -> pygame.Surface:
    """Render nested outlines of a card, with an opacity for each distance from its edge."""
    canvas = Canvas(CARD_WIDTH + 2 * _HALO, CARD_HEIGHT + 2 * _HALO, colour, scale)
    for reach, opacity in opacity_at.items():
        box = _HALO - reach, _HALO - reach, CARD_WIDTH + 2 * reach, CARD_HEIGHT + 2 * reach
        canvas.box((*colour, opacity), box, _CORNER + reach)
    return canvas.finish()


def _blank(width: int, height: int, corner: int, scale: float) -> Canvas:
    """Start the picture of a blank card with rounded corners."""
    canvas = Canvas(width, height, _EDGE, scale)
    canvas.box(_EDGE, (0, 0, width, height), corner)
    canvas.box(PAPER, (1, 1, width - 2, height - 2), corner - 1)
    return canvas


def _write_index(face: Page, card: str) -> None:
    """Write the rank and the suit side by side, so that both show in a column and in a fan."""
    rank, suit, size = card[0], card[1], face.pixels(19)
    letters = lettering(rank_text(rank), size, INKS[suit])
    if letters.get_width() > size:
        letters = pygame.transform.smoothscale(letters, (size, letters.get_height()))
    face.stamp(letters, (14, 13))
    face.stamp(pip(suit, face.pixels(16)), (33, 12))


def _back(scale: float) -> pygame.Surface:
    canvas = _blank(CARD_WIDTH, CARD_HEIGHT, _CORNER, scale)
    canvas.box(NAVY, (5, 5, CARD_WIDTH - 10, CARD_HEIGHT - 10), 4)
    x, y = CARD_WIDTH / 2, CARD_HEIGHT / 2
    for across in range(-6, 7):
        for down in range(-6, 7):
            if (across + down) % 2 == 0:
                canvas.polygon(_LATTICE, _lozenge(x + 5 * across, y + 7.8 * down, 3.8, 6))
    canvas.box(GOLD, (8, 8, CARD_WIDTH - 16, CARD_HEIGHT - 16), 3, outline=1)
    for colour, size in ((NAVY, 32), (GOLD, 28), (NAVY, 26)):
        canvas.polygon(colour, _lozenge(x, y, size, size * 1.5))
    back = Page(canvas.finish(), scale)
    for suit, (across, down) in {"S": (0, -1), "H": (1, 0), "C": (0, 1), "D": (-1, 0)}.items():
        back.stamp(pip(suit, back.pixels(12), GOLD), (x + 11 * across, y + 16 * down))
    return back.surface


def _lozenge(x: float, y: float, across: float, down: float) -> list[Point]:
    return [(x, y - down), (x + across, y), (x, y + down), (x - across, y)]


# The suit symbols, as outlines in the square from -1 to 1.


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


# The portraits on the jack, the queen and the king. Here x counts from the frame's middle.

_FRAME_WIDTH, _FRAME_HEIGHT = 78, 96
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
        self.canvas = Canvas(_FRAME_WIDTH, _FRAME_HEIGHT, _BRASS, scale)
        self.canvas.box(_BACKDROPS[INKS[suit]], (0, 0, _FRAME_WIDTH, _FRAME_HEIGHT), 4)
        self.canvas.disc(PAPER, (_FRAME_WIDTH / 2, 42), 33)

    def shape(self, colour: Colour, points: list[Point]) -> None:
        self.canvas.polygon(colour, [(_FRAME_WIDTH / 2 + x, y) for x, y in points])

    def both_sides(self, colour: Colour, right_half: list[Point]) -> None:
        """Fill a symmetric shape, given the outline of its right half."""
        self.shape(colour, mirrored(right_half))

    def dots(self, colour: Colour, radius: float, *right_half: Point) -> None:
        for x, y in mirrored(list(right_half)):
            self.canvas.disc(colour, (_FRAME_WIDTH / 2 + x, y), radius)

    def strokes(self, colour: Colour, width: float, right_half: list[Point]) -> None:
        for side in (-1, 1):
            self.canvas.line(
                colour, [(_FRAME_WIDTH / 2 + side * x, y) for x, y in right_half], width
            )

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


_COURTS = {"J": _jack, "Q": _queen, "K": _king}


def _portrait(rank: str, suit: str, scale: float) -> pygame.Surface:
    """Render the framed portrait of a court card."""
    figure = _Figure(suit, scale)
    _COURTS[rank](figure)
    figure.dots(GOLD, 9, (0, 85))
    figure.dots(PAPER, 7.8, (0, 85))
    figure.canvas.box(_BRASS, (0, 0, _FRAME_WIDTH, _FRAME_HEIGHT), 4, outline=1.25)
    page = Page(figure.canvas.finish(), scale)
    page.stamp(pip(suit, page.pixels(12)), (_FRAME_WIDTH / 2, 85))
    return page.surface
