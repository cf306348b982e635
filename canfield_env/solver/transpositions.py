"""A hash table of 116-bit keys, each with twelve bits of notes. It never drops a key.

The table starts small and moves to a region four times as large whenever it is half full. So an
easy search clears little memory, stays in the processor's cache, and leaves nothing for the next.
"""

from canfield_env.engine.state import STOCK_SIZE, Position, position_key
from canfield_env.engine.stock import CARDS_PER_PRESS, places_in_reach
from canfield_env.jit.bits import below, count, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.solver.shortcuts import REACH, TWINS

NOTE_BITS = 12
BLANK_NOTES = (1 << NOTE_BITS) - 1  # those of a new key; notes are never 0, which marks a free slot
SLOTS_PER_KEY = 2
BYTES_PER_SLOT = 16

_GROWTH_BITS = 2
_LEAST_SLOTS = 128

EVERY_PLACE = -1

_WASTE_BITS = 6  # the low bits of a key's first word
_BOTTOMS_BITS = 24  # the low bits of its second; the rest say which twin lies on which


class TranspositionTable(Struct):
    """Beside it go its `slots`: rows of two words, with the notes in the low bits of the second."""

    start: int  # the first slot of the region in use
    size: int
    growths_left: int
    filled: int


def slots_for(keys: int) -> int:
    return SLOTS_PER_KEY * keys + _LEAST_SLOTS


@inline
def capacity(slots: Array) -> int:
    """How many keys the slots have room for."""
    return (len(slots) - _LEAST_SLOTS) // SLOTS_PER_KEY


@inline
def forget_all(transpositions: TranspositionTable, slots: Array) -> None:
    transpositions.start = transpositions.filled = transpositions.growths_left = 0
    while _region_size(slots, transpositions.growths_left + 1) >= _LEAST_SLOTS:
        transpositions.growths_left += 1
    _clear_region(transpositions, slots)


@inline
def look_up(
    transpositions: TranspositionTable, slots: Array, first: int, second: int
) -> tuple[int, bool]:
    """The slot of a key of 64 and 52 bits, and whether the key had to be added."""
    if 2 * transpositions.filled > transpositions.size and transpositions.growths_left:
        _grow(transpositions, slots)
    second = second << NOTE_BITS | BLANK_NOTES
    slot = _find(transpositions, slots, first, second)
    if slots[slot, 1]:
        return slot, False
    slots[slot, 0], slots[slot, 1] = first, second
    transpositions.filled += 1
    return slot, True


@inline
def notes_of(slots: Array, slot: int) -> int:
    return int(slots[slot, 1] & BLANK_NOTES)


@inline
def set_notes(slots: Array, slot: int, notes: int) -> None:
    slots[slot, 1] = slots[slot, 1] & ~BLANK_NOTES | notes


@inline
def _find(transpositions: TranspositionTable, slots: Array, first: int, second: int) -> int:
    """The slot that holds this key, or else the free one where it belongs."""
    slot = transpositions.start + (
        (mix(first + mix(second)) & below(31)) * transpositions.size >> 31
    )
    while slots[slot, 1] and (slots[slot, 0] != first or slots[slot, 1] | BLANK_NOTES != second):
        slot += 1
        if slot == transpositions.start + transpositions.size:
            slot = transpositions.start
    return slot


@inline
def _region_size(slots: Array, growths_left: int) -> int:
    return len(slots) * 3 // 4 >> _GROWTH_BITS * growths_left


@inline
def _clear_region(transpositions: TranspositionTable, slots: Array) -> None:
    transpositions.size = _region_size(slots, transpositions.growths_left)
    for slot in range(transpositions.start, transpositions.start + transpositions.size):
        slots[slot, 0] = slots[slot, 1] = 0


@kernel
def _grow(transpositions: TranspositionTable, slots: Array) -> None:
    old_start = transpositions.start
    transpositions.start += transpositions.size
    transpositions.growths_left -= 1
    _clear_region(transpositions, slots)
    for old in range(old_start, transpositions.start):
        if slots[old, 1]:
            slot = _find(transpositions, slots, slots[old, 0], slots[old, 1] | BLANK_NOTES)
            slots[slot, 0], slots[slot, 1] = slots[old, 0], slots[old, 1]


@inline
def meet(
    transpositions: TranspositionTable, slots: Array, position: Position, shortcuts: int
) -> int:
    """Note a position, and return the talon places that are new in it: 0 if nothing is.

    A waste of 1 or 2 more than a multiple of three brings extra places in reach, and the more the
    smaller it is. The notes hold the smallest met of either kind.
    """
    piles, columns = position_key(position)
    if shortcuts & REACH:
        piles >>= _WASTE_BITS
    if shortcuts & TWINS:
        columns &= below(_BOTTOMS_BITS)
    slot, is_new = look_up(transpositions, slots, piles, columns)
    places = EVERY_PLACE if is_new else 0
    size, waste = count(position.talon), position.waste
    remainder = waste % CARDS_PER_PRESS
    if shortcuts & REACH and remainder and waste < size:
        notes, shift = notes_of(slots, slot), _WASTE_BITS * (remainder - 1)
        least = notes >> shift & below(_WASTE_BITS)
        if waste < least:
            set_notes(slots, slot, notes - ((least - waste) << shift))
            tried = places_in_reach(size, least if least < STOCK_SIZE else 0)
            places |= places_in_reach(size, waste) & ~tried
    return places
