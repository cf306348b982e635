"""Choosing one line: the network proposes some, and the solver tries them on sampled reserves.

A *line* is a sequence of actions that ends by turning a reserve card.
"""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from canfield_agents.network.kernels import Scratch, forward, make_scratch
from canfield_agents.network.spec import Network
from canfield_env.cards import NAMES
from canfield_env.engine.actions import ACTIONS, DRAW
from canfield_env.engine.knowledge import shuffle_unseen
from canfield_env.engine.legal import is_dead_end
from canfield_env.engine.play import play
from canfield_env.engine.state import (
    RESERVE_SIZE,
    Deal,
    Position,
    RuleFlags,
    position_key,
    rule_flags,
)
from canfield_env.envs.encodings.cards import observe
from canfield_env.envs.episode import PLAYING, EpisodeState, begin, step
from canfield_env.envs.settings import Settings
from canfield_env.game.game import Game, engine_state, unseen_cards, with_draws
from canfield_env.jit.compiler import allocating, compile_in_parallel, inline, kernel
from canfield_env.jit.structs import Array, Struct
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
    """A line, and the network's value of its end."""

    line: Array
    end: Position  # in the deal that the line was found in
    value: float


class LineSearch:
    """Finds the line to play from a position. It reuses its memory from one search to the next."""

    def __init__(self, network: Network, rules: Rules, budget: int) -> None:
        self._rules, self._flags, self._budget = rules, rule_flags(rules), budget
        self._evaluator = new_evaluator(network, Settings.choose(rules))
        self._episode = self._evaluator.episodes[0]
        self._nodes = TreeNode.array(budget)
        self._solver = Solver(NODES_PER_SAMPLE)
        self._endgame_solver = Solver(DEFAULT_MAX_NODES)
        self._solver_nodes = 0  # how many the solver has searched for the current plan
        compile_in_parallel(partial(grow_tree, self._evaluator, self._nodes, 0, 0), compile_solver)

    def line(self, game: Game) -> list[int]:
        """Return the actions up to the next card turned, or to the win if no card is hidden.

        The list is empty if no line is found, or if part of the stock has yet to be seen. `game`
        must be a sample, and not the true deal.
        """
        start, deal = engine_state(game)
        if not unseen_cards(game):
            return [*map(int, self._winning_line(self._endgame_solver, start, deal))]
        if start.unturned:  # any draw turns an unseen card, so no line is certain
            return []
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
            line = self._winning_line(self._solver, start, sample)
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

    def _winning_line(self, solver: Solver, start: Position, deal: Deal) -> Array:
        """Return the actions of a win, if one is found. Limited passes need the draws too."""
        line = solver.winning_line(start, deal, self._rules)
        return with_draws(start.copy(), deal, self._rules, line) if self._rules.passes else line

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
        """Cut a winning line at its first turned card. Returns None if that end is `visited`."""
        self._episode.position, self._episode.deal = start, deal
        steps = follow_to_turn(self._evaluator.episodes, self._evaluator.history, line)
        end = self._episode.position.copy()
        if not steps or end.tobytes() in visited:
            return None
        visited.add(end.tobytes())
        grow_tree(self._evaluator, self._nodes, 1, start.reserve)  # one node, for its value
        value = self._nodes[0].value - SURPRISAL_COST * SOLVER_SURPRISAL
        return Candidate(line[:steps].copy(), end, value)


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


def sample_deals(position: Position, deal: Deal, keys: range) -> list[Deal]:
    """Deal the cards that `position` hides again, once for each key, and drop repeated orders."""
    found = {}
    for key in keys:
        sample = deal.copy()
        shuffle_unseen(position, sample, key)
        found[sample.cards.tobytes()] = sample
    return list(found.values())


def compile_solver() -> None:
    """Compile the solver on a deal that is soon won: the pack in order, the reserve reversed."""
    game = Game(" ".join(NAMES[RESERVE_SIZE:0:-1] + NAMES[:1] + NAMES[RESERVE_SIZE + 1 :]))
    Solver(NODES_PER_SAMPLE).winning_line(*engine_state(game), game.rules)


@kernel
def play_line(position: Position, deal: Deal, rules: RuleFlags, line: Array) -> None:
    for index in range(len(line)):
        play(position, deal, rules, np.int64(line[index]))  # type: ignore[arg-type]


@kernel
def follow_to_turn(episodes: Array, history: Array, line: Array) -> int:
    """Play `line` until a reserve card is turned. Returns the steps taken, or 0 if none is."""
    episode: EpisodeState = episodes[0]
    reserve = episode.position.reserve
    begin(episode, history)
    while episode.position.reserve == reserve:
        if episode.ending != PLAYING or episode.steps == len(line):
            return 0
        step(episode, history, np.int64(line[episode.steps]))  # type: ignore[arg-type]
    return episode.steps


# --- The network's best-first search ---

DEAD_END = -1.0  # in place of a value
ROOT = -1  # in place of a parent

# A move's priority is its position's value, less this much for each unit of surprisal.
_SURPRISAL_PRIORITY = 0.03


class Evaluator(NamedTuple):
    """One episode to try positions on, and the network with its working memory."""

    episodes: Array
    history: Array
    observation: Array
    mask: Array
    network: Network
    scratch: Scratch


class TreeNode(Struct):
    position: Position
    parent: int
    action: int
    surprisal: float  # -log of the probability that the policy plays the line to here
    value: float


def new_evaluator(network: Network, settings: Settings) -> Evaluator:
    episodes = EpisodeState.array(1)
    episodes["options"] = replace(settings, repeats="allow").kernel_options()
    return Evaluator(
        episodes,
        history=np.zeros((0, 2), np.int64),  # not needed, as no line meets a position twice
        observation=np.zeros(settings.spaces()[0].shape, np.uint8),
        mask=np.zeros(ACTIONS, np.int8),
        network=network,
        scratch=make_scratch(network.layout),
    )


@kernel
def position_value(evaluator: Evaluator) -> float:
    """Return the network's win probability for the episode's position, or `DEAD_END`.

    Also fills the evaluator's mask, and the logits in its scratch.
    """
    episode: EpisodeState = evaluator.episodes[0]
    begin(episode, evaluator.history)
    if is_dead_end(episode.position, episode.deal, episode.options.rules, episode.home_high):
        return DEAD_END
    observe(episode, evaluator.observation, evaluator.mask)
    value = forward(evaluator.network, evaluator.observation, evaluator.mask, evaluator.scratch, 0)
    return min(max(value, 0.0), 1.0)


@kernel
def expected_value(evaluator: Evaluator) -> float:
    """Return the mean value over every card that the reserve's new top could be."""
    episode: EpisodeState = evaluator.episodes[0]
    if not episode.position.reserve:
        return max(position_value(evaluator), 0.0)
    cards, top, total = episode.deal.cards, episode.position.reserve - 1, 0.0
    for index in range(top + 1):
        cards[index], cards[top] = cards[top], cards[index]
        total += max(position_value(evaluator), 0.0)
        cards[index], cards[top] = cards[top], cards[index]
    return total / (top + 1)


@allocating
def grow_tree(evaluator: Evaluator, nodes: Array, budget: int, reserve: int) -> int:
    """Search best first from the evaluator's position, and return how many `nodes` are filled.

    A line ends once the reserve has fewer than `reserve` cards. The search stops after `budget`
    evaluations, and `nodes` needs room for as many.
    """
    episode: EpisodeState = evaluator.episodes[0]
    position = episode.position
    frontier, visited = [(0.0, np.int64(ROOT), np.int64(DRAW), 0.0)], {position_key(position)}
    filled = evaluated = 0
    while len(frontier) > 0 and evaluated < budget:
        _, parent, action, surprisal = heapq.heappop(frontier)
        if parent != ROOT:
            episode.position = nodes[parent].position
            play(position, episode.deal, episode.options.rules, action)  # type: ignore[arg-type]
            if position_key(position) in visited:
                continue
            visited.add(position_key(position))
        node: TreeNode = nodes[filled]
        node.position, node.surprisal = position, surprisal
        node.parent, node.action = parent, action  # type: ignore[assignment]
        if position.reserve < reserve:
            node.value = expected_value(evaluator)
            evaluated += max(position.reserve, 1)
        else:
            node.value = position_value(evaluator)
            evaluated += 1
            if node.value != DEAD_END and not episode.no_move:
                logits = evaluator.scratch.outputs[0]
                surprisal += _log_sum_exp(logits, evaluator.mask)
                for move in range(ACTIONS):
                    if evaluator.mask[move]:
                        after = surprisal - logits[move]
                        cost = _SURPRISAL_PRIORITY * after - node.value
                        heapq.heappush(frontier, (cost, filled, move, after))  # type: ignore[misc]
        filled += 1
    return filled


@inline
def _log_sum_exp(logits: Array, mask: Array) -> float:
    """Return the log of the softmax's denominator, over the legal actions."""
    highest, total = -math.inf, 0.0
    for action in range(len(mask)):
        if mask[action]:
            highest = max(highest, logits[action])
    for action in range(len(mask)):
        if mask[action]:
            total += math.exp(logits[action] - highest)
    return highest + math.log(total)


def line_to(nodes: Array, index: int) -> Array:
    """Return the actions from the root to the node at `index`."""
    parents, actions, line = nodes["parent"], nodes["action"], []
    while parents[index] != ROOT:
        line.append(int(actions[index]))
        index = parents[index]
    return np.array(line[::-1], np.uint8)
