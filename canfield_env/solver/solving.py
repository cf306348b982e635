"""`solve` and `Solver`: whether a deal, or a game in progress, can be won with all cards known."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from canfield_env.engine.state import Deal, Position, RuleFlags, rule_flags
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.game.game import Game, engine_state, play_with_draws
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, RulesLike, load_rules
from canfield_env.solver import DEFAULT_MAX_NODES, DEFAULT_MEMORY_MB, MAX_MEMORY_MB
from canfield_env.solver.lines import MAX_MOVES_PER_RUN, expand_runs
from canfield_env.solver.search import NOT_STARTED, WON, new_workspace, search_each, write_line
from canfield_env.solver.shortcuts import ALL_SHORTCUTS, EARLY_FILL, RUNS, proved_shortcuts

VERDICTS = ("unknown", "won", "lost")

_MAX_NODES = 2**62  # so that the count fits in an int64
_FIRST_TRY_NODES = 125_000
WINNABLE_NODES = 100_000

_per_thread = threading.local()


@dataclass(frozen=True)
class Solution:
    """What the solver found."""

    verdict: str
    """Either "won", "lost" (no winning line exists) or "unknown" (the limit came first)."""
    moves: list[str]
    """The moves that win from where the game stood; none unless the verdict is "won"."""
    nodes: int
    """How many positions the search visited."""
    _start: dict[str, Any] = field(repr=False)

    def record(self) -> dict[str, Any]:
        """Return the whole game's record, with the verdict, ready for `json.dumps`."""
        return self._start | {
            "moves": self._start["moves"] + self.moves,
            "won": self.verdict == "won",
            "verdict": self.verdict,
            "nodes": self.nodes,
        }


def solve(
    game: Game | str,
    rules: RulesLike | None = None,
    *,
    max_nodes: int = DEFAULT_MAX_NODES,
    memory_mb: int = DEFAULT_MEMORY_MB,
) -> Solution:
    """Decide whether a game can be won with all cards known. The result is deterministic.

    Args:
        game: A deal, or a `Game`, which is solved from where it stands and left as it was.
        rules: For a deal; `standard` by default.
        max_nodes: After this many positions, the verdict is `unknown`.
        memory_mb: The most that the search may use.
    """
    if not isinstance(game, Game):
        game = Game(game, "standard" if rules is None else rules)
    elif rules is not None and load_rules(rules) != game.rules:
        raise CanfieldError(f"the game is played under {game.rules}, not {load_rules(rules)}")
    return Solver(*check_limits(max_nodes, memory_mb)).solve(game)


def check_limits(max_nodes: object, memory_mb: object) -> tuple[int, int]:
    """Return a user's limits as ints, or raise if one is out of range."""
    return (
        whole_number("max_nodes", max_nodes, 1),
        whole_number("the memory in MB", memory_mb, 1, MAX_MEMORY_MB),
    )


class Solver:
    """Solves one game after another, reusing its memory. It is not thread-safe."""

    def __init__(
        self, max_nodes: int, memory_mb: int = DEFAULT_MEMORY_MB, shortcuts: int = ALL_SHORTCUTS
    ) -> None:
        self._max_nodes = min(max_nodes, _MAX_NODES)
        try:
            self._workspace = new_workspace(max_nodes, memory_mb)
        except MemoryError:
            raise CanfieldError(
                f"this machine cannot spare the solver {memory_mb:,} MB; give it less"
            ) from None
        self._shortcuts = shortcuts
        self._position, self._deal = Position.array(1), Deal.array(1)  # one game, as a batch
        self._node_counts = np.zeros(1, np.int64)

    @property
    def nodes(self) -> int:
        """How many positions the last search visited."""
        return int(self._node_counts[-1])

    @property
    def most_home(self) -> int:
        """The most cards home in any position of the last search."""
        return int(self._workspace.search["most_home"][0])

    def decide(self, game: Game) -> str:
        """Return only the verdict: "won", "lost" or "unknown"."""
        return VERDICTS[self._search(*engine_state(game), game.rules)]

    def solve(self, game: Game) -> Solution:
        """Return the verdict, with the winning moves if there are any."""
        verdict, moves = self.decide(game), []
        if verdict == "won":
            position, deal = engine_state(game)
            line = self._line(position, deal, game.rules)
            moves = play_with_draws(position.copy(), deal, game.rules, line)
        return Solution(verdict, moves, self.nodes, game.record())

    def wins(self, position: Position, deal: Deal, rules: Rules) -> bool:
        """Return whether a win is found within the limits."""
        return self._search(position, deal, rules) == WON

    def wins_each(
        self, positions: Array, deals: Array, rule_sets: Sequence[Rules], indexes: Array
    ) -> Array:
        """Return `wins` for each of n games, as bools of shape (n,), with no Python call for each.

        `positions`, `deals` and `indexes` have shape (n,). Game i has `rule_sets[indexes[i]]`.
        """
        wins = np.zeros(len(indexes), np.bool_)
        for index in np.unique(indexes):
            rows = indexes == index
            wins[rows] = self._search_each(positions[rows], deals[rows], rule_sets[index]) == WON
        return wins

    def winning_line(self, position: Position, deal: Deal, rules: Rules) -> Array:
        """Return a win's actions under stock `reach`, or none. The next search overwrites them."""
        won = self.wins(position, deal, rules)
        return self._line(position, deal, rules) if won else self._workspace.line[:0]

    def _search(self, position: Position, deal: Deal, rules: Rules) -> int:
        self._position[0], self._deal[0] = position, deal
        return int(self._search_each(self._position, self._deal, rules)[0])

    def _search_each(self, positions: Array, deals: Array, rules: Rules) -> Array:
        """Return each game's index into `VERDICTS`. Every question to the solver comes here."""
        verdicts = np.full(len(positions), NOT_STARTED)
        self._node_counts = np.zeros(len(positions), np.int64)

        def run(under: Rules, max_nodes: int) -> None:
            problem = positions, deals, *_flags_and_shortcuts(under, self._shortcuts), max_nodes
            while not search_each(*problem, verdicts, self._node_counts, self._workspace):
                pass  # Python handles Ctrl-C here

        first_try_nodes = min(self._max_nodes // 2, _FIRST_TRY_NODES)
        if not rules.reserve_first and self._shortcuts & EARLY_FILL and first_try_nodes:
            # The stricter game is pruned far better. Its wins count here, but its losses do not.
            run(replace(rules, reserve_first=True), first_try_nodes)
            verdicts[verdicts != WON] = NOT_STARTED
        run(rules, self._max_nodes)
        return verdicts

    def _line(self, position: Position, deal: Deal, rules: Rules) -> Array:
        """Return the actions of the win just found."""
        line = self._workspace.line[: write_line(self._workspace)]
        flags, shortcuts = _flags_and_shortcuts(rules, self._shortcuts)
        if not shortcuts & RUNS:
            return line
        expanded = np.empty(len(line) * MAX_MOVES_PER_RUN, np.uint8)
        replay = self._workspace.search[0].replay
        return expanded[: expand_runs(position, deal, flags, line, expanded, replay)]


@cache
def _flags_and_shortcuts(rules: Rules, wanted: int) -> tuple[RuleFlags, int]:
    return rule_flags(rules), proved_shortcuts(rules, wanted)


def is_winnable(deal: str, rules: Rules) -> bool:
    """Return whether a win is found within `WINNABLE_NODES`, which misses the hardest deals."""
    if not hasattr(_per_thread, "solver"):
        _per_thread.solver = Solver(WINNABLE_NODES)
    return bool(_per_thread.solver.decide(Game(deal, rules)) == "won")
