"""What each move on offer would do for the cards that a player wants to move next."""

from functools import cache, cached_property

import numpy as np

from canfield_agents.heuristics.legal_moves import LegalMoves
from canfield_env.engine.pack import CARDS, CROSSED, STRAIGHT, SUITS, host
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.engine.stock import places_in_reach
from canfield_env.envs.encodings.card_features import CardRow, Global
from canfield_env.jit.structs import Array

# The goals are the reserve's top, worth 1, and the head of each run, whose move frees a column.
_WORTH_OF_A_HEAD = 0.5
_WORTH_OF_ANY_CARD_HOME = 0.25

_CARDS = np.arange(CARDS)


class Lookahead(LegalMoves):
    """A card that lets a goal move at once has the goal's worth; one step further, half of it."""

    @cached_property
    def gain(self) -> Array:
        """The worth of the card that the move sends home, builds or uncovers."""
        on_column, at_home = self._worth_on_a_column, self._worth_at_home
        way = np.where(self.feature(CardRow.CROSSED, self.card), CROSSED, STRAIGHT)
        under = _hosts()[self.card, way]
        under_goes_home = self.feature(CardRow.FITS_HOME, under)
        worth_of_under = np.maximum(
            on_column[self.row, under],
            under_goes_home * (_WORTH_OF_ANY_CARD_HOME + at_home[self.row, under]),
        )
        builds = ~(self.from_column | self.to_home | self.is_draw)
        uncovers = self.from_column & ~self.empties_column
        return np.asarray(
            self.to_home * at_home[self.row, self.card]
            + builds * on_column[self.row, self.card]
            + uncovers * worth_of_under
        )

    @cached_property
    def gain_in_reach(self) -> Array:
        """The worth of the stock cards that the move brings into reach, less those put out."""
        # A card that could be played soon matters more.
        needed = self._worth_on_a_column / (1.0 + self.cards[..., CardRow.COLUMN_GAP])
        needed += self._worth_at_home / (1.0 + self.cards[..., CardRow.HOME_GAP])
        games = self.row[self.from_stock]
        places = self.cards[games, :, CardRow.PLACE].astype(np.intp)
        taken = self.feature(CardRow.PLACE, self.card)[self.from_stock, None]
        size = self._talon_size[self.from_stock, None]
        in_reach_after = (
            _in_reach(self.turn.rules.draw)[size - 1, taken - 1] >> (places - (places > taken)) & 1
        )
        change = (in_reach_after - self.cards[games, :, CardRow.IN_REACH]) * (places != taken)
        gains = np.zeros(len(self.row))
        gains[self.from_stock] = (change * needed[games]).sum(axis=1)
        return gains

    @property
    def lateness(self) -> Array:
        """How far through the stock the card lies, up to 1; 0 for a card from elsewhere."""
        place = self.feature(CardRow.PLACE, self.card) * self.from_stock
        return np.asarray(place / np.maximum(self._talon_size, 1))

    @property
    def hosts_a_run(self) -> Array:
        """Whether some whole column could move onto the card."""
        heads = self.cards[self.row, :, CardRow.BOTTOM] > 0
        return np.asarray((heads & (_builds_down()[self.card] == 1)).any(axis=1))

    def game_has(self, cards: Array) -> Array:
        """Whether the move's game has any of `cards`, a mask by game and card."""
        return np.asarray(cards.any(axis=1))[self.row]

    @cached_property
    def _talon_size(self) -> Array:
        return np.asarray(self.total(Global.STOCK) + self.total(Global.WASTE))

    @cached_property
    def _goals(self) -> tuple[Array, Array, Array]:
        """The game, the card and the worth of each."""
        reserve_top = self.cards[..., CardRow.RESERVE] & self.cards[..., CardRow.TOP]
        worth = reserve_top + _WORTH_OF_A_HEAD * self.cards[..., CardRow.BOTTOM]
        games, goals = np.nonzero(worth)
        return games, goals, worth[games, goals, None]

    @cached_property
    def _worth_on_a_column(self) -> Array:
        games, goals, worth = self._goals
        builds = _builds_down()[:, goals].T
        comes_nearer = builds <= self.cards[games, goals, CardRow.COLUMN_GAP, None]
        return self._summed_by_game(games, worth * comes_nearer / builds)

    @cached_property
    def _worth_at_home(self) -> Array:
        games, goals, worth = self._goals
        ranks_below, other_suit = np.divmod(goals[:, None] - _CARDS, SUITS)
        goes_first = (ranks_below > 0) & (other_suit == 0)
        return self._summed_by_game(games, worth * goes_first / np.maximum(ranks_below, 1))

    def _summed_by_game(self, games: Array, worths: Array) -> Array:
        sums = np.zeros((len(self.turn), CARDS))
        np.add.at(sums, games, worths)
        return sums


@cache
def _hosts() -> Array:
    """By card and way."""
    return np.array([[host(card, way) for way in range(CROSSED + 1)] for card in range(CARDS)])


@cache
def _builds_down() -> Array:
    """By two cards: how many must be built on the first, the second included, to place it."""
    builds = np.zeros((CARDS, CARDS))
    under = _CARDS
    for count in range(1, CARDS // 2 + 1):
        for way in (STRAIGHT, CROSSED):
            builds[_hosts()[under, way], _CARDS] = count
        under = _hosts()[under, STRAIGHT]
    return builds


@cache
def _in_reach(draw: int) -> Array:
    """By the sizes of the talon and the waste: the set of places that presses can bring up."""
    sizes = range(STOCK_SIZE + 1)
    return np.array([[places_in_reach(size, waste, draw) for waste in sizes] for size in sizes])
