"""A player that follows the seven usual pieces of advice. Each gives points to the legal moves.

It reads only the observation, and does no search. The points were tuned on validation deals.
"""

from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from canfield_agents.heuristics.baselines import Baseline, LegalMoves
from canfield_agents.protocol import Turn
from canfield_env.engine.pack import CARDS, CROSSED, STRAIGHT, SUITS, host
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.engine.stock import draws_per_pass, places_in_reach
from canfield_env.envs.encodings.card_features import CardRow, Global
from canfield_env.jit.structs import Array

# The goals are the reserve's top, worth 1, and the head of each run, whose move frees a column.
_WORTH_OF_A_HEAD = 0.5
_WORTH_OF_ANY_CARD_HOME = 0.25

_CARDS = np.arange(CARDS)


class Lookahead(LegalMoves):
    """The legal moves, with what each would do for the *goals*: the cards to be moved next.

    A card that lets a goal move at once has the goal's worth. One step further has half of it.
    """

    @cached_property
    def gain(self) -> Array:
        """The worth of the card that the move sends home, builds or uncovers."""
        on_column, at_home = self._worth_on_a_column, self._worth_at_home
        way = np.where(self.card_feature(CardRow.CROSSED, self.card), CROSSED, STRAIGHT)
        under = _hosts()[self.card, way]
        under_goes_home = self.card_feature(CardRow.FITS_HOME, under)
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
        """The worth of the stock cards that the move brings into reach, less those it puts out."""
        # A card that could be played soon matters more.
        needed = self._worth_on_a_column / (1.0 + self.cards[..., CardRow.COLUMN_GAP])
        needed += self._worth_at_home / (1.0 + self.cards[..., CardRow.HOME_GAP])
        games = self.row[self.from_stock]
        places = self.cards[games, :, CardRow.PLACE].astype(np.intp)
        taken = self.card_feature(CardRow.PLACE, self.card)[self.from_stock, None]
        size = self._talon_size[self.from_stock, None]
        reached = _in_reach(self.turn.rules.draw)[size - 1, taken - 1]
        in_reach_after = reached >> (places - (places > taken)) & 1
        change = (in_reach_after - self.cards[games, :, CardRow.IN_REACH]) * (places != taken)
        gains = np.zeros(len(self.row))
        gains[self.from_stock] = (change * needed[games]).sum(axis=1)
        return gains

    @property
    def lateness(self) -> Array:
        """How far through the stock the card lies, up to 1; 0 for a card from elsewhere."""
        place = self.card_feature(CardRow.PLACE, self.card) * self.from_stock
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
        return np.asarray(self.global_feature(Global.STOCK) + self.global_feature(Global.WASTE))

    @cached_property
    def _goals(self) -> tuple[Array, Array, Array]:
        """The game, the card and the worth of each goal."""
        reserve_top = self.cards[..., CardRow.RESERVE] & self.cards[..., CardRow.TOP]
        worth = reserve_top + _WORTH_OF_A_HEAD * self.cards[..., CardRow.BOTTOM]
        games, goals = np.nonzero(worth)
        return games, goals, worth[games, goals, None]

    @cached_property
    def _worth_on_a_column(self) -> Array:
        """(games, 52): what each card would be worth to the goals if it were built on a column."""
        games, goals, worth = self._goals
        builds = _builds_down()[:, goals].T
        comes_nearer = builds <= self.cards[games, goals, CardRow.COLUMN_GAP, None]
        return self._summed_by_game(games, worth * comes_nearer / builds)

    @cached_property
    def _worth_at_home(self) -> Array:
        """(games, 52): what each card would be worth to the goals if it went home."""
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
    """Return the host of each card, by card and way."""
    return np.array([[host(card, way) for way in range(CROSSED + 1)] for card in range(CARDS)])


@cache
def _builds_down() -> Array:
    """Return (52, 52): how many cards must be built on the first to place the second on top."""
    builds = np.zeros((CARDS, CARDS))
    under = _CARDS
    for count in range(1, CARDS // 2 + 1):
        for way in (STRAIGHT, CROSSED):
            builds[_hosts()[under, way], _CARDS] = count
        under = _hosts()[under, STRAIGHT]
    return builds


@cache
def _in_reach(draw: int) -> Array:
    """Return the set of places that draws can bring up, by the sizes of the talon and the waste."""
    sizes = range(STOCK_SIZE + 1)
    return np.array([[places_in_reach(size, waste, draw) for waste in sizes] for size in sizes])


class Tips(Baseline):
    """Makes the move with the most points. A draw has 0, so a move with fewer is held back."""

    def act(self, turn: Turn) -> NDArray[np.intp]:
        moves = Lookahead(turn)
        points = make_progress(moves) + lose_patience(moves)
        points = points + sum(advice(moves) for advice in ADVICE)
        return moves.best(points, self.seed)


def make_progress(moves: Lookahead) -> Array:
    """Give each kind of move its basic points."""
    kinds = [
        (moves.from_reserve, 20),
        (moves.empties_column, 10),
        (moves.to_home | moves.from_stock, 1),
        (moves.from_column, -1),
    ]
    return np.select([kind for kind, _ in kinds], [points for _, points in kinds])


def lose_patience(moves: Lookahead) -> Array:
    """Under `press`: stop holding back after a fruitless pass, and avoid reversible moves."""
    if moves.turn.stock != "press":
        return np.zeros(len(moves.row))
    stall = moves.global_feature(Global.STALL)
    reversible = moves.from_home | moves.from_column & ~(moves.to_home | moves.empties_column)
    pass_in_vain = stall > draws_per_pass(moves.turn.rules.draw)
    return np.select([reversible, moves.is_draw], [-stall, np.where(pass_in_vain, -4, 0)])


def plan_ahead(moves: Lookahead) -> Array:
    """1. Make the moves that lead to playing the reserve's top, or to joining two runs."""
    return np.where(moves.from_home, 0, 6 * moves.gain)


def keep_needed_cards_in_reach(moves: Lookahead) -> Array:
    """2. Playing a stock card shifts all later ones, so prefer late cards and useful shifts."""
    if moves.turn.rules.passes:  # a card that is held back may not come again
        return np.zeros(len(moves.row))
    return np.where(moves.from_stock, 6 * moves.gain_in_reach + moves.lateness, 0)


def build_foundations_when_blocked(moves: Lookahead) -> Array:
    """3. When four runs block the reserve, and no two are near to merging, send cards home."""
    heads, gaps = moves.cards[..., CardRow.BOTTOM], moves.cards[..., CardRow.COLUMN_GAP]
    can_merge = moves.game_has(heads & (gaps <= 2))
    blocked = (
        ~can_merge
        & (moves.global_feature(Global.SPACES) == 0)
        & (moves.global_feature(Global.RESERVE) > 0)
    )
    return np.where(blocked & moves.to_home, 1, 0)


def dig_for_base_cards(moves: Lookahead) -> Array:
    """4. A base-rank card in the reserve shuts its whole suit out, so digging comes first."""
    buried = moves.game_has(moves.cards[:, :SUITS, CardRow.RESERVE])
    return np.where(buried, 2 * (moves.gain + moves.from_reserve + moves.empties_column), 0)


def use_spaces_well(moves: Lookahead) -> Array:
    """5. Keep a space for a stock card that a whole run then moves onto, which frees another."""
    if moves.turn.rules.passes:  # that card may not come again
        return np.zeros(len(moves.row))
    spends_a_space = moves.to_space & (moves.global_feature(Global.RESERVE) == 0)
    return np.where(spends_a_space, np.where(moves.from_stock & moves.hosts_a_run, 6, -3), 0)


def worry_back_with_care(moves: Lookahead) -> Array:
    """6. A card that comes down can be buried, so it takes a clear gain to bring one down."""
    return np.where(moves.from_home, 6 * moves.gain - 3, 0)


def look_through_the_stock(moves: Lookahead) -> Array:
    """7. Draw until every card is placed. `reach` does so by itself, and `table` would forget."""
    is_worth_it = moves.turn.view == "memory" and not moves.turn.rules.passes
    unplaced = moves.game_has(moves.cards[..., CardRow.UNKNOWN])
    return np.where(moves.is_draw & unplaced & is_worth_it, 100, 0)


ADVICE = (
    plan_ahead,
    keep_needed_cards_in_reach,
    build_foundations_when_blocked,
    dig_for_base_cards,
    use_spaces_well,
    worry_back_with_care,
    look_through_the_stock,
)
