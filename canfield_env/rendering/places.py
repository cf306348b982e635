"""The geometry of the picture: where each card lies, and which card is under a point."""

from math import ceil
from typing import NamedTuple

import pygame

from canfield_env.cards import SUITS
from canfield_env.game.piles import FACE_DOWN, Layout, Pile
from canfield_env.rules import Rules

SIZE = WIDTH, HEIGHT = 960, 720
CARD_WIDTH, CARD_HEIGHT = 92, 130
# The corner of a card that holds its rank and suit.
INDEX_WIDTH, INDEX_HEIGHT = 44, 22
# A tab is a label that names a card whose corner is covered.
TAB_WIDTH, TAB_HEIGHT = 28, 14
MARGIN = 28
# The free area below the reserve, for messages.
SIDE = pygame.Rect(MARGIN, 418, 284, 290)
# The free area beside the reserve, for a list of covered cards.
NOTEPAD = pygame.Rect(130, 196, 182, 216)

_UPPER_ROW, _LOWER_ROW = 24, 204
_FIRST_LANE, _LANE_WIDTH = 364, 148
_ROOM_TO_SPREAD = HEIGHT - 12 - _LOWER_ROW - CARD_HEIGHT
_WIDEST_STEP = 27
_STOCK_CARDS_PER_EDGE = 7
_RESERVE_STEP = 4
_BESIDE_AN_OPEN_RESERVE = pygame.Rect(130, 364, 204, 240)


class Place(NamedTuple):
    """A pile, by its field of `Layout` and its number from the left."""

    kind: str
    number: int = 0
    suit: str | None = None  # of a foundation

    @property
    def rect(self) -> pygame.Rect:
        """The rectangle of the pile's first card."""
        lane = _FIRST_LANE + self.number * _LANE_WIDTH
        x = {"stock": MARGIN, "reserve": MARGIN, "waste": 144}.get(self.kind, lane)
        y = _LOWER_ROW if self.kind in ("reserve", "columns") else _UPPER_ROW
        return pygame.Rect(x, y, CARD_WIDTH, CARD_HEIGHT)


def message_area(rules: Rules) -> pygame.Rect:
    """Return where messages go. An open reserve is spread downwards, and so moves them right."""
    return _BESIDE_AN_OPEN_RESERVE if rules.open_reserve else SIDE


def foundations(base_suit: str) -> tuple[Place, ...]:
    """Return the foundations from left to right. The base card starts the leftmost."""
    suits = base_suit + SUITS.replace(base_suit, "")
    return tuple(Place("foundations", number, suit) for number, suit in enumerate(suits))


STOCK, WASTE, RESERVE = Place("stock"), Place("waste"), Place("reserve")
FOUNDATIONS = foundations(SUITS[0])
COLUMNS = tuple(Place("columns", number) for number in range(4))
PLACES = (STOCK, WASTE, RESERVE, *FOUNDATIONS, *COLUMNS)


class Spot(NamedTuple):
    """A visible card and its rectangle, or an empty pile if `card` is None."""

    place: Place
    card: str | None
    rect: pygame.Rect
    tab_side: int = 0  # -1 for the left, 1 for the right

    @property
    def tab(self) -> pygame.Rect | None:
        """The rectangle of the card's tab, if it has one."""
        if not self.tab_side:
            return None
        left = self.rect.right if self.tab_side > 0 else self.rect.left - TAB_WIDTH
        return pygame.Rect(left, self.rect.top, TAB_WIDTH, TAB_HEIGHT)


def spots_of(layout: Layout, base_suit: str = SUITS[0]) -> list[Spot]:
    """Return every visible card and empty pile, in the order in which they are painted."""
    backs = (FACE_DOWN,) * ceil(len(layout.stock) / _STOCK_CARDS_PER_EDGE)
    spots = _fan(STOCK, backs, across=3)
    if layout.rules.open_reserve:
        spots += _fan(RESERVE, layout.reserve, down=INDEX_HEIGHT)
    else:
        reserve = (FACE_DOWN,) * (len(layout.reserve) - 1) + layout.reserve[-1:]
        spots += _fan(RESERVE, reserve, down=_RESERVE_STEP)
    spots += _fan(WASTE, layout.waste[-layout.rules.draw :], across=INDEX_WIDTH)
    homes: dict[str | None, Pile] = dict(zip(SUITS, layout.foundations, strict=True))
    for place in foundations(base_suit):
        spots += _fan(place, homes[place.suit][-2:])  # the second shows while the top one slides
    for place, pile in zip(COLUMNS, layout.columns, strict=True):
        spots += _column(place, pile) if pile else _fan(place, pile)
    return spots


def top_of(spots: list[Spot], place: Place) -> Spot:
    """Return the top card of a pile, or its empty place."""
    return next(spot for spot in reversed(spots) if spot.place == place)


def home_of(spots: list[Spot], card: str) -> Spot:
    """Return the top of the foundation of a card's suit."""
    return next(spot for spot in reversed(spots) if spot.place.suit == card[1])


def run_from(spots: list[Spot], card: str) -> list[Spot]:
    """Return a card and all that lie on it, or nothing if the card is not visible."""
    for index, first in enumerate(spots):
        if first.card == card:
            return [spot for spot in spots[index:] if spot.place == first.place]
    return []


def spot_at(spots: list[Spot], point: tuple[int, int]) -> Spot | None:
    """Return the topmost card, tab or empty pile under a point."""
    for spot in reversed(spots):
        if spot.rect.collidepoint(point) or (spot.tab and spot.tab.collidepoint(point)):
            return spot
    return None


def _fan(place: Place, cards: Pile, across: int = 0, down: int = 0) -> list[Spot]:
    """Spread a pile, with each card `across` and `down` from the one before."""
    return [
        Spot(place, card, place.rect.move(across * at, down * at))
        for at, card in enumerate(cards or (None,))
    ]


def _column(place: Place, cards: Pile) -> list[Spot]:
    """Spread a column. A long one is squeezed, and its covered cards get tabs on each side."""
    covered = len(cards) - 1
    step = min(_WIDEST_STEP, _ROOM_TO_SPREAD / max(covered, 1))
    tabs = covered if step < INDEX_HEIGHT else 0
    return [
        Spot(place, card, place.rect.move(0, round(at * step)), (-1, 1)[at % 2] if at < tabs else 0)
        for at, card in enumerate(cards)
    ]
