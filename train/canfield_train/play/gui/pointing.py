"""What a person means by a click or a drag: the pile, the cards picked up, and the move."""

from dataclasses import dataclass
from math import dist

from canfield_env.cards import RANKS
from canfield_env.game.game import Game
from canfield_env.game.notation import move_names
from canfield_env.rendering.places import (
    COLUMNS,
    HEIGHT,
    STOCK,
    Place,
    Spot,
    home_of,
    run_from,
    spot_at,
    top_of,
)

Point = tuple[int, int]

_SLACK = 20  # pixels around a column that still belong to it
_LEAST_DRAG = 8  # pixels


def place_at(spots: list[Spot], point: Point) -> Place | None:
    """The pile under a point. The felt around and below a column belongs to it."""
    if spot := spot_at(spots, point):
        return spot.place
    for column in COLUMNS:
        lane = column.rect.inflate(2 * _SLACK, 2 * _SLACK)
        if lane.union(lane.move(0, HEIGHT)).collidepoint(point):
            return column
    return None


def card_at(spots: list[Spot], point: Point) -> str | None:
    """The card picked up at a point: any card of a column, and the top one of another pile."""
    spot = spot_at(spots, point)
    if spot is None or spot.place == STOCK:
        return None
    return spot.card if spot.place in COLUMNS else top_of(spots, spot.place).card


def move_to(spots: list[Spot], card: str, place: Place | None) -> str | None:
    """The move that would put a card on a pile, legal or not; None if no move has that aim."""
    if place is None or place == run_from(spots, card)[0].place:
        return None
    if place in COLUMNS:
        return f"{card}-{top_of(spots, place).card or 'space'}"
    return f"{card}-home" if place.kind == "foundations" else None


def ends_of(spots: list[Spot], move: str) -> list[Spot]:
    """The cards that a move would take, and the spot where it would put them."""
    if move == "draw":
        return [top_of(spots, STOCK)]
    card, _, target = move.partition("-")
    if target == "home":
        end = home_of(spots, card)
    else:
        host = None if target == "space" else target
        end = next(spot for spot in spots if spot.place in COLUMNS and spot.card == host)
    return [*run_from(spots, card), end]


@dataclass
class Hand:
    """The cards that the person has picked up."""

    card: str
    """The card that was clicked."""
    grip: Point | None
    """Where it was clicked, until the button is let go."""
    dragging: bool = False

    def cards(self, game: Game, spots: list[Spot]) -> list[Spot]:
        """The cards that are held.

        Where the clicked card may not lead a run, that is its whole column, unless it can go home.
        """
        goes_home = f"{self.card}-home" in game.legal_moves()
        return run_from(spots, self.card if goes_home else self._leader(game, spots))

    def move_to(self, place: Place | None, game: Game, spots: list[Spot]) -> str | None:
        """The move that putting the cards on `place` means, legal or not, or else None."""
        own = move_to(spots, self.card, place)
        whole = move_to(spots, self._leader(game, spots), place) if place in COLUMNS else own
        # If the clicked card would fit and the column does not, that is the refusal to explain.
        fits = own in move_names(RANKS.index(game.layout().base_rank))
        onto_a_card = place is not None and top_of(spots, place).card
        return own if onto_a_card and fits and whole not in game.legal_moves() else whole

    def drag(self, point: Point, game: Game, spots: list[Spot]) -> list[Spot] | None:
        """All spots, with the held cards at the pointer. None until a click becomes a drag."""
        if self.grip is None:
            return None
        self.dragging |= dist(self.grip, point) >= _LEAST_DRAG
        if not self.dragging:
            return None
        held, offset = self.cards(game, spots), (point[0] - self.grip[0], point[1] - self.grip[1])
        lifted = [spot._replace(rect=spot.rect.move(offset)) for spot in held]
        return [spot for spot in spots if spot not in held] + lifted

    def _leader(self, game: Game, spots: list[Spot]) -> str:
        """The card that would land on another column."""
        place = run_from(spots, self.card)[0].place
        if game.rules.groups == "any" or place not in COLUMNS:
            return self.card
        column = game.layout().columns[place.number]
        moves_alone = game.rules.groups == "top-or-whole" and self.card == column[-1]
        return self.card if moves_alone else column[0]
