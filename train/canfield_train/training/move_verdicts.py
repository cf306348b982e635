"""Short searches by the solver after a policy's likeliest moves.

This module imports no torch, so that a second process can compile it while the first imports that.
"""

from collections.abc import Sequence

import numpy as np

from canfield_env.deals import load_deals
from canfield_env.engine.actions import ACTIONS, DRAW, card_of
from canfield_env.engine.play import play
from canfield_env.engine.state import Deal, Position, RuleFlags, rule_flags, tableau
from canfield_env.game.game import Game
from canfield_env.jit.bits import has
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_env.solver.solving import Solver

MOVES_PER_STEP = 4
MIN_PROBABILITY = 0.01
NODES_PER_MOVE = 300  # a win that takes more to find counts as none


class MoveVerdicts:
    """Asks the solver which of a policy's likeliest moves from the reserve and the stock can win.

    Other moves can mostly be undone, and so never lose. Rewarding them would teach only shuffling.
    """

    def __init__(self, rule_sets: Sequence[Rules]) -> None:
        self._rule_sets, self._solver = rule_sets, Solver(NODES_PER_MOVE)
        self._flags = np.array([rule_flags(rules) for rules in rule_sets], RuleFlags.dtype)

    def __call__(
        self, positions: Array, deals: Array, rule_sets: Array, probs: Array
    ) -> tuple[Array, Array]:
        """Return the verdicts, int8 (games, actions), and the probability of a -1, (games,).

        A verdict is 1 for a win, -1 for none found, and 0 for a move that was not searched. A game
        whose searched moves all have the same verdict gets only zeros.
        """
        verdicts = np.zeros(probs.shape, np.int8)
        _mark_moves(positions, probs, verdicts)
        rows, actions = verdicts.nonzero()
        after, deals, rule_sets = positions[rows], deals[rows], rule_sets[rows]
        _play_each(after, deals, self._flags[rule_sets], np.ascontiguousarray(actions))
        wins = self._solver.wins_each(after, deals, self._rule_sets, rule_sets)
        verdicts[rows, actions] = np.where(wins, 1, -1)
        verdicts[(verdicts.max(axis=1) < 1) | (verdicts.min(axis=1) > -1)] = 0
        return verdicts, (probs * (verdicts < 0)).sum(axis=1)


def compile_move_verdicts() -> None:
    """Compile this module's kernels, and the solver's."""
    games = Position.array(0), Deal.array(0), np.zeros(0, np.int64)
    MoveVerdicts([Rules()])(*games, np.zeros((0, ACTIONS), np.float32))
    Solver(NODES_PER_MOVE).decide(Game(load_deals("train", 1)[0]))


@kernel
def _mark_moves(positions: Array, probs: Array, marks: Array) -> None:
    """Mark the moves to search in each game that has at least two to compare."""
    for row in range(len(positions)):
        if _mark_likeliest(positions[row], probs[row], marks[row]) < 2:
            marks[row] = 0


@kernel
def _play_each(positions: Array, deals: Array, rules: Array, actions: Array) -> None:
    for row in range(len(positions)):
        play(positions[row], deals[row], rules[row], actions[row])


@inline
def _mark_likeliest(position: Position, probs: Array, marks: Array) -> int:
    """Mark the likeliest moves of cards from the reserve and the stock, and return how many."""
    played = tableau(position) | position.home
    for marked in range(MOVES_PER_STEP):
        best, highest = -1, MIN_PROBABILITY
        for action in range(DRAW):
            if probs[action] > highest and not (marks[action] or has(played, card_of(action))):
                best, highest = action, probs[action]
        if best < 0:
            return marked
        marks[best] = 1
    return MOVES_PER_STEP
