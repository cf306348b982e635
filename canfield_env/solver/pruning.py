"""When to ask the relaxation about the path that the search is on."""

from canfield_env.engine.pack import BASE_RANK
from canfield_env.engine.state import Position, tableau
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.solver.relaxation.locks import lock_talon
from canfield_env.solver.relaxation.search import is_hopeless
from canfield_env.solver.relaxation.state import is_knotted, relax
from canfield_env.solver.shortcuts import KNOTS, LOCKS, RELAXATION
from canfield_env.solver.transpositions import capacity
from canfield_env.solver.workspace import Search, Workspace

_MOST_STATES_PER_PROOF = 200_000
_NODES_OF_AN_EASY_SEARCH = 1000


@inline
def has_knot(state: Search, position: Position) -> bool:
    context = state.context
    covered = tableau(position) & ~position.tops
    if context.shortcuts & KNOTS and covered & BASE_RANK:
        relax(state.relaxation.scratch, position, context.deal, context.rules)
        return is_knotted(state.relaxation.scratch)
    return False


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
    context, relaxed_stack, buckets = (
        state.context,
        workspace.relaxed_stack,
        workspace.relaxed_buckets,
    )
    hopeless, before = probe + 1, state.nodes
    while state.unchecked < hopeless:
        position = workspace.nodes[probe].position
        relax(relaxed_stack[0], position, context.deal, context.rules)
        if context.shortcuts & LOCKS:
            lock_talon(relaxed_stack[0], position, context.deal)
        limit = min(_MOST_STATES_PER_PROOF, capacity(buckets), state.max_nodes - state.nodes)
        if is_hopeless(
            state.relaxation, relaxed_stack, buckets, context.deal, context.rules, limit
        ):
            hopeless, state.top = probe, probe - 1
        else:
            state.unchecked = probe + 1
        state.nodes += state.relaxation.searched
        probe = (state.unchecked + hopeless) // 2
    # Proofs count towards the limit, but not as time spent in this dive or under these nodes.
    state.pause_at += state.nodes - before
    for index in range(state.unchecked, state.top + 1):
        workspace.nodes[index].entered += state.nodes - before
