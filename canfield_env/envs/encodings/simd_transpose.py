"""From features of all cards to a row of bytes for each card, by vector instructions.

Byte by byte, this would take half of a step.
"""

from itertools import takewhile
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.simd_bytes import LENGTH, ZEROS, flags
from canfield_env.jit.simd import repeated, shuffled

_BYTE = ir.IntType(8)
_LANE = 16  # processors shuffle bytes fastest within lanes of this many


def _write_rows(typing_context: Any, array: Any, features: Any) -> Any:
    """Fill the start of a contiguous array of bytes with 52 rows, one column for each feature.

    `features` is a tuple of `Counts`, and of sets of cards, which are written as 0 and 1.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        columns = cgutils.unpack_tuple(builder, args[1])
        sets = [*takewhile(_is_set, columns[:_LANE])]
        done = _LANE if len(sets) == _LANE else 0
        planes = [flags(builder, each) if _is_set(each) else each for each in columns[done:]]
        _store_planes(builder, start, [ZEROS] * done + planes, done)
        if done:  # last, as the planes may have overlapped these columns
            _store_sets(builder, start, sets, len(columns))

    return (types.none(array, features), generate) if array.layout == "C" else None


write_rows: Any = intrinsic(_write_rows)


def _is_set(feature: Any) -> bool:
    return isinstance(feature.type, ir.IntType)


def _store_sets(builder: Any, start: Any, sets: list[Any], width: int) -> None:
    """A lane of sets. With the same byte of each side by side, a shift gives a card's row."""
    words = ir.Constant(ir.VectorType(sets[0].type, _LANE), None)
    for index, cards in enumerate(sets):
        words = builder.insert_element(words, cards, ir.IntType(32)(index))
    all_bytes = builder.bitcast(words, ir.VectorType(_BYTE, 8 * _LANE))
    for card in range(CARDS):
        byte, bit = divmod(card, 8)
        held = shuffled(builder, all_bytes, all_bytes, range(byte, 8 * _LANE, 8))
        shifted = builder.lshr(held, repeated(builder, _BYTE(bit), _LANE))
        row = builder.and_(shifted, repeated(builder, _BYTE(1), _LANE))
        _store(builder, start, card * width, row)


def _store_planes(builder: Any, start: Any, planes: list[Any], done: int) -> None:
    """Transpose the planes past `done`, in groups whose size is a power of two, and may overlap."""
    width = len(planes)
    while done < width:
        size = min(1 << (width - done - 1).bit_length(), 1 << width.bit_length() - 1, _LANE)
        column = min(done, width - size)
        vectors = _transpose(builder, planes[column : column + size])
        per_lane = _LANE // size
        together = per_lane if size == width else 1  # whole rows follow each other in memory
        for card in range(0, CARDS, together):
            lane, within = divmod(card, _LANE)
            vector, at = vectors[within // per_lane], lane * _LANE + within % per_lane * size
            piece = shuffled(builder, vector, vector, range(at, at + size * together))
            _store(builder, start, card * width + column, piece)
        done = column + size


def _store(builder: Any, start: Any, offset: int, piece: Any) -> None:
    target = builder.gep(start, [ir.IntType(64)(offset)])
    builder.store(piece, builder.bitcast(target, piece.type.as_pointer()), align=1)


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Riffle the two halves together, byte by byte, until each card's bytes are adjacent."""
    half, lanes, places = len(vectors) // 2, range(0, LENGTH, _LANE), range(_LANE // 2)
    riffles = [
        [lane + part + at + side for lane in lanes for at in places for side in (0, LENGTH)]
        for part in (0, _LANE // 2)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffled(builder, *pair, riffle) for pair in pairs for riffle in riffles]
    return vectors
