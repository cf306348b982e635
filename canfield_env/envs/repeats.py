"""Finding the moves that lead back to an earlier position, four positions at a time.

It is written in LLVM's own language, as a plain loop takes a tenth of a step.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from canfield_env.engine.actions import DESTINATIONS
from canfield_env.jit.simd import broadcast, operation, shuffle_vectors

_LANES = 4

_WORD = ir.IntType(64)
_WORDS = ir.VectorType(_WORD, _LANES)
_EVEN, _ODD = [0, 4, 2, 6], [1, 5, 3, 7]  # of two vectors, in the order that is cheapest
_ROW_IN_LANE = [0, 2, 1, 3]


@operation(types.UniTuple(types.int64, DESTINATIONS), types.int64[:, ::1], *[types.int64] * 3)
def moves_back(builder: Any, history: Any, length: Any, now_low: Any, now_high: Any) -> Any:
    """Return, for each destination, the cards whose move there leads to a row of `history`.

    A move does so if its card is the only one that lay elsewhere then, and it goes to where it lay.
    A card's bits in a row's two words are the number of that destination. Up to three rows past
    `length` are read, and ignored.
    """

    def each(word: Any) -> Any:
        return broadcast(builder, word, _LANES)

    def pairs_joined(first: Any, second: Any, left: list[int], right: list[int]) -> Any:
        return builder.or_(*(shuffle_vectors(builder, first, second, at) for at in (left, right)))

    found = [cgutils.alloca_once_value(builder, _WORDS(None)) for _ in range(DESTINATIONS)]
    with cgutils.for_range_slice(builder, _WORD(0), length, _WORD(_LANES)) as (row, _):
        start = builder.gep(history.data, [builder.add(row, row)])
        start = builder.bitcast(start, _WORDS.as_pointer())
        rows = [builder.load(builder.gep(start, [_WORD(at)]), align=8) for at in (0, 1)]
        low, high = (shuffle_vectors(builder, rows[0], rows[1], at) for at in (_EVEN, _ODD))
        differing = builder.or_(builder.xor(low, each(now_low)), builder.xor(high, each(now_high)))
        others = builder.and_(differing, builder.sub(differing, each(_WORD(1))))
        is_single = builder.icmp_signed("==", others, _WORDS(None))
        is_in_use = builder.icmp_signed("<", _WORDS(_ROW_IN_LANE), each(builder.sub(length, row)))
        card = builder.select(builder.and_(is_single, is_in_use), differing, _WORDS(None))
        for destination, cards in enumerate(found):
            there = builder.and_(card, low if destination & 1 else builder.not_(low))
            there = builder.and_(there, high if destination & 2 else builder.not_(high))
            builder.store(builder.or_(builder.load(cards), there), cards)

    home, straight, crossed, space = map(builder.load, found)
    halves = pairs_joined(home, straight, _EVEN, _ODD), pairs_joined(crossed, space, _EVEN, _ODD)
    joined = pairs_joined(*halves, [0, 1, 4, 5], [2, 3, 6, 7])
    lanes = map(ir.IntType(32), range(DESTINATIONS))
    return cgutils.pack_array(builder, [builder.extract_element(joined, at) for at in lanes])
