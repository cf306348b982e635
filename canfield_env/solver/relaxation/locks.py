"""The one thing that the relaxation keeps of the talon's order.

A card that is out of reach stays so until a card before it, or the one just after it, has been
played. Until one of those could have been, it is *locked*, and missing from the relaxed talon.
"""

from canfield_env.engine.state import COLUMNS, Deal, Position, RuleFlags, card_in_stock
from canfield_env.engine.stock import places_on_offer
from canfield_env.jit.bits import below, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.solver.relaxation.state import RelaxedState, can_go_home, guests_of


@kernel
def lock_talon(relaxed: RelaxedState, position: Position, deal: Deal, rules: RuleFlags) -> None:
    places, talon = places_on_offer(position, True, rules.draw), position.talon
    relaxed.openers = talon
    while talon:
        places >>= 1
        if not places & 1:
            relaxed.locked |= talon & -talon
            relaxed.talon &= ~(1 << card_in_stock(deal, lowest(talon)))
        talon &= talon - 1


@inline
def unlock_talon(relaxed: RelaxedState, deal: Deal, rules: RuleFlags) -> None:
    """Open the locks that a card which can be played now would open."""
    while relaxed.locked:
        playable = can_go_home(relaxed.home | relaxed.talon)
        for column in range(COLUMNS):
            playable |= guests_of(relaxed, column, relaxed.talon, rules)
        playable &= relaxed.talon
        later, before = relaxed.openers, 0
        while later and not has(playable, card_in_stock(deal, lowest(later))):
            before = later & -later
            later ^= before
        opened = relaxed.locked & (later | before) if later else 0
        if not opened:
            return
        relaxed.locked ^= opened
        # With no lock after it, an opener is of no more use; dropping it makes more states equal.
        relaxed.openers &= below(lowest(later) + 1) if relaxed.locked else 0
        while opened:
            relaxed.talon |= 1 << card_in_stock(deal, lowest(opened))
            opened &= opened - 1
