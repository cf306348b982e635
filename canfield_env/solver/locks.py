"""The one thing that the easier game keeps of the talon's order.

A card that is out of reach stays so until a card before it, or the one just after it, has been
played. Until one of those could have been, it is *locked*, and missing from the sketch's talon.
"""

from canfield_env.engine.bits import below, has, lowest
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.state import COLUMNS, Deal, Position, RuleFlags, card_in_slot
from canfield_env.engine.stock import places_on_offer
from canfield_env.solver.sketch import Sketch, can_go_home, guests_of


@kernel
def lock_talon(sketch: Sketch, position: Position, deal: Deal) -> None:
    places, slots = places_on_offer(position, True), position.talon
    sketch.keys = slots
    while slots:
        places >>= 1
        if not places & 1:
            sketch.locked |= slots & -slots
            sketch.talon &= ~(1 << card_in_slot(deal, lowest(slots)))
        slots &= slots - 1


@inline
def unlock_talon(sketch: Sketch, deal: Deal, rules: RuleFlags) -> None:
    """Open the locks that a card which can be played now would open."""
    while sketch.locked:
        playable = can_go_home(sketch.home | sketch.talon)
        for column in range(COLUMNS):
            playable |= guests_of(sketch, column, sketch.talon, rules)
        playable &= sketch.talon
        later, before = sketch.keys, 0
        while later and not has(playable, card_in_slot(deal, lowest(later))):
            before = later & -later
            later ^= before
        opened = sketch.locked & (later | before) if later else 0
        if not opened:
            return
        sketch.locked ^= opened
        # With no lock after it, a key is spent; dropping it makes more sketches equal.
        sketch.keys &= below(lowest(later) + 1) if sketch.locked else 0
        while opened:
            sketch.talon |= 1 << card_in_slot(deal, lowest(opened))
            opened &= opened - 1
