"""The positions met so far, held exactly, with the talon places already tried from each.

The table starts small and moves to a region four times as large whenever it is half full. So an
easy search clears little memory, stays in the processor's cache, and leaves nothing for the next.
"""

from canfield_env.engine.bits import below, mix
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.engine.stock import CARDS_A_PRESS, places_in_reach
from canfield_env.engine.structs import Array, Struct

EVERY_PLACE = -1

# A slot is two words. Beside the columns' key, the second has the least waste met at each of the
# two remainders by three that bring extra places in reach.
_WASTE_BITS = 6
_KEY_SHIFT = 2 * _WASTE_BITS
_NO_WASTES = (1 << _KEY_SHIFT) - 1
_GROWTH_BITS = 2
_LEAST_SLOTS = 128


class Seen(Struct):
    start: int  # the first slot of the region in use
    size: int
    growths_left: int
    filled: int


def slots_for(positions: int) -> int:
    """How many slots give room for so many positions."""
    return max(2 * positions, 4 * _LEAST_SLOTS)


@inline
def forget_all(seen: Seen, slots: Array) -> None:
    seen.start = seen.filled = seen.growths_left = 0
    while _region_size(slots, seen.growths_left + 1) >= _LEAST_SLOTS:
        seen.growths_left += 1
    _clear_region(seen, slots)


@inline
def meet(seen: Seen, slots: Array, piles: int, columns: int, talon_size: int, waste: int) -> int:
    """Note a position, and return its places that are new: 0 if nothing about it is."""
    slot = _find(seen, slots, piles, columns)
    places = 0
    if slots[slot, 1] == 0:
        slots[slot, 0], slots[slot, 1] = piles, columns << _KEY_SHIFT | _NO_WASTES
        seen.filled += 1
        places = EVERY_PLACE
    remainder = waste % CARDS_A_PRESS
    if remainder and waste < talon_size:
        shift = _WASTE_BITS * (remainder - 1)
        least = slots[slot, 1] >> shift & below(_WASTE_BITS)
        if waste < least:
            slots[slot, 1] -= (least - waste) << shift
            tried = places_in_reach(talon_size, least if least < STOCK_SIZE else 0)
            places |= places_in_reach(talon_size, waste) & ~tried
    if 2 * seen.filled > seen.size and seen.growths_left:
        _grow(seen, slots)
    return places


@inline
def _find(seen: Seen, slots: Array, piles: int, columns: int) -> int:
    """The slot that holds this key, or else the free one where it belongs."""
    slot = seen.start + ((mix(piles + columns * 0x2545F4914F6CDD1D) & below(31)) * seen.size >> 31)
    wanted = columns << _KEY_SHIFT | _NO_WASTES
    while slots[slot, 1] and (slots[slot, 0] != piles or slots[slot, 1] | _NO_WASTES != wanted):
        slot += 1
        if slot == seen.start + seen.size:
            slot = seen.start
    return slot


@inline
def _region_size(slots: Array, growths_left: int) -> int:
    return len(slots) * 3 // 4 >> _GROWTH_BITS * growths_left


@inline
def _clear_region(seen: Seen, slots: Array) -> None:
    seen.size = _region_size(slots, seen.growths_left)
    for slot in range(seen.start, seen.start + seen.size):
        slots[slot, 0] = slots[slot, 1] = 0


@kernel
def _grow(seen: Seen, slots: Array) -> None:
    old_start = seen.start
    seen.start += seen.size
    seen.growths_left -= 1
    _clear_region(seen, slots)
    for old in range(old_start, seen.start):
        if slots[old, 1]:
            columns = slots[old, 1] >> _KEY_SHIFT & below(64 - _KEY_SHIFT)
            slot = _find(seen, slots, slots[old, 0], columns)
            slots[slot, 0], slots[slot, 1] = slots[old, 0], slots[old, 1]
