"""The lines that end by turning a reserve card, searched best first with the network's help."""

import heapq
import math

import numpy as np

from canfield_agents.planner.evaluator import (
    HOPELESS,
    Evaluator,
    position_value,
    value_before_turning,
)
from canfield_env.engine.actions import DRAW
from canfield_env.engine.play import play
from canfield_env.engine.state import Position, position_key
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.compiler import allocating, inline
from canfield_env.jit.structs import Array, Struct

ROOT = -1

# A move waits its turn by its position's value, less this much for each unit of surprise.
_COST_OF_SURPRISE = 0.03


class TreeNode(Struct):
    position: Position
    parent: int
    action: int
    surprise: float  # minus the log of the chance that the policy plays the line to here
    value: float


@allocating
def grow(evaluator: Evaluator, nodes: Array, budget: int, reserve: int) -> int:
    """Fill `nodes`, which needs room for `budget`, from the evaluator's position.

    A line ends with fewer than `reserve` cards in the reserve. Returns how many nodes are filled.
    """
    episode: EpisodeState = evaluator.episodes[0]
    position = episode.position
    waiting, met = [(0.0, np.int64(ROOT), np.int64(DRAW), 0.0)], {position_key(position)}
    filled = evaluated = 0
    while len(waiting) > 0 and evaluated < budget:
        _, parent, action, surprise = heapq.heappop(waiting)
        if parent != ROOT:
            episode.position = nodes[parent].position
            play(position, episode.deal, episode.options.rules, action)  # type: ignore[arg-type]
            if position_key(position) in met:
                continue
            met.add(position_key(position))
        node: TreeNode = nodes[filled]
        node.position, node.surprise = position, surprise
        node.parent, node.action = parent, action  # type: ignore[assignment]
        if position.reserve < reserve:
            node.value = value_before_turning(evaluator)
            evaluated += max(position.reserve, 1)
        else:
            node.value = position_value(evaluator)
            evaluated += 1
            if node.value != HOPELESS:
                logits = evaluator.scratch.outputs[0]
                surprise += _log_sum_exp(logits, evaluator.mask)
                for move in range(DRAW):
                    if evaluator.mask[move]:
                        after = surprise - logits[move]
                        cost = _COST_OF_SURPRISE * after - node.value
                        heapq.heappush(waiting, (cost, filled, move, after))  # type: ignore[misc]
        filled += 1
    return filled


@inline
def _log_sum_exp(logits: Array, mask: Array) -> float:
    highest, total = -math.inf, 0.0
    for action in range(len(mask)):
        if mask[action]:
            highest = max(highest, logits[action])
    for action in range(len(mask)):
        if mask[action]:
            total += math.exp(logits[action] - highest)
    return highest + math.log(total)


def line_to(nodes: Array, index: int) -> Array:
    parents, actions, line = nodes["parent"], nodes["action"], []
    while parents[index] != ROOT:
        line.append(int(actions[index]))
        index = parents[index]
    return np.array(line[::-1], np.uint8)
