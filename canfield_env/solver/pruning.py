"""When to ask the easier game about the path that the search is on."""

from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.pack import BASE_RANK
from canfield_env.engine.state import Position, tableau
from canfield_env.engine.structs import Array
from canfield_env.solver.easier import is_hopeless
from canfield_env.solver.locks import lock_talon
from canfield_env.solver.seen import capacity
from canfield_env.solver.shortcuts import EASIER_GAME, KNOTS, LOCKS
from canfield_env.solver.sketch import draw_sketch, is_knotted
from canfield_env.solver.workspace import Search, Workspace

_MOST_SKETCHES_A_PROOF = 200_000
_NODES_OF_AN_EASY_SEARCH = 1000


@inline
def has_knot(state: Search, position: Position) -> bool:
    player = state.player
    covered = tableau(position) & ~position.tops
    if player.shortcuts & KNOTS and covered & BASE_RANK:
        draw_sketch(state.easier.scratch, position, player.deal, player.rules)
        return is_knotted(state.easier.scratch)
    return False


@inline
def is_worth_a_proof(state: Search, nodes: Array) -> bool:
    """Whether a position on the path has had enough search in vain to try to prove it lost."""
    waited = state.nodes - nodes[state.unchecked].entered
    return bool(state.player.shortcuts & EASIER_GAME and waited >= 2 * _patience(state))


@inline
def _patience(state: Search) -> int:
    return 32 if state.nodes < _NODES_OF_AN_EASY_SEARCH else 3


@kernel
def drop_hopeless(state: Search, workspace: Workspace) -> None:
    """Cut the path at its first hopeless position. All after one are, so it can be bisected."""
    probe = state.top
    while state.nodes - workspace.nodes[probe].entered < _patience(state):
        probe -= 1
    player, sketches, slots = state.player, workspace.sketches, workspace.sketch_slots
    hopeless, before = probe + 1, state.nodes
    while state.unchecked < hopeless:
        position = workspace.nodes[probe].position
        draw_sketch(sketches[0], position, player.deal, player.rules)
        if player.shortcuts & LOCKS:
            lock_talon(sketches[0], position, player.deal)
        limit = min(_MOST_SKETCHES_A_PROOF, capacity(slots), state.max_nodes - state.nodes)
        if is_hopeless(state.easier, sketches, slots, player.deal, player.rules, limit):
            hopeless, state.top = probe, probe - 1
        else:
            state.unchecked = probe + 1
        state.nodes += state.easier.searched
        probe = (state.unchecked + hopeless) // 2
    # Proofs count towards the limit, but not as time spent in this dive or under these nodes.
    state.pause_at += state.nodes - before
    for index in range(state.unchecked, state.top + 1):
        workspace.nodes[index].entered += state.nodes - before
