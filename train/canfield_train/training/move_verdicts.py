"""Short searches by the solver after a policy's likeliest moves.

This module imports no torch, so that a second process can compile it while the first imports that.
"""

from collections.abc import Sequence

import numpy as np

from canfield_env.engine.actions import ACTIONS, DRAW, card_of
from canfield_env.engine.play import play
from canfield_env.engine.state import Deal, Position, RuleFlags, rule_flags, tableau
from canfield_env.jit.bits import has
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_env.solver.search import WON, search
from canfield_env.solver.shortcuts import proved_shortcuts
from canfield_env.solver.workspace import Workspace, new_workspace

MOVES_PER_STEP = 4
MIN_PROBABILITY = 0.01
NODES_PER_MOVE = 300  # a win that takes more to find counts as none


class MoveVerdicts:
    """Asks the solver which of a policy's likeliest moves from the reserve and the stock can win.

    Other moves can mostly be undone, and so never lose. Rewarding them would teach only shuffling.
    """

    def __init__(self, rule_sets: Sequence[Rules]) -> None:
        self._rules = np.array([rule_flags(rules) for rules in rule_sets], RuleFlags.dtype)
        self._shortcuts = np.array([proved_shortcuts(rules) for rules in rule_sets])
        self._workspace, self._after = new_workspace(NODES_PER_MOVE), Position.array(1)

    def __call__(
        self, positions: Array, deals: Array, rule_sets: Array, probs: Array
    ) -> tuple[Array, Array]:
        """Return the verdicts, int8 (games, actions), and the probability of a -1, (games,).

        A verdict is 1 for a win, -1 for none found, and 0 for a move that was not searched. A game
        whose searched moves all have the same verdict gets only zeros.
        """
        verdicts = np.zeros(probs.shape, np.int8)
        games = positions, deals, self._rules[rule_sets], self._shortcuts[rule_sets]
        _solve_moves(*games, probs, verdicts, NODES_PER_MOVE, self._after, self._workspace)
        verdicts[(verdicts.max(axis=1) < 1) | (verdicts.min(axis=1) > -1)] = 0
        return verdicts, (probs * (verdicts < 0)).sum(axis=1)


def compile_move_verdicts() -> None:
    """Compile the kernel, by running it on no games."""
    games = Position.array(0), Deal.array(0), np.zeros(0, np.int64)
    MoveVerdicts([Rules()])(*games, np.zeros((0, ACTIONS), np.float32))


@kernel
def _solve_moves(
    positions: Array,
    deals: Array,
    rules: Array,
    shortcuts: Array,
    probs: Array,
    verdicts: Array,
    max_nodes: int,
    after: Array,
    workspace: Workspace,
) -> None:
    for row in range(len(positions)):
        if _mark_likeliest(positions[row], probs[row], verdicts[row]) < 2:
            continue
        for action in range(DRAW):
            if verdicts[row, action]:
                after[0] = positions[row]
                play(after[0], deals[row], rules[row], action)
                problem = after[0], deals[row], rules[row], shortcuts[row], max_nodes
                verdicts[row, action] = 1 if search(*problem, False, workspace) == WON else -1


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
