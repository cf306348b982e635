"""The operations that the encodings need and numba lacks, written in LLVM's own language.

`Counts` is one vector value inside a kernel, with a byte for each card, so that a feature of all 52
cards takes a few instructions. A *set* is a word with a bit for each card, or for each number.
`write_rows` turns such features into the observation's rows; byte by byte, that alone would take
half of a step. Kernels call these functions without their first argument, which LLVM supplies.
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

from canfield_env.engine.pack import CARDS, SUITS
from canfield_env.engine.state import RuleFlags
from canfield_env.jit.bits import WORD_BITS
from canfield_env.jit.simd import Vector, broadcast, operation, shuffle_vectors, target_has_feature

LENGTH = WORD_BITS
_HIGHEST_IN_A_SET = 39  # the largest member of a set of numbers; a higher bound would be slower

_BYTE, _WORD = ir.IntType(8), ir.IntType(LENGTH)
_BYTES = ir.VectorType(_BYTE, LENGTH)
_ZEROS = ir.Constant(_BYTES, None)

Counts = Any
_COUNTS = Vector(_BYTES)
_SET = _NUMBER = types.int64


@operation(_COUNTS)
def zeros(builder: Any) -> Any:
    """Return a count of 0 for every card."""
    return _ZEROS


@operation(_COUNTS, types.Array(types.int8, 1, "C", readonly=True))
def read(builder: Any, by_card: Any) -> Any:
    """Load counts from an array of 64 bytes."""
    return builder.load(builder.bitcast(by_card.data, _BYTES.as_pointer()), align=1)


@operation(_COUNTS, _COUNTS, _SET, _NUMBER)
def plus(builder: Any, counts: Any, cards: Any, amount: Any) -> Any:
    """Add `amount` to the counts of the set `cards`."""
    extra = builder.select(_members(builder, cards), _repeated_byte(builder, amount), _ZEROS)
    return builder.add(counts, extra)


@operation(_COUNTS, _COUNTS, _SET)
def only(builder: Any, counts: Any, cards: Any) -> Any:
    """Keep the counts of the set `cards`, and make the others 0."""
    return builder.select(_members(builder, cards), counts, _ZEROS)


@operation(_COUNTS, _COUNTS, _COUNTS)
def added(builder: Any, counts: Any, others: Any) -> Any:
    """Return the sum of two counts, card by card."""
    return builder.add(counts, others)


@operation(_COUNTS, _COUNTS, _COUNTS)
def least(builder: Any, counts: Any, others: Any) -> Any:
    """Return the smaller of two counts, card by card."""
    return _least(builder, counts, others)


@operation(_COUNTS, _NUMBER)
def ranks_past(builder: Any, by_suit: Any) -> Any:
    """Return how far each card's rank is above its suit's byte of `by_suit`, or 0."""
    ranks = ir.Constant(_BYTES, [card // SUITS for card in range(LENGTH)])
    one_rank = builder.trunc(by_suit, ir.IntType(8 * SUITS))
    bounds = builder.bitcast(broadcast(builder, one_rank, LENGTH // SUITS), _BYTES)
    return builder.sub(ranks, _least(builder, ranks, bounds))


@operation(_SET, _COUNTS, _NUMBER)
def above(builder: Any, counts: Any, number: Any) -> Any:
    """Return the set of cards whose count is above `number`."""
    bound = _repeated_byte(builder, number)
    return builder.bitcast(builder.icmp_signed(">", counts, bound), _WORD)


@operation(_SET, _COUNTS, _SET)
def among(builder: Any, counts: Any, numbers: Any) -> Any:
    """Return the set of cards whose count is in the set `numbers`."""
    held = builder.and_(_byte_holding(builder, counts, numbers), _bit_in_byte(builder, counts))
    return builder.bitcast(builder.icmp_signed("!=", held, _ZEROS), _WORD)


@operation(_COUNTS, _COUNTS, _SET)
def members_below(builder: Any, counts: Any, numbers: Any) -> Any:
    """Count, for each card, the members of the set `numbers` that are below its count."""
    in_lower_bytes = _WORD(0)
    for shift in range(8, _HIGHEST_IN_A_SET + 1, 8):
        lower = builder.ctpop(builder.and_(numbers, _WORD((1 << shift) - 1)))
        in_lower_bytes = builder.or_(in_lower_bytes, builder.shl(lower, _WORD(shift)))
    lower_bits = builder.sub(_bit_in_byte(builder, counts), _each(1))
    in_own_byte = builder.and_(_byte_holding(builder, counts, numbers), lower_bits)
    count_ones = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_BYTES, [_BYTES]), f"llvm.ctpop.v{LENGTH}i8"
    )
    return builder.add(
        _byte_holding(builder, counts, in_lower_bytes), builder.call(count_ones, [in_own_byte])
    )


def _least(builder: Any, counts: Any, others: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", counts, others), counts, others)


def _byte_holding(builder: Any, counts: Any, word: Any) -> Any:
    """Return, for each card, the byte of `word` that holds the bit numbered by its count."""
    return _looked_up(builder, word, builder.lshr(counts, _each(3)))


def _bit_in_byte(builder: Any, counts: Any) -> Any:
    """Return `1 << count % 8` for each card."""
    return _looked_up(builder, _WORD(0x8040201008040201), counts)


def _looked_up(builder: Any, word: Any, indexes: Any) -> Any:
    """Return the bytes of `word` at `indexes`, modulo 8."""
    indexes, half = builder.and_(indexes, _each(7)), LENGTH // 2
    table = builder.bitcast(broadcast(builder, word, half // 8), ir.VectorType(_BYTE, half))
    if target_has_feature("avx2"):  # LLVM does not always find this instruction by itself
        shuffle = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(table.type, [table.type] * 2), "llvm.x86.avx2.pshuf.b"
        )
        halves = [
            shuffle_vectors(builder, indexes, indexes, range(at, at + half)) for at in (0, half)
        ]
        low, high = (builder.call(shuffle, [table, each]) for each in halves)
        return shuffle_vectors(builder, low, high, range(LENGTH))
    found = _ZEROS
    for card in map(ir.IntType(32), range(CARDS)):
        byte = builder.extract_element(table, builder.extract_element(indexes, card))
        found = builder.insert_element(found, byte, card)
    return found


def _members(builder: Any, cards: Any) -> Any:
    """Turn a set of cards into a vector of booleans."""
    if target_has_feature("avx512bw"):  # which has mask registers
        return builder.bitcast(cards, ir.VectorType(ir.IntType(1), LENGTH))
    # Elsewhere that cast can be compiled bit by bit.
    words = builder.bitcast(broadcast(builder, cards, LENGTH // 8), _BYTES)
    held = shuffle_vectors(builder, words, words, [card // 8 for card in range(LENGTH)])
    bits = ir.Constant(_BYTES, [1 << card % 8 for card in range(LENGTH)])
    return builder.icmp_signed("==", builder.and_(held, bits), bits)


def _each(value: int) -> Any:
    return ir.Constant(_BYTES, [value] * LENGTH)


def _repeated_byte(builder: Any, number: Any) -> Any:
    return broadcast(builder, builder.trunc(number, _BYTE), LENGTH)


# From a vector for each feature to a row of bytes for each card.

_LANE = 16  # processors shuffle bytes fastest within lanes of this many
_STORE = 2 * _LANE


def _write_rows(typing_context: Any, array: Any, sets: Any, counts: Any) -> Any:
    """Fill the start of a contiguous array of bytes with 52 rows, one column for each feature.

    First come the `sets` of cards, as 0 and 1, and then the `counts`, of which there are four.
    Each row is stored as 32 bytes, so the array must go on that far past the last row's start.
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
    """Write four sets of cards as 52 rows of four bytes, and nothing past the last row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        words = cgutils.unpack_tuple(builder, args[1])
        width, all_bytes = len(words), _bytes_of(builder, words)
        for first in range(0, CARDS, 8):
            cells = [
                (bit, column) for bit in range(min(8, CARDS - first)) for column in range(width)
            ]
            held = shuffle_vectors(
                builder, all_bytes, all_bytes, [8 * at + first // 8 for _, at in cells]
            )
            bits = ir.Constant(held.type, [1 << bit for bit, _ in cells])
            members = builder.icmp_unsigned("==", builder.and_(held, bits), bits)
            _store(builder, start, first * width, builder.zext(members, held.type))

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


def _count_rows(builder: Any, planes: list[Any], column: int) -> Iterator[Any]:
    """Yield each card's row of 32 bytes, with its counts from `column` on and zeros elsewhere."""
    size, by_card = len(planes), _transpose(builder, planes)
    per_lane, zeros = _LANE // size, ir.Constant(planes[0].type, None)
    for card in range(CARDS):
        lane, within = divmod(card, _LANE)
        vector, at = by_card[within // per_lane], lane * _LANE + within % per_lane * size
        order = [zeros.type.count] * _STORE
        order[column : column + size] = range(at, at + size)
        yield shuffle_vectors(builder, vector, zeros, order)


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
