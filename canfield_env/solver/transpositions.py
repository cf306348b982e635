"""The transposition table: a hash table of the positions already searched. It never drops a key.

Each bucket is two words, which hold a 116-bit key and a 12-bit value. The search's key is
`position_key`, less the parts that its shortcuts make irrelevant:

    word 0   | passes_left 4 | talon 34 | reserve 4 | cards home 16 | waste 6 |
                    (a)                                                 (a)
    word 1   | which host each pair of twins lies on 28 | bottoms 24 | value 12 |
                                  (b)

    (a) Under REACH these go into the value, so that `record_visit` can compare them.
    (b) Under TWINS this is zero.

The table starts small, and moves to a region four times as large whenever it is half full. So an
easy search clears little memory and stays in the CPU cache.
"""

from canfield_env.engine.state import STOCK_SIZE, Position, position_key
from canfield_env.engine.stock import multiples_of, places_in_reach
from canfield_env.jit.bits import below, count, has, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.rules import MAX_PASSES
from canfield_env.solver.shortcuts import REACH, TWINS

VALUE_BITS = 12
# The value of a new key. A value is never 0, since that marks a free bucket.
BLANK_VALUE = (1 << VALUE_BITS) - 1
BUCKETS_PER_KEY = 2
BYTES_PER_BUCKET = 16

_GROWTH_BITS = 2
_MIN_BUCKETS = 128

EVERY_PLACE = -1

_WASTE_BITS = 6  # the low bits of a key's first word
_PASSES_AT = 60  # its high bits
_BOTTOMS_BITS = 24  # the low bits of its second


class TranspositionTable(Struct):
    """The bookkeeping of a table. Its `buckets`, int64 of shape (n, 2), are passed separately."""

    start: int  # the first bucket of the region in use
    size: int
    growths_left: int
    filled: int


def buckets_for(keys: int) -> int:
    return BUCKETS_PER_KEY * keys + _MIN_BUCKETS


@inline
def capacity(buckets: Array) -> int:
    """Return how many keys `buckets` can hold."""
    return (len(buckets) - _MIN_BUCKETS) // BUCKETS_PER_KEY


@inline
def clear_table(transpositions: TranspositionTable, buckets: Array) -> None:
    """Empty the table, and go back to its smallest region."""
    transpositions.start = transpositions.filled = transpositions.growths_left = 0
    while _region_size(buckets, transpositions.growths_left + 1) >= _MIN_BUCKETS:
        transpositions.growths_left += 1
    _clear_region(transpositions, buckets)


@inline
def look_up(
    transpositions: TranspositionTable, buckets: Array, first: int, second: int
) -> tuple[int, bool]:
    """Find or insert the key of 64 bits `first` and 52 bits `second`. Return (bucket, is_new)."""
    if 2 * transpositions.filled > transpositions.size and transpositions.growths_left:
        _grow(transpositions, buckets)
    second = second << VALUE_BITS | BLANK_VALUE
    bucket = _find(transpositions, buckets, first, second)
    if buckets[bucket, 1]:
        return bucket, False
    buckets[bucket, 0], buckets[bucket, 1] = first, second
    transpositions.filled += 1
    return bucket, True


@inline
def value_of(buckets: Array, bucket: int) -> int:
    return int(buckets[bucket, 1] & BLANK_VALUE)


@inline
def set_value(buckets: Array, bucket: int, value: int) -> None:
    buckets[bucket, 1] = buckets[bucket, 1] & ~BLANK_VALUE | value


@inline
def _find(transpositions: TranspositionTable, buckets: Array, first: int, second: int) -> int:
    """Return the bucket that holds this key, or else the free one where it belongs."""
    bucket = transpositions.start + (
        (mix(first + mix(second)) & below(31)) * transpositions.size >> 31
    )
    while buckets[bucket, 1] and (
        buckets[bucket, 0] != first or buckets[bucket, 1] | BLANK_VALUE != second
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
    """Move every key to the next, larger region."""
    old_start = transpositions.start
    transpositions.start += transpositions.size
    transpositions.growths_left -= 1
    _clear_region(transpositions, buckets)
    for old in range(old_start, transpositions.start):
        if buckets[old, 1]:
            bucket = _find(transpositions, buckets, buckets[old, 0], buckets[old, 1] | BLANK_VALUE)
            buckets[bucket, 0], buckets[bucket, 1] = buckets[old, 0], buckets[old, 1]


@inline
def record_visit(
    transpositions: TranspositionTable,
    buckets: Array,
    position: Position,
    draw: int,
    shortcuts: int,
) -> int:
    """Record a visit to `position`, and return the set of talon places to search from it.

    That is `EVERY_PLACE` for a new position, and 0 if an earlier visit covers it. If this visit
    only brings more talon cards in reach, it is their places.
    """
    piles, columns = position_key(position)
    if shortcuts & TWINS:
        columns &= below(_BOTTOMS_BITS)
    # A waste that is not a multiple of the draw has extra places in reach until it is turned back.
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
        # The value holds the smallest waste seen with each remainder, which reaches the most.
        value, shift = value_of(buckets, bucket), _WASTE_BITS * (remainder - 1)
        least = value >> shift & below(_WASTE_BITS)
        if waste < least:
            set_value(buckets, bucket, value - ((least - waste) << shift))
            tried = places_in_reach(size, least if least < STOCK_SIZE else 0, draw)
            places |= places_in_reach(size, waste, draw) & ~tried
    return places


@inline
def _is_earliest(buckets: Array, bucket: int, position: Position) -> bool:
    """Return whether this is the earliest point in the passes at which the key has been seen.

    Under limited passes any later point is worse, so the value holds the earliest.
    """
    time = (MAX_PASSES + 1 - position.passes_left) << _WASTE_BITS | position.waste
    is_earliest = time < value_of(buckets, bucket)
    if is_earliest:
        set_value(buckets, bucket, time)
    return is_earliest
