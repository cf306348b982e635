"""Kernels that take a game one press or one move at a time, as a person plays it."""

from canfield_env.engine.actions import DESTINATIONS, DRAW, action_for, card_of
from canfield_env.engine.legal import can_draw, card_moves, is_legal
from canfield_env.engine.play import play
from canfield_env.engine.state import Deal, Position, RuleFlags, talon_cards, talon_place
from canfield_env.jit.bits import has, lowest
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array


@kernel
def list_moves(position: Position, deal: Deal, rules: RuleFlags, actions: Array) -> int:
    """Write the legal actions into `actions`, `draw` first, and return how many there are."""
    actions[0] = DRAW
    found = int(can_draw(position))
    moves = card_moves(position, deal, rules, False)
    for destination in range(DESTINATIONS):
        cards = moves[destination]
        while cards:
            actions[found] = action_for(lowest(cards), destination)
            found += 1
            cards &= cards - 1
    return found


@kernel
def play_if_legal(position: Position, deal: Deal, rules: RuleFlags, action: int) -> bool:
    legal = is_legal(position, deal, rules, action)
    if legal:
        play(position, deal, rules, action)
    return legal


@kernel
def needs_press(position: Position, deal: Deal, action: int) -> bool:
    """Whether `action` moves a talon card that is not on top of the waste."""
    if action == DRAW or not has(talon_cards(position, deal), card_of(action)):
        return False
    return talon_place(position, deal, card_of(action)) != position.waste
