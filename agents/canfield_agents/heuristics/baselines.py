"""The simplest players, and what all heuristic players share. They play under any rules or view."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from canfield_agents.protocol import Turn
from canfield_env.engine.actions import DESTINATIONS, DRAW, HOME, SPACE
from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.card_features import CARD_FEATURES, GLOBALS_AT, CardRow, Global
from canfield_env.jit.structs import Array


@dataclass(frozen=True)
class Baseline:
    """The settings of a heuristic player. `seed` is for its random choices."""

    seed: int = 0
    view: str = "memory"
    stock: str | None = None
    encoding: ClassVar[str | None] = "cards"


class Random(Baseline):
    """Samples uniformly from the legal moves."""

    encoding = None  # it reads only the mask

    def act(self, turn: Turn) -> NDArray[np.intp]:
        return choose_uniformly(turn.masks, turn.seeds(self.seed))


class First(Baseline):
    """Plays the first legal action of the `moves` encoding: what that order wins by itself."""

    encoding = "moves"

    def act(self, turn: Turn) -> NDArray[np.intp]:
        return np.asarray(turn.masks.argmax(axis=1))


class Greedy(Baseline):
    """Prefers a reserve card, then emptying a column, then a card home, then a stock card."""

    def act(self, turn: Turn) -> NDArray[np.intp]:
        moves = LegalMoves(turn)
        preferences = [
            moves.from_reserve,
            moves.empties_column,
            moves.to_home,
            moves.from_stock,
            moves.is_draw,
        ]
        return moves.best(np.select(preferences, range(len(preferences), 0, -1)), self.seed)


class LegalMoves:
    """The legal moves of a turn, with their facts by name.

    Each array has one entry for each move, game after game. `cards` is the exception: it holds the
    observations, with the shape (games, 52, CARD_FEATURES).
    """

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.cards = turn.observations[:, :GLOBALS_AT].reshape(len(turn), CARDS, CARD_FEATURES)
        self.row, self.action = np.nonzero(turn.masks)
        self.is_draw = self.action == DRAW
        self.card, self.destination = np.divmod(self.action % DRAW, DESTINATIONS)

        self.from_reserve = self._card_is(CardRow.RESERVE)
        self.from_stock = self._card_is(CardRow.STOCK) | self._card_is(CardRow.WASTE)
        self.from_column = self._card_is(CardRow.COLUMN)
        self.from_home = self._card_is(CardRow.HOME)
        self.empties_column = self._card_is(CardRow.BOTTOM)
        self.to_home = (self.destination == HOME) & ~self.is_draw
        self.to_space = self.destination == SPACE

    def card_feature(self, feature: CardRow, card: Array) -> Array:
        """Return, for each move, a feature of the given card in its game."""
        return np.asarray(self.cards[self.row, card, feature], np.intp)

    def global_feature(self, feature: Global) -> Array:
        """Return, for each move, a feature of its whole game."""
        return np.asarray(self.turn.observations[self.row, GLOBALS_AT + feature], np.intp)

    def best(self, scores: Array, seed: int) -> NDArray[np.intp]:
        """Return each game's action with the highest score. Ties are broken at random."""
        by_action = np.full(self.turn.masks.shape, -np.inf)
        by_action[self.row, self.action] = scores
        is_best = by_action == by_action.max(axis=1, keepdims=True)
        return choose_uniformly(is_best, self.turn.seeds(seed))

    def _card_is(self, feature: CardRow) -> Array:
        return np.asarray((self.card_feature(feature, self.card) > 0) & ~self.is_draw)


def choose_uniformly(choices: NDArray[np.bool_], seeds: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Sample one true column of each row of `choices`, with the random bits in `seeds`."""
    rows, columns = np.nonzero(choices)
    counts = np.bincount(rows)
    picks = (seeds % counts.astype(np.uint64)).astype(np.intp)
    return np.asarray(columns[counts.cumsum() - counts + picks])
