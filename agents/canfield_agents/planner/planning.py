"""Choosing one line: the network proposes some, and the solver tries them on sampled reserves."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from canfield_agents.network.arrays import Network
from canfield_agents.planner.determinization import (
    EASY_DEAL,
    compile_solver,
    count_wins,
    follow_to_turn,
)
from canfield_agents.planner.evaluator import new_evaluator
from canfield_agents.planner.tree import Node, grow, line_to
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.state import Position
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state
from canfield_env.jit.parallel_compile import compile_in_parallel
from canfield_env.jit.structs import Array
from canfield_env.solver.search import WON, search, write_line
from canfield_env.solver.shortcuts import proved_shortcuts
from canfield_env.solver.workspace import new_workspace

NONE_HIDDEN = 2  # with so few in the reserve, the one face down is known
NODES_TO_FINISH = 1_000_000

# Where the network's best line is this poor, the solver proposes lines too.
POOR = 0.5
BUDGET_A_PROPOSAL = 15
NODES_A_PROPOSAL = 3_000

# Lines this far behind the best are not tried on samples, and none are if the best is sure.
MOST_CANDIDATES = 16
FAR_BEHIND = 0.25
SURE = 0.97
SAMPLES_A_POSITION = 3
NODES_A_SAMPLE = 300
SHARE_OF_SAMPLES = 0.7

# The network flatters lines that it would never play, as it has never been corrected on them.
COST_OF_SURPRISE = 0.005
SURPRISE_OF_A_PROPOSAL = 5.0


@dataclass
class Candidate:
    line: list[int]
    end: Position
    value: float
    wins: int = 0


class Planning:
    """Plans for one game after another, in the same memory."""

    def __init__(self, network: Network, settings: Settings, budget: int) -> None:
        self._budget = budget
        self._evaluator = new_evaluator(network, settings)
        self._episode = self._evaluator.episodes[0]
        self._nodes = Node.array(budget)
        self._workspace = new_workspace(NODES_TO_FINISH)
        self._shortcuts = proved_shortcuts(settings.rules)
        self._load_kernels(settings)

    def line(self, game: Game) -> list[int]:
        """Actions up to the next card turned, or to the win if none is hidden; or no actions."""
        start, self._episode.deal = engine_state(game)
        if start.reserve <= NONE_HIDDEN:
            return [*map(int, self._winning_line(start, NODES_TO_FINISH))]
        candidates = self.candidates(game)
        if not candidates:
            return []
        best = candidates[0]
        if best.value >= SURE:
            return best.line
        close = [each for each in candidates if each.value >= best.value - FAR_BEHIND]
        return self._best_on_samples(start, close).line

    def candidates(self, game: Game) -> list[Candidate]:
        """The lines to a turned card that the network likes most, best first."""
        start, self._episode.deal = engine_state(game)
        found, complete = self._from_the_network(start)
        if not complete and all(candidate.value < POOR for candidate in found):
            found += self._from_the_solver(start)
        return sorted(found, key=lambda candidate: -candidate.value)[:MOST_CANDIDATES]

    def _load_kernels(self, settings: Settings) -> None:
        """Compiling is slow, and must not count as the time of the first game."""
        start, self._episode.deal = engine_state(Game(EASY_DEAL, settings.rules))
        self._episode.position = start
        compile_tree = partial(grow, self._evaluator, self._nodes, 1, start.reserve)
        compile_in_parallel(compile_tree, compile_solver)
        compile_tree()
        compile_solver()

    def _from_the_network(self, start: Position) -> tuple[list[Candidate], bool]:
        self._episode.position = start
        filled, complete = grow(self._evaluator, self._nodes, self._budget, start.reserve)
        nodes = self._nodes[:filled]
        ends = np.flatnonzero(nodes["position"]["reserve"] < start.reserve)
        values = nodes["value"] - COST_OF_SURPRISE * nodes["surprise"]
        best = ends[np.argsort(-values[ends], kind="stable")[:MOST_CANDIDATES]]
        return [
            Candidate(line_to(nodes, at), nodes[at].position.copy(), values[at]) for at in best
        ], complete

    def _from_the_solver(self, start: Position) -> list[Candidate]:
        """How its wins begin, each with the reserve in another order."""
        episode, found = self._episode, {}
        for sample in range(math.ceil(self._budget / BUDGET_A_PROPOSAL)):
            shuffle_unseen(start, episode.deal, sample)
            episode.position = start
            line = self._winning_line(start, NODES_A_PROPOSAL)
            steps = follow_to_turn(self._evaluator.episodes, self._evaluator.history, line)
            if steps and (key := line[:steps].tobytes()) not in found:
                grow(self._evaluator, self._nodes, 1, start.reserve)  # which judges just this end
                value = self._nodes[0].value - COST_OF_SURPRISE * SURPRISE_OF_A_PROPOSAL
                found[key] = Candidate(list(key), episode.position.copy(), value)
        return list(found.values())

    def _best_on_samples(self, start: Position, candidates: list[Candidate]) -> Candidate:
        """Successive halving: all face the same samples, and each round drops the worse half."""
        deal, rules = self._episode.deal, self._episode.options.rules
        rounds, tried = math.ceil(math.log2(len(candidates))), 0
        for _ in range(rounds):
            more = math.ceil(self._budget * SAMPLES_A_POSITION / rounds / len(candidates))
            samples, tried = (tried, tried + more), tried + more
            for each in candidates:
                each.wins += count_wins(
                    start,
                    each.end,
                    deal,
                    rules,
                    samples,
                    NODES_A_SAMPLE,
                    self._shortcuts,
                    self._workspace,
                )
            scores = [
                SHARE_OF_SAMPLES * each.wins / tried + (1 - SHARE_OF_SAMPLES) * each.value
                for each in candidates
            ]
            order = np.argsort(np.negative(scores), kind="stable")
            candidates = [candidates[at] for at in order[: math.ceil(len(order) / 2)]]
        return candidates[0]

    def _winning_line(self, start: Position, max_nodes: int) -> Array:
        episode, workspace = self._episode, self._workspace
        won = (
            search(
                start, episode.deal, episode.options.rules, max_nodes, self._shortcuts, workspace
            )
            == WON
        )
        return workspace.line[: write_line(workspace) if won else 0]
