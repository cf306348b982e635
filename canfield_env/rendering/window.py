"""The window. pygame has one for the whole process, so it is looked up and never kept."""

from collections.abc import Sequence
from math import ceil, sqrt

import pygame

from canfield_env.rendering.cards import card_picture
from canfield_env.rendering.places import HEIGHT, WIDTH

_SURROUND = (8, 44, 30)
_SHARE_OF_THE_DESKTOP = 0.92


def can_be_seen() -> bool:
    """Whether there is a real screen. Without one, SDL silently opens a window in memory."""
    try:
        pygame.display.init()
    except pygame.error:
        return False
    return pygame.display.get_driver() not in ("dummy", "offscreen")


def scale_to_fill(pictures: int = 1) -> float:
    """Return the scale at which this many pictures, in a grid, fill the window without blur."""
    return max(_picture_area(_screen()).width / (WIDTH * _across(pictures)), 1)


def show(picture: pygame.Surface, title: str = "Canfield") -> None:
    """Show a picture in the window, as large as fits."""
    screen = _screen()
    if pygame.display.get_caption()[:1] != (title,):
        pygame.display.set_caption(title)
    area = _picture_area(screen)
    if area.width != picture.get_width():
        picture = pygame.transform.smoothscale(picture, area.size)
    screen.fill(_SURROUND)
    screen.blit(picture, area)
    pygame.display.flip()


def show_unattended(pictures: Sequence[pygame.Surface]) -> None:
    """Show pictures in a grid, in a window that takes no input."""
    across, area = _across(len(pictures)), _picture_area(_screen())
    tile = area.width // across, area.height // across
    sheet = pygame.Surface(area.size, depth=32)
    sheet.fill(_SURROUND)
    for index, picture in enumerate(pictures):
        corner = index % across * tile[0], index // across * tile[1]
        sheet.blit(pygame.transform.smoothscale(picture, tile), corner)
    show(sheet)
    pygame.event.clear()  # a window whose events are never fetched counts as hung


def point_in_picture(point: tuple[int, int]) -> tuple[int, int]:
    """Convert a point in the window to the point of the 960 x 720 picture that is shown there."""
    area = _picture_area(_screen())
    x, y = point[0] - area.left, point[1] - area.top
    return x * WIDTH // max(area.width, 1), y * HEIGHT // max(area.height, 1)


def close() -> None:
    pygame.display.quit()


def _across(pictures: int) -> int:
    """Return how many pictures go in each row of a square grid."""
    return ceil(sqrt(pictures))


def _screen() -> pygame.Surface:
    """Return the window's surface, opening the window if need be."""
    if screen := pygame.display.get_surface():
        return screen
    pygame.display.init()
    pygame.display.set_icon(card_picture("AS"))
    width, height = pygame.display.get_desktop_sizes()[0]
    scale = min(1, _SHARE_OF_THE_DESKTOP * min(width / WIDTH, height / HEIGHT))
    return pygame.display.set_mode((round(WIDTH * scale), round(HEIGHT * scale)), pygame.RESIZABLE)


def _picture_area(screen: pygame.Surface) -> pygame.Rect:
    """Return the largest centred rectangle of the picture's shape that fits the window.

    `Rect.fit` rounds down, and would leave a pixel over in a window of the same shape.
    """
    scale = min(screen.get_width() / WIDTH, screen.get_height() / HEIGHT)
    area = pygame.Rect(0, 0, round(WIDTH * scale), round(HEIGHT * scale))
    area.center = screen.get_rect().center
    return area
