"""The picture of a position: the table, its cards and labels, messages and a notepad."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby
from math import cos, radians, sin

import numpy as np
import pygame
from numpy.typing import NDArray

from canfield_env.cards import RANKS, SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.game.game import Game
from canfield_env.game.piles import FACE_DOWN, Layout, Pile
from canfield_env.rendering import cards, places
from canfield_env.rendering.canvas import CHALK, GOLD, NAVY, Canvas, Colour, Page, lettering
from canfield_env.rendering.places import FOUNDATIONS, RESERVE, STOCK, WASTE, Spot, run_from, top_of
from canfield_env.rules import dollars, dollars_text

Marks = Sequence[tuple[Spot, Colour]]

_LIT_FELT, _DIM_FELT = (30, 122, 76), (12, 72, 48)
_PRINT = (150, 204, 170)
_RIGHT_OF_THE_WASTE = 326

# Messages.
_LINE_HEIGHT = 25
_TEXT_SIZE = 16
_WORD_GAP = 5
_CARD = re.compile(rf"[{RANKS}][{SUITS}]")
_MOVE = re.compile(rf"\b({_CARD.pattern})-(home|space|{_CARD.pattern})\b")
_MARK_AFTER_A_CARD = re.compile(rf"\b({_CARD.pattern})[.,:]")

# The notepad.
SHEET = (250, 243, 214)
_PENCIL = (140, 134, 116)
_RIM, _NOTE_HEIGHT = 5, 17
_NOTE_WIDTH, _CARDS_PER_LINE = 27, 6
_GAP_BETWEEN_DRAWS = {1: 2, 2: 5, 3: 10}  # by the size of a draw


def base_suit_of(game: Game) -> str:
    """Return the suit of a game's base card, which a `Layout` does not record."""
    return game.deal.split()[BASE_AT][1]


def render_scene(
    layout: Layout, last_move: str | None = None, base_suit: str = SUITS[0], scale: float = 1
) -> pygame.Surface:
    """Render a position, mark its last move, and list any covered cards that `layout` reveals."""
    spots = places.spots_of(layout, base_suit)
    page = render_spots(layout, spots, [(spot, GOLD) for spot in moved(spots, last_move)], scale)
    write(page, f"Last move: {last_move}" if last_move else "", places.message_area(layout.rules))
    render_notepad(page, _covered_cards(layout), layout.rules.draw)
    return page.surface


def render_spots(layout: Layout, spots: list[Spot], marks: Marks, scale: float) -> Page:
    """Render a position with its cards at `spots`, which may be in motion, and light `marks`."""
    page = Page(_felt(scale).copy(), scale)
    _label_places(page, layout, spots)
    _render_cards(page, spots, marks)
    if not any((layout.stock, layout.waste, layout.reserve, *layout.columns)):
        middle = (FOUNDATIONS[0].rect.left + FOUNDATIONS[-1].rect.right) / 2
        page.letter("All 52 home!", 56, GOLD, (middle, 470))
    return page


def moved(spots: list[Spot], move: str | None) -> list[Spot]:
    """Return where the cards of a move that has just been made now lie."""
    if move is None:
        return []
    if move == "draw":
        turned = top_of(spots, WASTE)
        return [turned if turned.card else top_of(spots, STOCK)]
    card, _, _ = move.partition("-")
    # Automatic moves can take the card home and bury it there.
    return run_from(spots, card) or [places.home_of(spots, card)]


def pixels(surface: pygame.Surface) -> NDArray[np.uint8]:
    """Copy a surface into a new RGB array: uint8 (height, width, 3)."""
    flat = np.frombuffer(bytearray(pygame.image.tobytes(surface, "RGB")), np.uint8)
    return flat.reshape(surface.get_height(), surface.get_width(), 3)


def write(page: Page, text: str, area: pygame.Rect, colour: Colour = CHALK) -> pygame.Rect:
    """Write text from the top of `area`, wrapped at its right edge, and return the area below.

    A card such as `7H` appears as that card's corner, and a move such as `7H-8S` in words.
    """
    y = area.top + _LINE_HEIGHT // 2
    for line in _MARK_AFTER_A_CARD.sub(r"\1", _MOVE.sub(_in_words, text)).splitlines():
        x: float = area.left
        for word in line.split():
            is_card = _CARD.fullmatch(word)
            size = page.pixels(_TEXT_SIZE)
            picture = cards.chip(word, page.scale) if is_card else lettering(word, size, colour)
            width = picture.get_width() / page.scale
            if x > area.left and x + width > area.right:
                x, y = area.left, y + _LINE_HEIGHT
            page.stamp(picture, (x, y), "midleft")
            x += width + _WORD_GAP
        y += _LINE_HEIGHT if line else _LINE_HEIGHT // 3
    return area.move(0, y - area.top - _LINE_HEIGHT // 3)


def _in_words(move: re.Match[str]) -> str:
    card, target = move.groups()
    return f"{card} " + {"home": "home", "space": "into a space"}.get(target, f"onto {target}")


def render_notepad(page: Page, piles: Mapping[str, Pile], draw: int) -> None:
    """List covered cards on a sheet beside the reserve. With no piles there is no sheet.

    Each pile goes under its heading, in groups of `draw` cards.
    """
    lines: list[str | Pile] = []
    for heading, pile in piles.items():
        starts = range(0, len(pile), _CARDS_PER_LINE)
        lines += [heading, *(pile[at : at + _CARDS_PER_LINE] for at in starts)]
    if not lines:
        return
    sheet = places.NOTEPAD.copy()
    sheet.height = len(lines) * _NOTE_HEIGHT + 2 * _RIM
    page.panel(SHEET, sheet, 4)
    for number, line in enumerate(lines):
        left, y = sheet.left + _RIM, sheet.top + _RIM + (number + 0.5) * _NOTE_HEIGHT
        if isinstance(line, str):
            page.letter(line, 12, NAVY, (left, y), "midleft")
            continue
        for at, card in enumerate(line):
            x = left + at * _NOTE_WIDTH + at // draw * _GAP_BETWEEN_DRAWS[draw]
            if card == FACE_DOWN:
                page.letter("?", 13, _PENCIL, (x + _NOTE_WIDTH / 2, y))
            else:
                cards.write_small(page, card, (x + _NOTE_WIDTH / 2, y))


def _render_cards(page: Page, spots: list[Spot], marks: Marks) -> None:
    def pile_and_glow(spot: Spot) -> tuple[places.Place, Colour | None]:
        return spot.place, next((colour for at, colour in reversed(marks) if at == spot), None)

    for (_, colour), group in groupby(spots, pile_and_glow):
        run = list(group)
        if colour:  # under the whole run, so that it gets one outline
            for spot in run:
                page.stamp(cards.glow(colour, page.scale), spot.rect.center)
        for spot in run:
            if spot.card:
                if not (colour or spot.tab):
                    page.stamp(cards.shadow(page.scale), spot.rect.move(0, 1).center)
                page.stamp(cards.card_picture(spot.card, page.scale), spot.rect.topleft, "topleft")
    for spot in spots:
        if spot.card and spot.tab:
            page.stamp(cards.tab(spot.card, page.scale), spot.tab.topleft, "topleft")


def _label_places(page: Page, layout: Layout, spots: list[Spot]) -> None:
    """Write the piles' sizes, the pass, the dollars, and the base rank on each foundation."""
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
            page.letter(cards.rank_text(layout.base_rank), 44, _PRINT, (x, y - 18))
            page.stamp(cards.pip(place.suit, page.pixels(34), _PRINT), (x, y + 28))
    if layout.waste and layout.passes_left != 1:
        page.stamp(_turn_back_arrow(page.scale), STOCK.rect.center)


def _covered_cards(layout: Layout) -> dict[str, Pile]:
    """Return the covered piles that `layout` reveals, as the oracle's does, by their headings."""
    covered = {
        "Reserve, below its top": () if layout.rules.open_reserve else layout.reserve[:-1],
        "Stock, from the top": layout.stock,
        "Waste, covered, from the top": layout.waste[: -layout.rules.draw],
    }
    return {name: pile[::-1] for name, pile in covered.items() if pile and FACE_DOWN not in pile}


@lru_cache(maxsize=2)
def _felt(scale: float) -> pygame.Surface:
    """Render the empty table, with the outline of each pile."""
    size = round(places.WIDTH * scale), round(places.HEIGHT * scale)
    felt, outline = Page(pygame.transform.scale(_cloth(), size), scale), cards.empty_place(scale)
    for place in places.PLACES:
        felt.stamp(outline, place.rect.topleft, "topleft")
    return felt.surface


@cache
def _cloth() -> pygame.Surface:
    """Render the table's background: a gradient, which can be enlarged without blur."""
    x, y = np.linspace(-1, 1, places.WIDTH)[:, None], np.linspace(-1, 1, places.HEIGHT)
    dimness = ((x**2 + (y + 0.2) ** 2) / 2.44)[..., None]
    shades = (1 - dimness) * _LIT_FELT + dimness * _DIM_FELT
    cloth = pygame.Surface(places.SIZE, depth=32)
    pygame.surfarray.blit_array(cloth, shades.round().astype(np.uint8))
    return cloth


@lru_cache(maxsize=2)
def _turn_back_arrow(scale: float) -> pygame.Surface:
    """Render the arrow on an empty stock, which says that the waste can be turned back."""

    def at(degrees: int, radius: float) -> tuple[float, float]:
        return 32 + radius * cos(radians(degrees)), 32 + radius * sin(radians(degrees))

    canvas, sweep = Canvas(64, 64, _PRINT, scale), range(-20, 271, 5)
    outside, inside = [at(angle, 24) for angle in sweep], [at(angle, 17) for angle in sweep]
    canvas.polygon(_PRINT, [*outside, at(270, 31), at(308, 24), at(270, 10), *reversed(inside)])
    return canvas.finish()
