"""Solving a list of deals: the unit of work that is handed to another process or machine."""

from dataclasses import dataclass
from typing import Any

from canfield_env.game import Game
from canfield_env.rules import Rules
from canfield_env.solver.solving import Solver

_MOST_DEALS_A_CHUNK = 16
_LEAST_CHUNKS = 256


def chunk_size(deals: int) -> int:
    """A short list may well be of hard deals, so it goes one deal at a time, to every core."""
    return min(max(deals // _LEAST_CHUNKS, 1), _MOST_DEALS_A_CHUNK)


@dataclass(frozen=True)
class SolveChunk:
    """A picklable function from deals to their records."""

    rules: Rules
    max_nodes: int
    memory_mb: int

    @property
    def limits(self) -> dict[str, int]:
        return {"max_nodes": self.max_nodes, "memory_mb": self.memory_mb}

    def __call__(self, deals: list[str]) -> list[dict[str, Any]]:
        solver = Solver(self.max_nodes, self.memory_mb)
        solutions = (solver.solve(Game(deal, self.rules)) for deal in deals)
        return [solution.record() | {"limits": self.limits} for solution in solutions]
