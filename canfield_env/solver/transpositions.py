"""A hash table of 116-bit keys, each with twelve bits of notes. It never drops a key.

The table starts small and moves to a region four times as large whenever it is half full. So an
easy search clears little memory, stays in the processor's cache, and leaves nothing for the next.
"""

from canfield_env.engine.state import STOCK_SIZE, Position, position_key
from canfield_env.engine.stock import multiples_of, places_in_reach
from canfield_env.jit.bits import below, count, has, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.rules import MAX_PASSES
from canfield_env.solver.shortcuts import REACH, TWINS

NOTE_BITS = 12
BLANK_NOTES = (
    1 << NOTE_BITS
) - 1  # those of a new key; notes are never 0, which marks a free bucket
BUCKETS_PER_KEY = 2
BYTES_PER_BUCKET = 16

_GROWTH_BITS = 2
_LEAST_BUCKETS = 128

EVERY_PLACE = -1

_WASTE_BITS = 6  # the low bits of a key's first word
_PASSES_AT = 60  # and its high bits
_BOTTOMS_BITS = 24  # the low bits of its second; the rest say which twin lies on which


class TranspositionTable(Struct):
    """Its `buckets` are rows of two words, with the notes in the low bits of the second."""

    start: int  # the first bucket of the region in use
    size: int
    growths_left: int
    filled: int


def buckets_for(keys: int) -> int:
    return BUCKETS_PER_KEY * keys + _LEAST_BUCKETS


@inline
def capacity(buckets: Array) -> int:
    """How many keys the buckets have room for."""
    return (len(buckets) - _LEAST_BUCKETS) // BUCKETS_PER_KEY


@inline
def forget_all(transpositions: TranspositionTable, buckets: Array) -> None:
    transpositions.start = transpositions.filled = transpositions.growths_left = 0
    while _region_size(buckets, transpositions.growths_left + 1) >= _LEAST_BUCKETS:
        transpositions.growths_left += 1
    _clear_region(transpositions, buckets)


@inline
def look_up(
    transpositions: TranspositionTable, buckets: Array, first: int, second: int
) -> tuple[int, bool]:
    """The bucket of a key of 64 and 52 bits, and whether the key had to be added."""
    if 2 * transpositions.filled > transpositions.size and transpositions.growths_left:
        _grow(transpositions, buckets)
    second = second << NOTE_BITS | BLANK_NOTES
    bucket = _find(transpositions, buckets, first, second)
    if buckets[bucket, 1]:
        return bucket, False
    buckets[bucket, 0], buckets[bucket, 1] = first, second
    transpositions.filled += 1
    return bucket, True


@inline
def notes_of(buckets: Array, bucket: int) -> int:
    return int(buckets[bucket, 1] & BLANK_NOTES)


@inline
def set_notes(buckets: Array, bucket: int, notes: int) -> None:
    buckets[bucket, 1] = buckets[bucket, 1] & ~BLANK_NOTES | notes


@inline
def _find(transpositions: TranspositionTable, buckets: Array, first: int, second: int) -> int:
    """The bucket that holds this key, or else the free one where it belongs."""
    bucket = transpositions.start + (
        (mix(first + mix(second)) & below(31)) * transpositions.size >> 31
    )
    while buckets[bucket, 1] and (
        buckets[bucket, 0] != first or buckets[bucket, 1] | BLANK_NOTES != second
    ):
        bucket += 1
        if bucket == transpositions.start + transpositions.size:
            bucket = transpositions.start
    return bucket


@inline
def _region_size(buckets: Array, growths_left: int) -> int:
    return len(buckets) * 3 // 4 >> _GROWTH_BITS * growths_left


@inline
def _clear_region(transpositions: TranspositionTable, buckets: Array) -> None:
    transpositions.size = _region_size(buckets, transpositions.growths_left)
    for bucket in range(transpositions.start, transpositions.start + transpositions.size):
        buckets[bucket, 0] = buckets[bucket, 1] = 0


@kernel
def _grow(transpositions: TranspositionTable, buckets: Array) -> None:
    old_start = transpositions.start
    transpositions.start += transpositions.size
    transpositions.growths_left -= 1
    _clear_region(transpositions, buckets)
    for old in range(old_start, transpositions.start):
        if buckets[old, 1]:
            bucket = _find(transpositions, buckets, buckets[old, 0], buckets[old, 1] | BLANK_NOTES)
            buckets[bucket, 0], buckets[bucket, 1] = buckets[old, 0], buckets[old, 1]


@inline
def meet(
    transpositions: TranspositionTable,
    buckets: Array,
    position: Position,
    draw: int,
    shortcuts: int,
) -> int:
    """Note a position, and return the talon places that are new in it: 0 if nothing is."""
    piles, columns = position_key(position)
    if shortcuts & TWINS:
        columns &= below(_BOTTOMS_BITS)
    # A waste that is no multiple of the draw brings other places in reach until it is turned back.
    size, waste = count(position.talon), position.waste
    remainder = 0 if has(multiples_of(draw), waste) or waste == size else waste % draw
    if shortcuts & REACH:
        piles &= ~below(_WASTE_BITS)
        if position.passes_left:
            piles = piles | remainder if remainder else piles & below(_PASSES_AT)
    bucket, is_new = look_up(transpositions, buckets, piles, columns)
    places = EVERY_PLACE if is_new else 0
    if shortcuts & REACH and position.passes_left:
        return EVERY_PLACE if _is_earliest(buckets, bucket, position) else 0
    if shortcuts & REACH and remainder:
        # The notes hold the smallest waste met with each remainder, which reaches the most.
        notes, shift = notes_of(buckets, bucket), _WASTE_BITS * (remainder - 1)
        least = notes >> shift & below(_WASTE_BITS)
        if waste < least:
            set_notes(buckets, bucket, notes - ((least - waste) << shift))
            tried = places_in_reach(size, least if least < STOCK_SIZE else 0, draw)
            places |= places_in_reach(size, waste, draw) & ~tried
    return places


@inline
def _is_earliest(buckets: Array, bucket: int, position: Position) -> bool:
    """Under limited passes the notes hold the earliest time met, as any later is worse."""
    time = (MAX_PASSES + 1 - position.passes_left) << _WASTE_BITS | position.waste
    is_earliest = time < notes_of(buckets, bucket)
    if is_earliest:
        set_notes(buckets, bucket, time)
    return is_earliest
