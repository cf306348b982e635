"""The picture of a position."""

from collections.abc import Sequence
from functools import cache
from math import cos, radians, sin

import numpy as np
import pygame
from numpy.typing import NDArray

from canfield_env.cards import SUITS
from canfield_env.engine.stock import CARDS_A_PRESS
from canfield_env.game.piles import FACE_DOWN, Layout
from canfield_env.rendering import places
from canfield_env.rendering.canvas import GOLD, Canvas, Colour, lettering, stamp
from canfield_env.rendering.cards import card_picture, empty_place, glow, rank_text, shadow
from canfield_env.rendering.places import FOUNDATIONS, RESERVE, STOCK, WASTE, Spot, run_from, top_of
from canfield_env.rendering.suits import pip
from canfield_env.rendering.words import write

Marks = Sequence[tuple[Spot, Colour]]

_LIT_FELT, _DIM_FELT = (30, 122, 76), (12, 72, 48)
_PRINT = (150, 204, 170)


def draw_scene(layout: Layout, last_move: str | None = None) -> pygame.Surface:
    """The table with its last move marked, and the covered cards listed if `layout` has them."""
    spots = places.spots_of(layout)
    surface = draw_spots(layout, spots, [(spot, GOLD) for spot in moved(spots, last_move)])
    below = write(surface, f"Last move: {last_move}" if last_move else "", places.SIDE)
    write(surface, _covered_cards(layout), below, _PRINT)
    return surface


def draw_spots(layout: Layout, spots: list[Spot], marks: Marks) -> pygame.Surface:
    """The table with its cards at `spots`, which may be on their way, and a glow around `marks`."""
    surface = _felt().copy()
    _label_places(surface, layout)
    colours = {(spot.place, spot.card, spot.rect.topleft): colour for spot, colour in marks}
    for place, card, rect in spots:
        if card:
            stamp(surface, shadow(), rect.move(0, 1).center)
            surface.blit(card_picture(card), rect)
        if colour := colours.get((place, card, rect.topleft)):
            stamp(surface, glow(colour), rect.center)
    if not any((layout.stock, layout.waste, layout.reserve, *layout.columns)):
        middle = (FOUNDATIONS[0].rect.left + FOUNDATIONS[-1].rect.right) / 2
        stamp(surface, lettering("All 52 home!", 56, GOLD), (middle, 470))
    return surface


def moved(spots: list[Spot], move: str | None) -> list[Spot]:
    """Where the cards of a move that has just been made now lie."""
    if move is None:
        return []
    if move == "draw":
        turned = top_of(spots, WASTE)
        return [turned if turned.card else top_of(spots, STOCK)]
    card, _, _ = move.partition("-")
    # Automatic moves can take the card home and bury it there.
    return run_from(spots, card) or [top_of(spots, FOUNDATIONS[SUITS.index(card[1])])]


def pixels(surface: pygame.Surface) -> NDArray[np.uint8]:
    """A new array of rows of red, green and blue."""
    flat = np.frombuffer(bytearray(pygame.image.tobytes(surface, "RGB")), np.uint8)
    return flat.reshape(surface.get_height(), surface.get_width(), 3)


def _label_places(surface: pygame.Surface, layout: Layout) -> None:
    for place, pile in ((STOCK, layout.stock), (WASTE, layout.waste), (RESERVE, layout.reserve)):
        label = lettering(f"{place.kind.capitalize()}  {len(pile)}", 16)
        surface.blit(label, (place.rect.left + 2, place.rect.bottom + 11))
    for place, suit in zip(FOUNDATIONS, SUITS, strict=True):
        x, y = place.rect.center
        stamp(surface, lettering(rank_text(layout.base_rank), 44, _PRINT), (x, y - 18))
        stamp(surface, pip(suit, 34, _PRINT), (x, y + 28))
    if layout.waste:
        stamp(surface, _turn_back_arrow(), STOCK.rect.center)


def _covered_cards(layout: Layout) -> str:
    """What only the oracle sees. Each pile starts with the card that is nearest its top."""
    covered = {
        "Reserve": layout.reserve[:-1],
        "Stock": layout.stock,
        "Waste": layout.waste[:-CARDS_A_PRESS],
    }
    return "\n".join(
        f"{name}: {' '.join(reversed(pile))}"
        for name, pile in covered.items()
        if pile and FACE_DOWN not in pile
    )


@cache
def _felt() -> pygame.Surface:
    x, y = np.linspace(-1, 1, places.WIDTH)[:, None], np.linspace(-1, 1, places.HEIGHT)
    dimness = ((x**2 + (y + 0.2) ** 2) / 2.44)[..., None]
    shades = (1 - dimness) * _LIT_FELT + dimness * _DIM_FELT
    felt = pygame.Surface(places.SIZE, depth=32)
    pygame.surfarray.blit_array(felt, shades.round().astype(np.uint8))
    for place in places.PLACES:
        felt.blit(empty_place(), place.rect)
    return felt


@cache
def _turn_back_arrow() -> pygame.Surface:
    def at(degrees: int, radius: float) -> tuple[float, float]:
        return 32 + radius * cos(radians(degrees)), 32 + radius * sin(radians(degrees))

    canvas, sweep = Canvas(64, 64, _PRINT), range(-20, 271, 5)
    outside, inside = [at(angle, 24) for angle in sweep], [at(angle, 17) for angle in sweep]
    canvas.polygon(_PRINT, [*outside, at(270, 31), at(308, 24), at(270, 10), *reversed(inside)])
    return canvas.finish()
