"""What is new about a position, given those that the search has met."""

from canfield_env.engine.bits import below, count
from canfield_env.engine.jit import inline
from canfield_env.engine.state import STOCK_SIZE, Position, position_key
from canfield_env.engine.stock import CARDS_A_PRESS, places_in_reach
from canfield_env.engine.structs import Array
from canfield_env.solver.seen import Seen, look_up, notes_of, set_notes
from canfield_env.solver.shortcuts import REACH, TWINS

EVERY_PLACE = -1

_WASTE_BITS = 6  # the low bits of a key's first word
_BOTTOMS_BITS = 24  # the low bits of its second; the rest say which twin lies on which


@inline
def meet(seen: Seen, slots: Array, position: Position, shortcuts: int) -> int:
    """Note a position, and return the talon places that are new in it: 0 if nothing is.

    A waste of 1 or 2 more than a multiple of three brings extra places in reach, and the more the
    smaller it is. The notes hold the smallest met of either kind.
    """
    piles, columns = position_key(position)
    if shortcuts & REACH:
        piles >>= _WASTE_BITS
    if shortcuts & TWINS:
        columns &= below(_BOTTOMS_BITS)
    slot, is_new = look_up(seen, slots, piles, columns)
    places = EVERY_PLACE if is_new else 0
    size, waste = count(position.talon), position.waste
    remainder = waste % CARDS_A_PRESS
    if shortcuts & REACH and remainder and waste < size:
        notes, shift = notes_of(slots, slot), _WASTE_BITS * (remainder - 1)
        least = notes >> shift & below(_WASTE_BITS)
        if waste < least:
            set_notes(slots, slot, notes - ((least - waste) << shift))
            tried = places_in_reach(size, least if least < STOCK_SIZE else 0)
            places |= places_in_reach(size, waste) & ~tried
    return places
