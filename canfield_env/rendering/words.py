"""Lines of text on the felt, in which cards and moves appear as the corners of cards."""

import re

import pygame

from canfield_env.cards import RANKS, SUITS
from canfield_env.rendering.canvas import CHALK, Colour, lettering, stamp
from canfield_env.rendering.cards import chip

_LINE_HEIGHT = 26
_SIZE = 16
_GAP = 5
_CARD = re.compile(rf"[{RANKS}][{SUITS}]")
_MOVE = re.compile(rf"\b({_CARD.pattern})-(home|space|{_CARD.pattern})\b")


def write(
    surface: pygame.Surface,
    text: str,
    area: pygame.Rect,
    colour: Colour = CHALK,
) -> pygame.Rect:
    """Write from the top of `area`, wrapping at its right edge. Returns the area below."""
    y = area.top + _LINE_HEIGHT // 2
    for line in _MOVE.sub(_in_words, text).splitlines():
        x = area.left
        for word in line.split():
            picture = chip(word) if _CARD.fullmatch(word) else lettering(word, _SIZE, colour)
            if x > area.left and x + picture.get_width() > area.right:
                x, y = area.left, y + _LINE_HEIGHT
            stamp(surface, picture, (x + picture.get_width() // 2, y))
            x += picture.get_width() + _GAP
        y += _LINE_HEIGHT
    return area.move(0, y - area.top - _LINE_HEIGHT // 3)


def _in_words(move: re.Match[str]) -> str:
    card, target = move.groups()
    return f"{card} " + {"home": "home", "space": "into a space"}.get(target, f"onto {target}")
