"""The operations that the encodings need and numba lacks, written in LLVM's own language.

`write_rows` turns features of all cards, as sets and as `Counts`, into the observation's rows. Byte
by byte, that alone would take half of a step. Kernels call these functions without their first
argument, which LLVM supplies.
"""

import math
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import RuleFlags
from canfield_env.jit.bits import WORD_BITS
from canfield_env.jit.simd import broadcast, operation, shuffle_vectors

_BYTE, _DWORD, _WORD = map(ir.IntType, (8, 32, WORD_BITS))
_LANE = 16  # processors shuffle bytes fastest within lanes of this many
_STORE = 2 * _LANE
_QUAD = 4  # a card has this many counts, and this many moves


def _write_rows(typing_context: Any, array: Any, sets: Any, counts: Any) -> Any:
    """Fill the start of a contiguous array of bytes with 52 rows, one column for each feature.

    First come the `sets` of cards, as 0 and 1, and then the `counts`, of which there are four.
    Each store writes one card's counts, the next card's flags, and zeros up to 32 bytes, which the
    next store covers. So the array must go on a little past the last row.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        words, planes = (cgutils.unpack_tuple(builder, each) for each in args[1:])
        width = len(words) + _QUAD
        quads = _quads(builder, planes)
        flags = _flag_rows(builder, [_WORD(0)] * _QUAD + words)
        first = next(flags)
        first = shuffle_vectors(builder, first, first, range(_QUAD, _QUAD + _STORE))
        _store(builder, start, 0, first)
        zeros = ir.Constant(ir.VectorType(_DWORD, _STORE // _QUAD), None)
        for card, quad in enumerate(quads):
            piece = builder.load(quad)
            if card + 1 < CARDS:
                padded = builder.insert_element(zeros, piece, _DWORD(0))
                piece = builder.or_(next(flags), builder.bitcast(padded, first.type))
            _store(builder, start, card * width + len(words), piece)

    return (types.none(array, sets, counts), generate) if array.layout == "C" else None


def _write_flags(typing_context: Any, array: Any, sets: Any) -> Any:
    """Write four sets of cards as 52 rows of four bytes, and nothing past the last row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        by_set = _bytes_of(builder, cgutils.unpack_tuple(builder, args[1]))
        order = [8 * at + byte for byte in range(8) for at in range(_QUAD)]
        by_byte = shuffle_vectors(builder, by_set, by_set, order)
        quads = builder.bitcast(by_byte, ir.VectorType(_DWORD, 8))
        for first in range(0, CARDS, 8):
            bits = range(min(8, CARDS - first))
            held = shuffle_vectors(builder, quads, quads, [first // 8] * len(bits))
            shifted = builder.lshr(held, ir.Constant(held.type, list(bits)))
            ones = ir.Constant(held.type, [0x01010101] * len(bits))
            _store(builder, start, first * _QUAD, builder.and_(shifted, ones))

    return (types.none(array, sets), generate) if array.layout == "C" else None


write_rows: Any = intrinsic(_write_rows)
write_flags: Any = intrinsic(_write_flags)


def _flag_rows(builder: Any, sets: list[Any]) -> Iterator[Any]:
    """Yield each card's row of 32 bytes, with a 1 for each of `sets` that holds the card.

    Once the same byte of every set lies side by side, one shift gives a card's row.
    """
    words = sets + [_WORD(0)] * (_STORE - len(sets))
    by_set = [
        _bytes_of(builder, [words[at], _WORD(0), words[at + _LANE], _WORD(0)])
        for at in range(_LANE)
    ]
    by_byte = _transpose(builder, by_set)
    for card in range(CARDS):
        byte, bit = divmod(card, 8)
        shifted = builder.lshr(by_byte[byte], broadcast(builder, _BYTE(bit), _STORE))
        yield builder.and_(shifted, broadcast(builder, _BYTE(1), _STORE))


def _quads(builder: Any, planes: list[Any]) -> list[Any]:
    """Return, for each card, a pointer to its four counts.

    They go through memory, as loading one is cheaper than shuffling it out of a vector.
    """
    by_card = _transpose(builder, planes)
    room = cgutils.alloca_once(builder, by_card[0].type, len(by_card))
    for index, vector in enumerate(by_card):
        builder.store(vector, builder.gep(room, [_WORD(index)]))
    # An empty instruction that may change memory, or LLVM would turn the loads back into shuffles.
    builder.asm(ir.FunctionType(ir.VoidType(), [room.type]), "", "r,~{memory}", [room], True)
    quads, per_lane = builder.bitcast(room, _DWORD.as_pointer()), _LANE // _QUAD
    order = np.arange(WORD_BITS).reshape(len(by_card), -1, per_lane).swapaxes(0, 1).ravel()
    return [builder.gep(quads, [_WORD(at)]) for at in order[:CARDS].tolist()]


def _bytes_of(builder: Any, words: list[Any]) -> Any:
    """Join words into one vector of bytes."""
    vector = ir.Constant(ir.VectorType(_WORD, len(words)), None)
    for index, word in enumerate(words):
        vector = builder.insert_element(vector, word, ir.IntType(32)(index))
    return builder.bitcast(vector, ir.VectorType(_BYTE, 8 * len(words)))


def _store(builder: Any, start: Any, offset: int, piece: Any) -> None:
    target = builder.gep(start, [_WORD(offset)])
    builder.store(piece, builder.bitcast(target, piece.type.as_pointer()), align=1)


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose vectors of bytes within each lane, so that the same byte of each is adjacent.

    Each round interleaves the first half of the vectors with the second.
    """
    half, length = len(vectors) // 2, vectors[0].type.count
    lanes, places = range(0, length, _LANE), range(_LANE // 2)
    riffles = [
        [lane + part + at + side for lane in lanes for at in places for side in (0, length)]
        for part in (0, _LANE // 2)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle_vectors(builder, *pair, riffle) for pair in pairs for riffle in riffles]
    return vectors


# Memory.

_RULES = numba.from_dtype(RuleFlags.dtype)


@operation(numba.int8, _RULES, numba.int64)
def flag_at(builder: Any, rules: Any, index: Any) -> Any:
    """Read the field of `RuleFlags` at `index`. Each is one byte."""
    return builder.load(builder.gep(rules, [index.type(0), index]))


@operation(numba.none, _RULES, numba.int64, numba.int8)
def set_flag(builder: Any, rules: Any, index: Any, value: Any) -> None:
    """Write the field of `RuleFlags` at `index`."""
    builder.store(value, builder.gep(rules, [index.type(0), index]))


def stack_array(dtype: Any, *shape: int) -> Any:
    """Return a function that gives a kernel an array on its stack, as kernels cannot allocate.

    The array is not zeroed, and lasts until the kernel that asked for it returns.
    """
    like = np.empty(shape, dtype)
    kind, size, strides = numba.typeof(like), like.itemsize, like.strides

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(ir.IntType(8), size * math.prod(shape)))
        room.align = 32
        array, word = context.make_array(kind)(context, builder), ir.IntType(64)
        data = builder.bitcast(room, array.data.type)
        lengths, steps = ([word(n) for n in each] for each in (shape, strides))
        populate_array(array, data, lengths, steps, word(size), meminfo=None)
        return array._getvalue()  # noqa: SLF001

    return intrinsic(lambda _: (kind(), generate))
