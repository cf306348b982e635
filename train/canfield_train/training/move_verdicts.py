"""Short searches of the solver after a policy's likeliest moves. It needs no torch."""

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
LEAST_CHANCE = 0.01
NODES_PER_MOVE = 300  # a win that takes more to find counts as none


class MoveVerdicts:
    """Compares moves from the reserve and the stock alone.

    Others can mostly be undone, and so never lose: a policy that was taught so would only shuffle.
    """

    def __init__(self, rule_sets: Sequence[Rules]) -> None:
        self._rules = np.array([rule_flags(rules) for rules in rule_sets], RuleFlags.dtype)
        self._shortcuts = np.array([proved_shortcuts(rules) for rules in rule_sets])
        self._workspace, self._after = new_workspace(NODES_PER_MOVE), Position.array(1)

    def __call__(
        self, positions: Array, deals: Array, rule_sets: Array, chances: Array
    ) -> tuple[Array, Array]:
        """For each action 1 if it wins, -1 if not, or 0; and each game's chance of a -1.

        A game whose moves all fare alike gets only zeros.
        """
        verdicts = np.zeros(chances.shape, np.int8)
        games = positions, deals, self._rules[rule_sets], self._shortcuts[rule_sets]
        _solve_moves(*games, chances, verdicts, NODES_PER_MOVE, self._after, self._workspace)
        verdicts[(verdicts.max(axis=1) < 1) | (verdicts.min(axis=1) > -1)] = 0
        return verdicts, (chances * (verdicts < 0)).sum(axis=1)


def compile_move_verdicts() -> None:
    """Run the kernel on no games."""
    games = Position.array(0), Deal.array(0), np.zeros(0, np.int64)
    MoveVerdicts([Rules()])(*games, np.zeros((0, ACTIONS), np.float32))


@kernel
def _solve_moves(
    positions: Array,
    deals: Array,
    rules: Array,
    shortcuts: Array,
    chances: Array,
    verdicts: Array,
    max_nodes: int,
    after: Array,
    workspace: Workspace,
) -> None:
    for row in range(len(positions)):
        if _mark_likeliest(positions[row], chances[row], verdicts[row]) < 2:
            continue
        for action in range(DRAW):
            if verdicts[row, action]:
                after[0] = positions[row]
                play(after[0], deals[row], rules[row], action)
                problem = after[0], deals[row], rules[row], shortcuts[row], max_nodes
                verdicts[row, action] = 1 if search(*problem, False, workspace) == WON else -1


@inline
def _mark_likeliest(position: Position, chances: Array, marks: Array) -> int:
    played = tableau(position) | position.home
    for marked in range(MOVES_PER_STEP):
        best, highest = -1, LEAST_CHANCE
        for action in range(DRAW):
            if chances[action] > highest and not (marks[action] or has(played, card_of(action))):
                best, highest = action, chances[action]
        if best < 0:
            return marked
        marks[best] = 1
    return MOVES_PER_STEP
