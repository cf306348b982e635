"""The pictures of single cards and of empty piles. Each is cached for its scale."""

from functools import lru_cache

import pygame

from canfield_env.game.piles import FACE_DOWN
from canfield_env.rendering.canvas import (
    GOLD,
    INKS,
    NAVY,
    PAPER,
    Canvas,
    Colour,
    Page,
    Point,
    lettering,
    pip,
)
from canfield_env.rendering.courts import COURTS, portrait
from canfield_env.rendering.places import (
    CARD_HEIGHT,
    CARD_WIDTH,
    INDEX_HEIGHT,
    INDEX_WIDTH,
    TAB_HEIGHT,
    TAB_WIDTH,
)

_CACHE_SIZE = 128  # the pack at two scales; a window that is being resized passes through many
_CORNER = 7
_EDGE = (150, 150, 146)
_LATTICE = (74, 108, 178)
_HALO = 8
_PIP_SIZE = 20
_FIELD_MIDDLE = (CARD_WIDTH / 2, 75)
_PIP_SPREAD = (24, 35)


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
    if rank in COURTS:
        face.stamp(portrait(rank, suit, scale), _FIELD_MIDDLE)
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
    """Render the shadow that goes under a card."""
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
