"""The picture of a position."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby
from math import cos, radians, sin

import numpy as np
import pygame
from numpy.typing import NDArray

from canfield_env.cards import SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.game.game import Game
from canfield_env.game.piles import FACE_DOWN, Layout, Pile
from canfield_env.rendering import places
from canfield_env.rendering.canvas import CHALK, GOLD, Canvas, Colour, Page
from canfield_env.rendering.cards import card_picture, empty_place, glow, rank_text, shadow, tab
from canfield_env.rendering.notepad import draw_notepad
from canfield_env.rendering.places import FOUNDATIONS, RESERVE, STOCK, WASTE, Spot, run_from, top_of
from canfield_env.rendering.suits import pip
from canfield_env.rendering.words import write
from canfield_env.rules import dollars, dollars_text

Marks = Sequence[tuple[Spot, Colour]]

_LIT_FELT, _DIM_FELT = (30, 122, 76), (12, 72, 48)
_PRINT = (150, 204, 170)
_RIGHT_OF_THE_WASTE = 326


def base_suit_of(game: Game) -> str:
    """A `Layout` does not say which foundation the base card started."""
    return game.deal.split()[BASE_AT][1]


def draw_scene(
    layout: Layout, last_move: str | None = None, base_suit: str = SUITS[0], scale: float = 1
) -> pygame.Surface:
    """A position with its last move marked, and the covered cards listed if `layout` has them."""
    spots = places.spots_of(layout, base_suit)
    page = draw_spots(layout, spots, [(spot, GOLD) for spot in moved(spots, last_move)], scale)
    write(page, f"Last move: {last_move}" if last_move else "", places.message_area(layout.rules))
    draw_notepad(page, _covered_cards(layout), layout.rules.draw)
    return page.surface


def draw_spots(layout: Layout, spots: list[Spot], marks: Marks, scale: float) -> Page:
    """A position with its cards at `spots`, which may be on their way, and a glow on `marks`."""
    page = Page(_felt(scale).copy(), scale)
    _label_places(page, layout, spots)
    _draw_cards(page, spots, marks)
    if not any((layout.stock, layout.waste, layout.reserve, *layout.columns)):
        middle = (FOUNDATIONS[0].rect.left + FOUNDATIONS[-1].rect.right) / 2
        page.letter("All 52 home!", 56, GOLD, (middle, 470))
    return page


def moved(spots: list[Spot], move: str | None) -> list[Spot]:
    """Where the cards of a move that has just been made now lie."""
    if move is None:
        return []
    if move == "draw":
        turned = top_of(spots, WASTE)
        return [turned if turned.card else top_of(spots, STOCK)]
    card, _, _ = move.partition("-")
    # Automatic moves can take the card home and bury it there.
    return run_from(spots, card) or [places.home_of(spots, card)]


def pixels(surface: pygame.Surface) -> NDArray[np.uint8]:
    """A new array of rows of red, green and blue."""
    flat = np.frombuffer(bytearray(pygame.image.tobytes(surface, "RGB")), np.uint8)
    return flat.reshape(surface.get_height(), surface.get_width(), 3)


def _draw_cards(page: Page, spots: list[Spot], marks: Marks) -> None:
    def pile_and_glow(spot: Spot) -> tuple[places.Place, Colour | None]:
        return spot.place, next((colour for at, colour in reversed(marks) if at == spot), None)

    for (_, colour), group in groupby(spots, pile_and_glow):
        run = list(group)
        if colour:  # under the whole run, so that it gets one outline
            for spot in run:
                page.stamp(glow(colour, page.scale), spot.rect.center)
        for spot in run:
            if spot.card:
                if not (colour or spot.tab):
                    page.stamp(shadow(page.scale), spot.rect.move(0, 1).center)
                page.stamp(card_picture(spot.card, page.scale), spot.rect.topleft, "topleft")
    for spot in spots:
        if spot.card and spot.tab:
            page.stamp(tab(spot.card, page.scale), spot.tab.topleft, "topleft")


def _label_places(page: Page, layout: Layout, spots: list[Spot]) -> None:
    rules, at_rest = layout.rules, places.spots_of(layout)
    for place, pile in ((STOCK, layout.stock), (WASTE, layout.waste), (RESERVE, layout.reserve)):
        corner = place.rect.left + 2, top_of(at_rest, place).rect.bottom + 11
        if place == RESERVE and rules.open_reserve:  # which leaves no room below
            corner = corner[0], place.rect.top - 19
        page.letter(f"{place.kind.capitalize()}  {len(pile)}", 16, CHALK, corner, "topleft")
    if rules.passes:
        text = f"Pass {rules.passes + 1 - layout.passes_left} of {rules.passes}"
        page.letter(text, 16, CHALK, (_RIGHT_OF_THE_WASTE, WASTE.rect.bottom + 11), "topright")
    if (gain := dollars(rules, sum(map(len, layout.foundations)))) is not None:
        beside_the_waste = _RIGHT_OF_THE_WASTE, WASTE.rect.centery
        page.letter(dollars_text(gain), 36, GOLD, beside_the_waste, "midright")
    for place in {spot.place for spot in spots}:
        if place.suit:
            x, y = place.rect.center
            page.letter(rank_text(layout.base_rank), 44, _PRINT, (x, y - 18))
            page.stamp(pip(place.suit, page.pixels(34), _PRINT), (x, y + 28))
    if layout.waste and layout.passes_left != 1:
        page.stamp(_turn_back_arrow(page.scale), STOCK.rect.center)


def _covered_cards(layout: Layout) -> dict[str, Pile]:
    """What only the oracle sees."""
    covered = {
        "Reserve, below its top": () if layout.rules.open_reserve else layout.reserve[:-1],
        "Stock, from the top": layout.stock,
        "Waste, covered, from the top": layout.waste[: -layout.rules.draw],
    }
    return {name: pile[::-1] for name, pile in covered.items() if pile and FACE_DOWN not in pile}


@lru_cache(maxsize=2)
def _felt(scale: float) -> pygame.Surface:
    size = round(places.WIDTH * scale), round(places.HEIGHT * scale)
    felt, outline = Page(pygame.transform.scale(_cloth(), size), scale), empty_place(scale)
    for place in places.PLACES:
        felt.stamp(outline, place.rect.topleft, "topleft")
    return felt.surface


@cache
def _cloth() -> pygame.Surface:
    """Shades with no edge in them, which can be enlarged with no blur."""
    x, y = np.linspace(-1, 1, places.WIDTH)[:, None], np.linspace(-1, 1, places.HEIGHT)
    dimness = ((x**2 + (y + 0.2) ** 2) / 2.44)[..., None]
    shades = (1 - dimness) * _LIT_FELT + dimness * _DIM_FELT
    cloth = pygame.Surface(places.SIZE, depth=32)
    pygame.surfarray.blit_array(cloth, shades.round().astype(np.uint8))
    return cloth


@lru_cache(maxsize=2)
def _turn_back_arrow(scale: float) -> pygame.Surface:
    def at(degrees: int, radius: float) -> tuple[float, float]:
        return 32 + radius * cos(radians(degrees)), 32 + radius * sin(radians(degrees))

    canvas, sweep = Canvas(64, 64, _PRINT, scale), range(-20, 271, 5)
    outside, inside = [at(angle, 24) for angle in sweep], [at(angle, 17) for angle in sweep]
    canvas.polygon(_PRINT, [*outside, at(270, 31), at(308, 24), at(270, 10), *reversed(inside)])
    return canvas.finish()
