"""Pictures of single cards, and of the places where they lie. Each is drawn once."""

from functools import cache

import pygame

from canfield_env.game.piles import FACE_DOWN
from canfield_env.rendering.canvas import (
    GOLD,
    NAVY,
    PAPER,
    Canvas,
    Colour,
    Point,
    lettering,
    stamp,
)
from canfield_env.rendering.courts import COURTS, portrait
from canfield_env.rendering.places import CARD_HEIGHT, CARD_WIDTH, INDEX_HEIGHT, INDEX_WIDTH
from canfield_env.rendering.suits import INKS, pip

_CORNER = 7
_EDGE = (150, 150, 146)
_LATTICE = (74, 108, 178)
_HALO = 8
_PIP_SIZE = 20
_FIELD_MIDDLE = (CARD_WIDTH / 2, 75)
_PIP_SPREAD = (24, 35)


def _pairs(*heights: float) -> list[Point]:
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


@cache
def card_picture(card: str) -> pygame.Surface:
    if card == FACE_DOWN:
        return _back()
    rank, suit = card[0], card[1]
    face = _blank(CARD_WIDTH, CARD_HEIGHT, _CORNER).finish()
    _write_index(face, card)
    if rank in COURTS:
        stamp(face, portrait(rank, suit), _FIELD_MIDDLE)
    elif rank == "A":
        stamp(face, pip(suit, 56), (CARD_WIDTH / 2, 70))
    else:
        for across, down in _PIPS[rank]:
            shape = pygame.transform.flip(pip(suit, _PIP_SIZE), False, down > 0)
            (x, y), (width, height) = _FIELD_MIDDLE, _PIP_SPREAD
            stamp(face, shape, (x + across * width, y + down * height))
    return face


@cache
def chip(card: str) -> pygame.Surface:
    """A card's corner alone, to name it in a line of text."""
    picture = _blank(INDEX_WIDTH + 2, INDEX_HEIGHT + 2, 4).finish()
    _write_index(picture, card)
    return picture


@cache
def empty_place() -> pygame.Surface:
    canvas = Canvas(CARD_WIDTH, CARD_HEIGHT, PAPER)
    canvas.box((0, 20, 10, 50), (0, 0, CARD_WIDTH, CARD_HEIGHT), _CORNER)
    canvas.box((*PAPER, 70), (0, 0, CARD_WIDTH, CARD_HEIGHT), _CORNER, outline=2)
    return canvas.finish()


@cache
def shadow() -> pygame.Surface:
    return _halo((0, 10, 5), {4: 10, 3: 20, 2: 34, 1: 52}, hollow=False)


@cache
def glow(colour: Colour) -> pygame.Surface:
    """A ring of light that fits around a card."""
    return _halo(colour, {7: 24, 6: 50, 5: 90, 4: 150, 3: 255}, hollow=True)


def _halo(colour: Colour, opacity_at: dict[int, int], hollow: bool) -> pygame.Surface:
    canvas = Canvas(CARD_WIDTH + 2 * _HALO, CARD_HEIGHT + 2 * _HALO, colour)
    for reach, opacity in (opacity_at | ({-1: 0} if hollow else {})).items():
        box = _HALO - reach, _HALO - reach, CARD_WIDTH + 2 * reach, CARD_HEIGHT + 2 * reach
        canvas.box((*colour, opacity), box, _CORNER + reach)
    return canvas.finish()


def _blank(width: int, height: int, corner: int) -> Canvas:
    canvas = Canvas(width, height, _EDGE)
    canvas.box(_EDGE, (0, 0, width, height), corner)
    canvas.box(PAPER, (1, 1, width - 2, height - 2), corner - 1)
    return canvas


def _write_index(face: pygame.Surface, card: str) -> None:
    """Rank and suit side by side, so that both show in a column and in the waste's fan."""
    rank, suit = card[0], card[1]
    letters = lettering(rank_text(rank), 19, INKS[suit])
    if letters.get_width() > 19:
        letters = pygame.transform.smoothscale(letters, (19, letters.get_height()))
    stamp(face, letters, (14, 13))
    stamp(face, pip(suit, 16), (33, 12))


def _back() -> pygame.Surface:
    canvas = _blank(CARD_WIDTH, CARD_HEIGHT, _CORNER)
    canvas.box(NAVY, (5, 5, CARD_WIDTH - 10, CARD_HEIGHT - 10), 4)
    x, y = CARD_WIDTH / 2, CARD_HEIGHT / 2
    for across in range(-6, 7):
        for down in range(-6, 7):
            if (across + down) % 2 == 0:
                canvas.polygon(_LATTICE, _lozenge(x + 5 * across, y + 7.8 * down, 3.8, 6))
    canvas.box(GOLD, (8, 8, CARD_WIDTH - 16, CARD_HEIGHT - 16), 3, outline=1)
    for colour, size in ((NAVY, 32), (GOLD, 28), (NAVY, 26)):
        canvas.polygon(colour, _lozenge(x, y, size, size * 1.5))
    back = canvas.finish()
    for suit, (across, down) in {"S": (0, -1), "H": (1, 0), "C": (0, 1), "D": (-1, 0)}.items():
        stamp(back, pip(suit, 12, GOLD), (x + 11 * across, y + 16 * down))
    return back


def _lozenge(x: float, y: float, across: float, down: float) -> list[Point]:
    return [(x, y - down), (x + across, y), (x, y + down), (x - across, y)]
