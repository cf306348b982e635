"""Where each card lies in the picture, and what lies under a point."""

from math import ceil
from typing import NamedTuple

import pygame

from canfield_env.engine.stock import CARDS_A_PRESS
from canfield_env.game.piles import FACE_DOWN, Layout, Pile

SIZE = WIDTH, HEIGHT = 960, 720
CARD_WIDTH, CARD_HEIGHT = 92, 130
# The corner of a card that holds its rank and suit. No other card ever covers it.
INDEX_WIDTH, INDEX_HEIGHT = 44, 22
MARGIN = 28
# The free felt below the reserve.
SIDE = pygame.Rect(MARGIN, 384, 284, 318)

_UPPER_ROW, _LOWER_ROW = 24, 204
_FIRST_LANE, _LANE_WIDTH = 364, 148
_ROOM_TO_SPREAD = HEIGHT - 12 - _LOWER_ROW - CARD_HEIGHT
_WIDEST_STEP = 27
_LONGEST_STRAND = _ROOM_TO_SPREAD // INDEX_HEIGHT + 1
_STOCK_CARDS_AN_EDGE = 7


class Place(NamedTuple):
    """A pile, by its field of `Layout` and its number there."""

    kind: str
    number: int = 0

    @property
    def rect(self) -> pygame.Rect:
        """Where its first card lies."""
        lane = _FIRST_LANE + self.number * _LANE_WIDTH
        x = {"stock": MARGIN, "reserve": MARGIN, "waste": 144}.get(self.kind, lane)
        y = _LOWER_ROW if self.kind in ("reserve", "columns") else _UPPER_ROW
        return pygame.Rect(x, y, CARD_WIDTH, CARD_HEIGHT)


STOCK, WASTE, RESERVE = Place("stock"), Place("waste"), Place("reserve")
FOUNDATIONS = tuple(Place("foundations", number) for number in range(4))
COLUMNS = tuple(Place("columns", number) for number in range(4))
PLACES = (STOCK, WASTE, RESERVE, *FOUNDATIONS, *COLUMNS)


class Spot(NamedTuple):
    """A card that shows, or with no card an empty pile."""

    place: Place
    card: str | None
    rect: pygame.Rect


def spots_of(layout: Layout) -> list[Spot]:
    """Everything that shows, in the order in which it is painted."""
    backs = (FACE_DOWN,) * ceil(len(layout.stock) / _STOCK_CARDS_AN_EDGE)
    reserve = (FACE_DOWN,) * (len(layout.reserve) - 1) + layout.reserve[-1:]
    spots = _fan(STOCK, backs, 3) + _fan(RESERVE, reserve, 7)
    spots += _fan(WASTE, layout.waste[-CARDS_A_PRESS:], INDEX_WIDTH)
    for place, pile in zip(FOUNDATIONS, layout.foundations, strict=True):
        spots += _fan(place, pile[-2:], 0)  # the second shows while the top one is on its way
    for place, pile in zip(COLUMNS, layout.columns, strict=True):
        spots += _column(place, pile) if pile else _fan(place, pile, 0)
    return spots


def top_of(spots: list[Spot], place: Place) -> Spot:
    return next(spot for spot in reversed(spots) if spot.place == place)


def run_from(spots: list[Spot], card: str) -> list[Spot]:
    """A card and all that lies on it; nothing if it does not show."""
    for index, first in enumerate(spots):
        if first.card == card:
            return [spot for spot in spots[index:] if spot.place == first.place]
    return []


def spot_at(spots: list[Spot], point: tuple[int, int]) -> Spot | None:
    return next((spot for spot in reversed(spots) if spot.rect.collidepoint(point)), None)


def _fan(place: Place, cards: Pile, step: int) -> list[Spot]:
    shown = cards or (None,)
    return [Spot(place, card, place.rect.move(step * at, 0)) for at, card in enumerate(shown)]


def _column(place: Place, cards: Pile) -> list[Spot]:
    """A column too long for the table is folded into strands, which read from left to right."""
    strands = ceil(len(cards) / _LONGEST_STRAND)
    length = ceil(len(cards) / strands)
    step = min(_WIDEST_STEP, _ROOM_TO_SPREAD // max(length - 1, 1))
    first = place.rect.move(-(strands - 1) * INDEX_WIDTH // 2, 0)
    return [
        Spot(place, card, first.move(at // length * INDEX_WIDTH, at % length * step))
        for at, card in enumerate(cards)
    ]
