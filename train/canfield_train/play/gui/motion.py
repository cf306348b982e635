"""Cards on their way from one position to the next."""

import time

import pygame

from canfield_env.game.piles import FACE_DOWN
from canfield_env.rendering.places import STOCK, WASTE, Spot

_SECONDS = 0.16


class Motion:
    def __init__(self) -> None:
        self.spots: list[Spot] = []
        """Where the cards will come to rest. Clicks go by these, so that they need not wait."""
        self._starts: dict[str | None, tuple[int, int]] = {}
        self._began = 0.0

    @property
    def under_way(self) -> bool:
        return bool(self._starts) and time.monotonic() - self._began < _SECONDS

    def jump(self, spots: list[Spot]) -> None:
        self.spots, self._starts = spots, {}

    def slide(self, spots: list[Spot], *, drawn: bool = False) -> None:
        """Set off for `spots`. Cards that were `drawn` come into the waste from the stock."""
        known = {spot.card: spot.rect.topleft for spot in spots}
        if drawn:
            known |= {spot.card: STOCK.rect.topleft for spot in spots if spot.place == WASTE}
        known |= {spot.card: spot.rect.topleft for spot in self.now()}
        self.spots, self._began = spots, time.monotonic()
        self._starts = {
            spot.card: known[spot.card]
            for spot in spots
            if spot.card not in (None, FACE_DOWN) and known[spot.card] != spot.rect.topleft
        }

    def now(self) -> list[Spot]:
        """The cards as they lie at this moment, with the moving ones on top."""
        if not self.under_way:
            return self.spots
        left = (1 - (time.monotonic() - self._began) / _SECONDS) ** 2
        moving = [
            spot._replace(rect=spot.rect.move((pygame.Vector2(start) - spot.rect.topleft) * left))
            for spot in self.spots
            if (start := self._starts.get(spot.card))
        ]
        return [spot for spot in self.spots if spot.card not in self._starts] + moving
