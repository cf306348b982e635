"""A board over the cards, for the score and for the rules."""

import pygame

from canfield_env.rendering.canvas import CHALK, GOLD, PAPER, Page
from canfield_env.rendering.places import HEIGHT, SIDE, WIDTH
from canfield_env.rendering.words import write
from canfield_train.play.hints import Advice

BOARD_COLOUR = (8, 44, 30)

_BOARD = pygame.Rect(SIDE.right + 16, 12, WIDTH - SIDE.right - 28, HEIGHT - 24)
_RIGHT_EDGES = (270, 320, 405, 572)
_ROW_HEIGHT, _ROOM_FOR_ROWS = 26, 420


def draw_board(page: Page, content: Advice) -> None:
    """The first line of the text is the title. Any rows come between it and the rest."""
    page.panel(BOARD_COLOUR, _BOARD, 10)
    area = _BOARD.inflate(-44, -36)
    title, _, rest = content.text.partition("\n")
    y = write(page, title, area, GOLD).top + _ROW_HEIGHT // 2
    for number, (who, *figures) in enumerate(content.rows):
        colour = GOLD if number == 0 else CHALK if who.startswith(" ") else PAPER
        page.letter(who, 16, colour, (area.left, y), "topleft")
        for edge, figure in zip(_RIGHT_EDGES, figures, strict=False):
            page.letter(figure, 16, colour, (area.left + edge, y), "topright")
        y += min(_ROW_HEIGHT, _ROOM_FOR_ROWS // len(content.rows))
    write(page, rest, area.move(0, y - area.top))
