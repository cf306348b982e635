"""Bit sets: a set of numbers from 0 to 63, stored as the bits of one signed 64-bit word.

Kernels use these idioms on them:

    1 << n             the set that holds only n
    bits & bits - 1    the set without its smallest member, which is how loops advance
    bits & -bits       the set that holds only the smallest member
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from canfield_env.jit.compiler import inline

WORD_BITS = 64


def _count_ones(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


def _count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


_ones: Any = intrinsic(_count_ones)
_trailing_zeros: Any = intrinsic(_count_trailing_zeros)


@inline
def count(bits: int) -> int:
    """Return the number of members."""
    ones: int = _ones(bits)
    return ones


@inline
def lowest(bits: int) -> int:
    """Return the smallest member, or `WORD_BITS` if the set is empty."""
    zeros: int = _trailing_zeros(bits)
    return zeros


@inline
def has(bits: int, member: int) -> bool:
    return (bits >> member) & 1 != 0


@inline
def below(limit: int) -> int:
    """Return the set {0, ..., `limit` - 1}."""
    return (1 << limit) - 1


@inline
def mix(word: int) -> int:
    """Hash a word with SplitMix64's finaliser (Steele, Lea and Flood, 2014), a bijection."""
    word = (word ^ ((word >> 30) & below(34))) * -0x40A7B892E31B1A47
    word = (word ^ ((word >> 27) & below(37))) * -0x6B2FB644ECCEEE15
    return word ^ ((word >> 31) & below(33))
