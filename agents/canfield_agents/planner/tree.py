"""A best-first search, guided by the network, of the lines that end by turning a reserve card."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from canfield_agents.network.kernels import Scratch, forward, make_scratch
from canfield_agents.network.spec import Network
from canfield_agents.planner.determinization import new_episode
from canfield_env.engine.actions import ACTIONS, DRAW
from canfield_env.engine.legal import is_dead_end
from canfield_env.engine.play import play
from canfield_env.engine.state import Position, position_key
from canfield_env.envs.encodings.cards import observe
from canfield_env.envs.episode import EpisodeState, begin
from canfield_env.envs.settings import Settings
from canfield_env.jit.compiler import allocating, inline, kernel
from canfield_env.jit.structs import Array, Struct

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
    return Evaluator(
        *new_episode(settings),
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
            if node.value != DEAD_END:
                logits = evaluator.scratch.outputs[0]
                surprisal += _log_sum_exp(logits, evaluator.mask)
                for move in range(DRAW):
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
