"""Lines of text on the felt, in which each card that is named appears as its corner."""

import re

import pygame

from canfield_env.cards import RANKS, SUITS
from canfield_env.drawing.canvas import CHALK, Colour, lettering, stamp
from canfield_env.drawing.cards import chip

_LINE_HEIGHT = 26
_SIZE = 16
_GAP = 5
_CARD = re.compile(rf"[{RANKS}][{SUITS}]")


def write(surface: pygame.Surface, text: str, area: pygame.Rect, colour: Colour = CHALK) -> None:
    """Write from the top of `area`, wrapping at its right edge."""
    y = area.top + _LINE_HEIGHT // 2
    for line in text.splitlines():
        x = area.left
        for word in line.split():
            picture = chip(word) if _CARD.fullmatch(word) else lettering(word, _SIZE, colour)
            if x > area.left and x + picture.get_width() > area.right:
                x, y = area.left, y + _LINE_HEIGHT
            stamp(surface, picture, (x + picture.get_width() // 2, y))
            x += picture.get_width() + _GAP
        y += _LINE_HEIGHT


def move_in_words(move: str) -> str:
    card, _, target = move.partition("-")
    if not target:
        return move
    return f"{card} " + {"home": "home", "space": "into a space"}.get(target, f"onto {target}")
