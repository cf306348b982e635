"""When to try to prove a position lost."""

from canfield_env.engine.pack import BASE_RANK
from canfield_env.engine.state import Position, tableau
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.solver.deadline import runs_out_of_passes
from canfield_env.solver.relaxation.locks import lock_talon
from canfield_env.solver.relaxation.search import is_hopeless
from canfield_env.solver.relaxation.state import relax
from canfield_env.solver.shortcuts import (
    BEST_SCORE,
    DEADLINE,
    KNOTS,
    LOCKS,
    RELAXATION,
    knotted_cards,
)
from canfield_env.solver.transpositions import capacity
from canfield_env.solver.workspace import Search, Workspace

_MOST_STATES_PER_PROOF = 200_000
_NODES_OF_AN_EASY_SEARCH = 1000


@inline
def is_plainly_lost(state: Search, position: Position) -> bool:
    """The tests that are cheap enough for every position."""
    context = state.context
    covered_bases = tableau(position) & ~position.tops & BASE_RANK
    if context.shortcuts & KNOTS and covered_bases and knotted_cards(position):
        return True
    if not context.shortcuts & DEADLINE:
        return False
    return runs_out_of_passes(state.sweep, position, context.deal, context.rules) and not (
        context.shortcuts & BEST_SCORE and count(state.sweep.home) > state.most_home
    )


@inline
def is_worth_a_proof(state: Search, nodes: Array) -> bool:
    """Whether a position on the path has had enough search in vain to try to prove it lost."""
    waited = state.nodes - nodes[state.unchecked].entered
    return bool(state.context.shortcuts & RELAXATION and waited >= 2 * _patience(state))


@inline
def _patience(state: Search) -> int:
    return 32 if state.nodes < _NODES_OF_AN_EASY_SEARCH else 3


@kernel
def drop_hopeless(state: Search, workspace: Workspace) -> None:
    """Cut the path at its first hopeless position. All after one are, so it can be bisected."""
    probe = state.top
    while state.nodes - workspace.nodes[probe].entered < _patience(state):
        probe -= 1
    context, stack, buckets = state.context, workspace.relaxed_stack, workspace.relaxed_buckets
    hopeless, before = probe + 1, state.nodes
    while state.unchecked < hopeless:
        position = workspace.nodes[probe].position
        relax(stack[0], position, context.deal, context.rules)
        if context.shortcuts & LOCKS:
            lock_talon(stack[0], position, context.deal, context.rules)
        limit = min(_MOST_STATES_PER_PROOF, capacity(buckets), state.max_nodes - state.nodes)
        if is_hopeless(state.relaxation, stack, buckets, context.deal, context.rules, limit):
            hopeless, state.top = probe, probe - 1
        else:
            state.unchecked = probe + 1
        state.nodes += state.relaxation.searched
        probe = (state.unchecked + hopeless) // 2
    # Proofs count towards the limit, but not as time spent in this dive or under these nodes.
    state.pause_at += state.nodes - before
    for index in range(state.unchecked, state.top + 1):
        workspace.nodes[index].entered += state.nodes - before
