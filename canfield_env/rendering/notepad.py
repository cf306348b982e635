"""A small sheet beside the reserve that lists covered cards."""

from collections.abc import Mapping

from canfield_env.game.piles import FACE_DOWN, Pile
from canfield_env.rendering.canvas import NAVY, Page
from canfield_env.rendering.cards import write_small
from canfield_env.rendering.places import NOTEPAD

SHEET = (250, 243, 214)

_PENCIL = (140, 134, 116)
_RIM, _LINE_HEIGHT = 5, 17
_CARD_WIDTH, _CARDS_PER_LINE = 27, 6
_GAP_BETWEEN_DRAWS = {1: 2, 2: 5, 3: 10}  # by the size of a draw


def draw_notepad(page: Page, piles: Mapping[str, Pile], draw: int) -> None:
    """Each pile under its heading, in groups of `draw`. With no piles there is no sheet."""
    lines: list[str | Pile] = []
    for heading, pile in piles.items():
        starts = range(0, len(pile), _CARDS_PER_LINE)
        lines += [heading, *(pile[at : at + _CARDS_PER_LINE] for at in starts)]
    if not lines:
        return
    sheet = NOTEPAD.copy()
    sheet.height = len(lines) * _LINE_HEIGHT + 2 * _RIM
    page.panel(SHEET, sheet, 4)
    for number, line in enumerate(lines):
        left, y = sheet.left + _RIM, sheet.top + _RIM + (number + 0.5) * _LINE_HEIGHT
        if isinstance(line, str):
            page.letter(line, 12, NAVY, (left, y), "midleft")
            continue
        for at, card in enumerate(line):
            x = left + at * _CARD_WIDTH + at // draw * _GAP_BETWEEN_DRAWS[draw]
            if card == FACE_DOWN:
                page.letter("?", 13, _PENCIL, (x + _CARD_WIDTH / 2, y))
            else:
                write_small(page, card, (x + _CARD_WIDTH / 2, y))
