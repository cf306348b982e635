"""Choosing one line: the network proposes some, and the solver tries them on sampled reserves."""

import math
from functools import partial

import numpy as np

from canfield_agents.network.arrays import Network
from canfield_agents.planner.determinization import (
    EASY_DEAL,
    compile_solver,
    follow_to_turn,
    play_line,
    sample_deals,
)
from canfield_agents.planner.evaluator import new_evaluator
from canfield_agents.planner.selection import BranchAndBound, Candidate
from canfield_agents.planner.tree import TreeNode, grow, line_to
from canfield_env.engine.state import RESERVE_SIZE, Deal, Position, rule_flags
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state
from canfield_env.jit.parallel_compile import compile_in_parallel
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_env.solver.limits import DEFAULT_MAX_NODES
from canfield_env.solver.solving import Solver

MOST_FROM_THE_NETWORK = 32
MOST_FROM_THE_SOLVER = 8

BUDGET_PER_SAMPLE = 2
# Fewer would favour lines that commit early, as their wins are found sooner.
NODES_PER_SAMPLE = 15_000
NODES_PER_BUDGET = 15_000  # for a whole plan: past this, it takes on no more samples or lines
VALUE_WEIGHT = 0.11  # beside 1 for the share of samples won

# The network overrates lines that its policy would never play, as it has not been trained on them.
COST_OF_SURPRISE = 0.005
SURPRISE_OF_THE_SOLVER = 5.0


def hidden_cards(reserve: int, rules: Rules) -> int:
    """How many cards of a reserve cannot be placed. The last one face down is known."""
    return 0 if rules.open_reserve or reserve <= 2 else reserve - 1


class Planning:
    """Plans for one game after another, in the same memory."""

    def __init__(self, network: Network, settings: Settings, budget: int) -> None:
        self._rules, self._budget = settings.rules, budget
        self._flags = rule_flags(settings.rules)
        self._evaluator = new_evaluator(network, settings)
        self._episode = self._evaluator.episodes[0]
        self._nodes = TreeNode.array(budget)
        self._solver = Solver(NODES_PER_SAMPLE)
        self._endgame_solver = Solver(DEFAULT_MAX_NODES)
        self._searched = 0  # by the solver, for the plan in the making
        self._load_kernels(settings)

    def line(self, game: Game) -> list[int]:
        """Actions up to the next card turned, or to the win if none is hidden; or no actions."""
        start, deal = engine_state(game)
        if not hidden_cards(start.reserve, self._rules):
            return [*map(int, self._endgame_solver.winning_line(start, deal, self._rules))]
        samples = sample_deals(start, deal, range(math.ceil(self._budget / BUDGET_PER_SAMPLE)))
        best = self._best_on(samples, start, self.network_lines(start, deal))
        return [*map(int, best.line)] if best else []

    def network_lines(self, start: Position, deal: Deal) -> list[Candidate]:
        """The lines to a turned card that the network likes most, best first."""
        # Valuing a line's end takes an evaluation for each hidden card.
        budget = math.ceil(self._budget * start.reserve / RESERVE_SIZE)
        self._episode.position, self._episode.deal = start, deal
        nodes = self._nodes[: grow(self._evaluator, self._nodes, budget, start.reserve)]
        ends = np.flatnonzero(nodes["position"]["reserve"] < start.reserve)
        values = nodes["value"] - COST_OF_SURPRISE * nodes["surprise"]
        best = ends[np.argsort(-values[ends], kind="stable")[:MOST_FROM_THE_NETWORK]]
        return [Candidate(line_to(nodes, at), nodes[at].position.copy(), values[at]) for at in best]

    def _best_on(
        self, samples: list[Deal], start: Position, candidates: list[Candidate]
    ) -> Candidate | None:
        """Where the network's favourite throws a win away, the start of that win is a rival too."""
        favourite, rivals = candidates[0] if candidates else None, candidates[1:]
        won, thrown_away, tried = [], [], 0
        met, room = {each.end.tobytes() for each in candidates}, MOST_FROM_THE_SOLVER
        self._searched, most_nodes = 0, self._budget * NODES_PER_BUDGET
        wins = partial(self._wins_after, start)
        for sample in samples:
            if 2 * self._searched > most_nodes:
                break
            tried += 1
            if favourite and wins(favourite.line, sample):
                won.append(sample)
                continue
            line = self._solver.winning_line(start, sample, self._rules)
            self._searched += self._solver.nodes
            if len(line):
                thrown_away.append(sample)
                if room and (rival := self._start_of(line, start, sample, met)):
                    rivals.append(rival)
                    room -= 1
        selection = BranchAndBound(thrown_away + won, wins, VALUE_WEIGHT * tried)
        if favourite:
            selection.offer(favourite, losses=len(thrown_away))
        for rival in sorted(rivals, key=lambda each: -each.value):
            if self._searched > most_nodes:
                break
            selection.offer(rival)
        return selection.best

    def _wins_after(self, start: Position, line: Array, deal: Deal) -> bool:
        """The line is played in each deal anew, as automatic moves may bring in a hidden card."""
        end = start.copy()
        play_line(end, deal, self._flags, line)
        wins = self._solver.wins(end, deal, self._rules)
        self._searched += self._solver.nodes
        return wins

    def _start_of(
        self, line: Array, start: Position, deal: Deal, met: set[bytes]
    ) -> Candidate | None:
        """A winning line up to its first turned card, unless it ends in a position `met`."""
        self._episode.position, self._episode.deal = start, deal
        steps = follow_to_turn(self._evaluator.episodes, self._evaluator.history, line)
        end = self._episode.position.copy()
        if not steps or end.tobytes() in met:
            return None
        met.add(end.tobytes())
        grow(self._evaluator, self._nodes, 1, start.reserve)  # which values just this end
        value = self._nodes[0].value - COST_OF_SURPRISE * SURPRISE_OF_THE_SOLVER
        return Candidate(line[:steps].copy(), end, value)

    def _load_kernels(self, settings: Settings) -> None:
        """Compiling is slow, and must not count as the time of the first game."""
        start, self._episode.deal = engine_state(Game(EASY_DEAL, settings.rules))
        self._episode.position = start
        compile_tree = partial(grow, self._evaluator, self._nodes, 1, start.reserve)
        compile_in_parallel(compile_tree, compile_solver)
        compile_tree()
        compile_solver()
