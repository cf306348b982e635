"""`Counts`: a small number for each card, held in one SIMD vector inside a kernel.

A fact about all 52 cards then takes a few instructions, and no branch. A *set* is a word with a bit
for each card, or for each number. numba lacks these operations, so they are written in LLVM's own
language. Kernels call them without their first argument, which LLVM supplies.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from canfield_env.engine.pack import CARDS, SUITS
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
