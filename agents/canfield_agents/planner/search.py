"""Choosing one line: the network proposes some, and the solver tries them on sampled reserves."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from canfield_agents.network.spec import Network
from canfield_agents.planner.determinization import (
    EASY_DEAL,
    compile_solver,
    follow_to_turn,
    play_line,
    sample_deals,
)
from canfield_agents.planner.tree import TreeNode, grow_tree, line_to, new_evaluator
from canfield_env.engine.state import RESERVE_SIZE, Deal, Position, rule_flags
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state
from canfield_env.jit.compiler import compile_in_parallel
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_env.solver import DEFAULT_MAX_NODES
from canfield_env.solver.solving import Solver

MAX_NETWORK_LINES = 32
MAX_SOLVER_LINES = 8

BUDGET_PER_SAMPLE = 2
# The solver's limit for one search. Fewer would favour lines that commit early, as their wins are
# found sooner.
NODES_PER_SAMPLE = 15_000
NODES_PER_BUDGET = 15_000  # times the budget: past this, a plan tries no more samples or lines
VALUE_WEIGHT = 0.11  # of the network's value in a line's score; the share of samples won has 1

# The network overrates lines that its policy would never play, as it has not been trained on them.
SURPRISAL_COST = 0.005
SOLVER_SURPRISAL = 5.0  # assumed for a line from the solver


class Candidate(NamedTuple):
    """A line of actions up to the next reserve card, and the network's value of its end."""

    line: Array
    end: Position  # in the deal that the line was found in
    value: float


class LineSearch:
    """Finds the line to play from a position. It reuses its memory from one search to the next."""

    def __init__(self, network: Network, settings: Settings, budget: int) -> None:
        self._rules, self._budget = settings.rules, budget
        self._flags = rule_flags(settings.rules)
        self._evaluator = new_evaluator(network, settings)
        self._episode = self._evaluator.episodes[0]
        self._nodes = TreeNode.array(budget)
        self._solver = Solver(NODES_PER_SAMPLE)
        self._endgame_solver = Solver(DEFAULT_MAX_NODES)
        self._solver_nodes = 0  # how many the solver has searched for the current plan
        self._load_kernels(settings)

    def line(self, game: Game) -> list[int]:
        """Return the actions up to the next card turned, or to the win if no card is hidden.

        The list is empty if no line is found. `game` must be a sample, and not the true deal.
        """
        start, deal = engine_state(game)
        if not hidden_cards(start.reserve, self._rules):
            return [*map(int, self._endgame_solver.winning_line(start, deal, self._rules))]
        samples = sample_deals(start, deal, range(math.ceil(self._budget / BUDGET_PER_SAMPLE)))
        best = self._best_candidate(samples, start, self.network_lines(start, deal))
        return [*map(int, best.line)] if best else []

    def network_lines(self, start: Position, deal: Deal) -> list[Candidate]:
        """Return the lines to a turned card that the network values most, best first."""
        # Valuing a line's end takes an evaluation for each hidden card.
        budget = math.ceil(self._budget * start.reserve / RESERVE_SIZE)
        self._episode.position, self._episode.deal = start, deal
        nodes = self._nodes[: grow_tree(self._evaluator, self._nodes, budget, start.reserve)]
        ends = np.flatnonzero(nodes["position"]["reserve"] < start.reserve)
        values = nodes["value"] - SURPRISAL_COST * nodes["surprisal"]
        best = ends[np.argsort(-values[ends], kind="stable")[:MAX_NETWORK_LINES]]
        return [
            Candidate(line_to(nodes, end), nodes[end].position.copy(), values[end]) for end in best
        ]

    def _best_candidate(
        self, samples: list[Deal], start: Position, candidates: list[Candidate]
    ) -> Candidate | None:
        """Return the candidate with the best score on the sampled deals.

        The network's favourite is tried first. Where it loses a sample that could have been won,
        the start of the solver's win becomes a rival too.
        """
        favourite, rivals = candidates[0] if candidates else None, candidates[1:]
        won, spoiled, tried = [], [], 0
        visited, room = {each.end.tobytes() for each in candidates}, MAX_SOLVER_LINES
        self._solver_nodes, max_nodes = 0, self._budget * NODES_PER_BUDGET
        wins = partial(self._wins_after, start)
        for sample in samples:
            if 2 * self._solver_nodes > max_nodes:  # half is left for the rivals
                break
            tried += 1
            if favourite and wins(favourite.line, sample):
                won.append(sample)
                continue
            line = self._solver.winning_line(start, sample, self._rules)
            self._solver_nodes += self._solver.nodes
            if len(line):
                spoiled.append(sample)
                if room and (rival := self._solver_candidate(line, start, sample, visited)):
                    rivals.append(rival)
                    room -= 1
        selection = BranchAndBound(spoiled + won, wins, VALUE_WEIGHT * tried)
        if favourite:
            selection.consider(favourite, losses=len(spoiled))
        for rival in sorted(rivals, key=lambda each: -each.value):
            if self._solver_nodes > max_nodes:
                break
            selection.consider(rival)
        return selection.best

    def _wins_after(self, start: Position, line: Array, deal: Deal) -> bool:
        """Whether the solver wins `deal` after `line`.

        The line is played again in each deal, as automatic moves may bring in a hidden card.
        """
        end = start.copy()
        play_line(end, deal, self._flags, line)
        wins = self._solver.wins(end, deal, self._rules)
        self._solver_nodes += self._solver.nodes
        return wins

    def _solver_candidate(
        self, line: Array, start: Position, deal: Deal, visited: set[bytes]
    ) -> Candidate | None:
        """Cut a winning line end its first turned card. Returns None if that end is `visited`."""
        self._episode.position, self._episode.deal = start, deal
        steps = follow_to_turn(self._evaluator.episodes, self._evaluator.history, line)
        end = self._episode.position.copy()
        if not steps or end.tobytes() in visited:
            return None
        visited.add(end.tobytes())
        grow_tree(
            self._evaluator, self._nodes, 1, start.reserve
        )  # a tree of one node, for its value
        value = self._nodes[0].value - SURPRISAL_COST * SOLVER_SURPRISAL
        return Candidate(line[:steps].copy(), end, value)

    def _load_kernels(self, settings: Settings) -> None:
        """Compile the kernels now, so that this does not count as the time of the first game."""
        start, self._episode.deal = engine_state(Game(EASY_DEAL, settings.rules))
        self._episode.position = start
        compile_tree = partial(grow_tree, self._evaluator, self._nodes, 1, start.reserve)
        compile_in_parallel(compile_tree, compile_solver)
        compile_tree()
        compile_solver()


class BranchAndBound:
    """Picks the best of several lines on the same sampled deals.

    A line scores `value_weight` times its value, less one for each of `deals` that it loses. It is
    tried first on the deals that others have lost, and is dropped once it cannot be the best. So
    most lines cost a few searches, where the full score would take one for each deal.
    """

    def __init__(
        self, deals: Iterable[Deal], wins: Callable[[Array, Deal], bool], value_weight: float
    ) -> None:
        self._deals, self._wins, self._value_weight = list(deals), wins, value_weight
        self.best: Candidate | None = None
        self._best_score = -math.inf

    def consider(self, candidate: Candidate, losses: int | None = None) -> None:
        """Make `candidate` the best if it scores more. Give its `losses` if they are known."""
        highest = self._value_weight * candidate.value
        if losses is None:
            losses = self._count_losses(candidate.line, highest - self._best_score)
        if losses < highest - self._best_score:
            self.best, self._best_score = candidate, highest - losses

    def _count_losses(self, line: Array, too_many: float) -> int:
        """Count the deals that `line` loses, up to `too_many`, and move those to the front."""
        losses = 0
        for index, deal in enumerate(self._deals):
            if losses >= too_many:
                break
            if not self._wins(line, deal):
                self._deals.insert(losses, self._deals.pop(index))
                losses += 1
        return losses


def hidden_cards(reserve: int, rules: Rules) -> int:
    """Return how many cards of a reserve of this size cannot be placed. A lone one can be."""
    return 0 if rules.open_reserve or reserve <= 2 else reserve - 1
