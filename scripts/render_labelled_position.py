"""Render the manual's picture of a position, with the name of each pile."""

import argparse
from pathlib import Path

import pygame

from canfield_env import Game
from canfield_env.deals import split_deals
from canfield_env.rendering.canvas import GOLD, PAPER, Page
from canfield_env.rendering.places import (
    COLUMNS,
    FOUNDATIONS,
    RESERVE,
    STOCK,
    WASTE,
    WIDTH,
    spots_of,
)
from canfield_env.rendering.scene import base_suit_of, render_spots

OUT = Path(__file__).parents[1] / "docs" / "images" / "table.png"
SCALE = 1.5
ABOVE, SHOWN_HEIGHT = 84, 524  # the room for labels, and how much of the felt is kept
CARD_MOVES = 5


def early_position() -> Game:
    """Find a game with a few cards built on its columns, and only the base card at home."""
    for deal in split_deals("validation", 1000):
        game, built = Game(deal), 0
        base = game.layout().foundations
        for _ in range(8):
            game.play("draw")
            for move in game.legal_moves():
                to_a_column = not move.endswith(("draw", "home"))
                if to_a_column and not any(move[:2] in pile for pile in base):
                    game.play(move)
                    built += 1
                    break
            if built == CARD_MOVES and game.layout().base_rank not in "AK":
                return game
    raise LookupError("no deal gives such a position")


def label(page: Page, area: pygame.Rect, name: str, *lines: str, above: bool) -> None:
    """Label `area` with a bracket along its top or its bottom, and words beyond that."""
    area = area.move(0, ABOVE)
    edge, outwards = (area.top - 14, -1) if above else (area.bottom + 14, 1)
    ends = [(area.left, edge - 7 * outwards), (area.left, edge)]
    ends += [(area.right, y) for _, y in reversed(ends)]
    corners = [(page.pixels(x), page.pixels(y)) for x, y in ends]
    pygame.draw.lines(page.surface, GOLD, False, corners, page.pixels(2))
    top = edge - 32 - 18 * len(lines) if above else edge + 8
    page.letter(name, 20, GOLD, (area.centerx, top), "midtop")
    for number, line in enumerate(lines):
        page.letter(line, 14, PAPER, (area.centerx, top + 26 + 18 * number), "midtop")


def render(game: Game) -> pygame.Surface:
    layout = game.layout()
    spots = spots_of(layout, base_suit_of(game))

    def area_of(*places: object) -> pygame.Rect:
        first, *rest = (spot.rect for spot in spots if spot.place in places)
        return first.unionall(rest)

    size = round(WIDTH * SCALE), round((ABOVE + SHOWN_HEIGHT) * SCALE)
    position = render_spots(layout, spots, [], SCALE).surface
    top_edge = position.subsurface(0, 0, size[0], 1)
    page = Page(pygame.transform.scale(top_edge, size), SCALE)  # so that the felt goes on upwards
    page.stamp(position, (0, ABOVE), "topleft")

    homes = FOUNDATIONS[0].rect.union(FOUNDATIONS[-1].rect)
    base = FOUNDATIONS[0].rect
    label(page, area_of(STOCK), "Stock", "a draw turns", "three cards", above=True)
    label(page, area_of(WASTE), "Waste", "the cards drawn;", "only the top one plays", above=True)
    building = "one a suit, each built up from the rank of the base card;"
    label(page, homes, "Foundations", building, "all 52 cards here win the game", above=True)
    page.letter("Base card", 20, GOLD, (base.centerx, ABOVE + base.bottom + 10), "midtop")
    with_its_count = area_of(RESERVE).inflate(0, 52)
    label(page, with_its_count, "Reserve", "only the top", "card plays", above=False)
    label(page, area_of(*COLUMNS), "Columns", "built down in alternating colours", above=False)
    return page.surface


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=OUT, help="the PNG file to write")
    pygame.image.save(render(early_position()), parser.parse_args().out)
