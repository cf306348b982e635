"""The score, on a board over the table."""

import pygame

from canfield_env.rendering.canvas import CHALK, GOLD, PAPER, lettering
from canfield_env.rendering.places import HEIGHT, SIDE, WIDTH
from canfield_env.rendering.words import write
from canfield_train.play.hints import Advice

BOARD_COLOUR = (8, 44, 30)

_BOARD = pygame.Rect(SIDE.right + 16, 12, WIDTH - SIDE.right - 28, HEIGHT - 24)
_RIGHT_EDGES = (270, 320, 405, 572)
_ROW_HEIGHT = 28


def draw_scoreboard(picture: pygame.Surface, score: Advice) -> None:
    pygame.draw.rect(picture, BOARD_COLOUR, _BOARD, border_radius=10)
    area = _BOARD.inflate(-44, -36)
    title, _, notes = score.text.partition("\n")
    y = write(picture, title, area, GOLD).top + _ROW_HEIGHT // 2
    for number, (who, *figures) in enumerate(score.rows):
        colour = GOLD if number == 0 else CHALK if who.startswith(" ") else PAPER
        picture.blit(lettering(who, 16, colour), (area.left, y))
        for edge, figure in zip(_RIGHT_EDGES, figures, strict=False):
            cell = lettering(figure, 16, colour)
            picture.blit(cell, cell.get_rect(topright=(area.left + edge, y)))
        y += _ROW_HEIGHT
    write(picture, notes, area.move(0, y - area.top + _ROW_HEIGHT // 2))
