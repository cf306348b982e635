"""The cards that a person has picked up, and the move meant by putting them down."""

from dataclasses import dataclass
from math import dist

from canfield_env.cards import RANKS
from canfield_env.game.game import Game
from canfield_env.game.notation import move_names
from canfield_env.rendering.places import COLUMNS, Place, Spot, run_from, top_of
from canfield_train.play.gui.pointing import Point, move_to

_LEAST_DRAG = 8


@dataclass
class Hand:
    card: str
    """The card that was clicked."""
    grip: Point | None
    """Where it was clicked, until the button is let go."""
    dragging: bool = False

    def cards(self, game: Game, spots: list[Spot]) -> list[Spot]:
        """A card that may not lead a run picks up its whole column, unless it can go home."""
        goes_home = f"{self.card}-home" in game.legal_moves()
        return run_from(spots, self.card if goes_home else self._leader(game, spots))

    def move_to(self, place: Place | None, game: Game, spots: list[Spot]) -> str | None:
        """The move meant, legal or not; None if no move has that aim."""
        own = move_to(spots, self.card, place)
        whole = move_to(spots, self._leader(game, spots), place) if place in COLUMNS else own
        # If the clicked card would fit and the column does not, that is the refusal to explain.
        fits = own in move_names(RANKS.index(game.layout().base_rank))
        onto_a_card = place is not None and top_of(spots, place).card
        return own if onto_a_card and fits and whole not in game.legal_moves() else whole

    def drag(self, point: Point, game: Game, spots: list[Spot]) -> list[Spot] | None:
        """All the cards, with these following the pointer; None while it is only a click."""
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
