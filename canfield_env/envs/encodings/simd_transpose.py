"""From features of all cards to a row of bytes for each card, by vector instructions.

Byte by byte, this would take half of a step.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from canfield_env.engine.pack import CARDS
from canfield_env.jit.simd import repeated, shuffled

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_LANE = 16  # processors shuffle bytes fastest within lanes of this many
_STORE = 2 * _LANE


def _write_rows(typing_context: Any, array: Any, sets: Any, counts: Any) -> Any:
    """Fill the start of a contiguous array of bytes with 52 rows, one column for each feature.

    First come the `sets` of cards, as 0 and 1, and then the `counts`, of which there are four.
    A row is stored as 32 bytes, so the array needs room for the last one's.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        words, planes = (cgutils.unpack_tuple(builder, each) for each in args[1:])
        rows = zip(
            _flag_rows(builder, words), _count_rows(builder, planes, len(words)), strict=True
        )
        for card, (flags, numbers) in enumerate(rows):
            _store(builder, start, card * (len(words) + len(planes)), builder.or_(flags, numbers))

    return (types.none(array, sets, counts), generate) if array.layout == "C" else None


def _write_flags(typing_context: Any, array: Any, sets: Any) -> Any:
    """`write_rows` for four sets alone. Nothing is written past the last row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        words = cgutils.unpack_tuple(builder, args[1])
        width, all_bytes = len(words), _bytes_of(builder, words)
        for first in range(0, CARDS, 8):
            cells = [
                (bit, column) for bit in range(min(8, CARDS - first)) for column in range(width)
            ]
            held = shuffled(builder, all_bytes, all_bytes, [8 * at + first // 8 for _, at in cells])
            bits = ir.Constant(held.type, [1 << bit for bit, _ in cells])
            members = builder.icmp_unsigned("==", builder.and_(held, bits), bits)
            _store(builder, start, first * width, builder.zext(members, held.type))

    return (types.none(array, sets), generate) if array.layout == "C" else None


write_rows: Any = intrinsic(_write_rows)
write_flags: Any = intrinsic(_write_flags)


def _flag_rows(builder: Any, sets: list[Any]) -> Iterator[Any]:
    """With the same byte of each set side by side, a shift gives a card's row."""
    words = sets + [_WORD(0)] * (_STORE - len(sets))
    by_set = [
        _bytes_of(builder, [words[at], _WORD(0), words[at + _LANE], _WORD(0)])
        for at in range(_LANE)
    ]
    by_byte = _transpose(builder, by_set)
    for card in range(CARDS):
        byte, bit = divmod(card, 8)
        shifted = builder.lshr(by_byte[byte], repeated(builder, _BYTE(bit), _STORE))
        yield builder.and_(shifted, repeated(builder, _BYTE(1), _STORE))


def _count_rows(builder: Any, planes: list[Any], column: int) -> Iterator[Any]:
    """Each card's counts from `column` on, in a row of zeros."""
    size, by_card = len(planes), _transpose(builder, planes)
    per_lane, zeros = _LANE // size, ir.Constant(planes[0].type, None)
    for card in range(CARDS):
        lane, within = divmod(card, _LANE)
        vector, at = by_card[within // per_lane], lane * _LANE + within % per_lane * size
        order = [zeros.type.count] * _STORE
        order[column : column + size] = range(at, at + size)
        yield shuffled(builder, vector, zeros, order)


def _bytes_of(builder: Any, words: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_WORD, len(words)), None)
    for index, word in enumerate(words):
        vector = builder.insert_element(vector, word, ir.IntType(32)(index))
    return builder.bitcast(vector, ir.VectorType(_BYTE, 8 * len(words)))


def _store(builder: Any, start: Any, offset: int, piece: Any) -> None:
    target = builder.gep(start, [_WORD(offset)])
    builder.store(piece, builder.bitcast(target, piece.type.as_pointer()), align=1)


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Riffle the two halves together, until the same byte of each vector's lane is adjacent."""
    half, length = len(vectors) // 2, vectors[0].type.count
    lanes, places = range(0, length, _LANE), range(_LANE // 2)
    riffles = [
        [lane + part + at + side for lane in lanes for at in places for side in (0, length)]
        for part in (0, _LANE // 2)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffled(builder, *pair, riffle) for pair in pairs for riffle in riffles]
    return vectors
