"""The moves on offer in a turn, with their plain facts by name, for heuristic players."""

import numpy as np
from numpy.typing import NDArray

from canfield_agents.protocol import Turn
from canfield_env.engine.actions import DESTINATIONS, DRAW, HOME, SPACE
from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.card_features import CARD_FEATURES, GLOBALS_AT, CardRow, Global
from canfield_env.jit.structs import Array


class LegalMoves:
    """Every move that the masks offer. Each array has one entry a move, game after game."""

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

    def feature(self, feature: CardRow, card: Array) -> Array:
        """For each move, a feature of one card in its game."""
        return np.asarray(self.cards[self.row, card, feature], np.intp)

    def total(self, feature: Global) -> Array:
        """For each move, a feature of its whole game."""
        return np.asarray(self.turn.observations[self.row, GLOBALS_AT + feature], np.intp)

    def best(self, scores: Array, seed: int) -> NDArray[np.intp]:
        """Each game's action with the highest score, with ties broken at random."""
        by_action = np.full(self.turn.masks.shape, -np.inf)
        by_action[self.row, self.action] = scores
        return choose_uniformly(
            by_action == by_action.max(axis=1, keepdims=True), self.turn.seeds(seed)
        )

    def _card_is(self, feature: CardRow) -> Array:
        return np.asarray((self.feature(feature, self.card) > 0) & ~self.is_draw)


def choose_uniformly(choices: NDArray[np.bool_], seeds: NDArray[np.uint64]) -> NDArray[np.intp]:
    """One of each row's true columns, uniformly."""
    rows, columns = np.nonzero(choices)
    counts = np.bincount(rows)
    picks = (seeds % counts.astype(np.uint64)).astype(np.intp)
    return np.asarray(columns[counts.cumsum() - counts + picks])
