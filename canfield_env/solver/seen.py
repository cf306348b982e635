"""A hash table of 116-bit keys, each with twelve bits of notes. It never drops a key.

The table starts small and moves to a region four times as large whenever it is half full. So an
easy search clears little memory, stays in the processor's cache, and leaves nothing for the next.
"""

from canfield_env.engine.bits import below, mix
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.structs import Array, Struct

NOTE_BITS = 12
BLANK_NOTES = (1 << NOTE_BITS) - 1  # those of a new key; notes are never 0, which marks a free slot
SLOTS_A_KEY = 2
BYTES_A_SLOT = 16

_GROWTH_BITS = 2
_LEAST_SLOTS = 128


class Seen(Struct):
    """Beside it go its `slots`: rows of two words, with the notes in the low bits of the second."""

    start: int  # the first slot of the region in use
    size: int
    growths_left: int
    filled: int


def slots_for(keys: int) -> int:
    return SLOTS_A_KEY * keys + _LEAST_SLOTS


@inline
def capacity(slots: Array) -> int:
    """How many keys the slots have room for."""
    return (len(slots) - _LEAST_SLOTS) // SLOTS_A_KEY


@inline
def forget_all(seen: Seen, slots: Array) -> None:
    seen.start = seen.filled = seen.growths_left = 0
    while _region_size(slots, seen.growths_left + 1) >= _LEAST_SLOTS:
        seen.growths_left += 1
    _clear_region(seen, slots)


@inline
def look_up(seen: Seen, slots: Array, first: int, second: int) -> tuple[int, bool]:
    """The slot of a key of 64 and 52 bits, and whether the key had to be added."""
    if 2 * seen.filled > seen.size and seen.growths_left:
        _grow(seen, slots)
    second = second << NOTE_BITS | BLANK_NOTES
    slot = _find(seen, slots, first, second)
    if slots[slot, 1]:
        return slot, False
    slots[slot, 0], slots[slot, 1] = first, second
    seen.filled += 1
    return slot, True


@inline
def notes_of(slots: Array, slot: int) -> int:
    return int(slots[slot, 1] & BLANK_NOTES)


@inline
def set_notes(slots: Array, slot: int, notes: int) -> None:
    slots[slot, 1] = slots[slot, 1] & ~BLANK_NOTES | notes


@inline
def _find(seen: Seen, slots: Array, first: int, second: int) -> int:
    """The slot that holds this key, or else the free one where it belongs."""
    slot = seen.start + ((mix(first + mix(second)) & below(31)) * seen.size >> 31)
    while slots[slot, 1] and (slots[slot, 0] != first or slots[slot, 1] | BLANK_NOTES != second):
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
            slot = _find(seen, slots, slots[old, 0], slots[old, 1] | BLANK_NOTES)
            slots[slot, 0], slots[slot, 1] = slots[old, 0], slots[old, 1]
