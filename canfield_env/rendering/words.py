"""Lines of text on the felt, in which cards and moves appear as the corners of cards."""

import re

import pygame

from canfield_env.cards import RANKS, SUITS
from canfield_env.rendering.canvas import CHALK, Colour, Page, lettering
from canfield_env.rendering.cards import chip

_LINE_HEIGHT = 25
_SIZE = 16
_GAP = 5
_CARD = re.compile(rf"[{RANKS}][{SUITS}]")
_MOVE = re.compile(rf"\b({_CARD.pattern})-(home|space|{_CARD.pattern})\b")
_MARK_AFTER_A_CARD = re.compile(rf"\b({_CARD.pattern})[.,:]")


def write(page: Page, text: str, area: pygame.Rect, colour: Colour = CHALK) -> pygame.Rect:
    """Write from the top of `area`, wrapping at its right edge. Returns the area below."""
    y = area.top + _LINE_HEIGHT // 2
    for line in _MARK_AFTER_A_CARD.sub(r"\1", _MOVE.sub(_in_words, text)).splitlines():
        x: float = area.left
        for word in line.split():
            is_card = _CARD.fullmatch(word)
            size = page.pixels(_SIZE)
            picture = chip(word, page.scale) if is_card else lettering(word, size, colour)
            width = picture.get_width() / page.scale
            if x > area.left and x + width > area.right:
                x, y = area.left, y + _LINE_HEIGHT
            page.stamp(picture, (x, y), "midleft")
            x += width + _GAP
        y += _LINE_HEIGHT if line else _LINE_HEIGHT // 3
    return area.move(0, y - area.top - _LINE_HEIGHT // 3)


def _in_words(move: re.Match[str]) -> str:
    card, target = move.groups()
    return f"{card} " + {"home": "home", "space": "into a space"}.get(target, f"onto {target}")
