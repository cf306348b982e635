"""The simplest players. They play under any rules, view and stock mode."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from canfield_agents.heuristics.legal_moves import LegalMoves, choose_uniformly
from canfield_agents.protocol import Turn


@dataclass(frozen=True)
class Baseline:
    seed: int = 0
    view: str = "memory"
    stock: str | None = None
    encoding: ClassVar[str | None] = "cards"


class Random(Baseline):
    """Any move that the mask offers, all equally likely."""

    encoding = None  # it reads only the mask

    def act(self, turn: Turn) -> NDArray[np.intp]:
        return choose_uniformly(turn.masks, turn.seeds(self.seed))


class First(Baseline):
    """The first filled slot of the `moves` encoding: what its order wins with no learning."""

    encoding = "moves"

    def act(self, turn: Turn) -> NDArray[np.intp]:
        return np.asarray(turn.masks.argmax(axis=1))


class Greedy(Baseline):
    """A reserve card, else emptying a column, else a card home, else a stock card."""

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
