"""Streams of deals. The shuffle is our own, so a seed's deals never change with NumPy."""

from canfield_env.engine.pack import CARDS
from canfield_env.jit.bits import below, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

_GOLDEN_RATIO = -0x61C8864680B583EB


@inline
def random_below(key: int, counter: int, limit: int) -> int:
    """Number `counter` of a stream of random numbers. The bias is under limit / 2**63."""
    return (mix(key + mix(counter * _GOLDEN_RATIO)) & below(63)) % limit


@kernel
def shuffle(cards: Array, key: int, index: int) -> None:
    """Fill `cards` with deal `index` of a stream, by the inside-out Fisher-Yates shuffle."""
    for card in range(CARDS):
        place = random_below(key, index * CARDS + card, card + 1)
        cards[card] = cards[place]
        cards[place] = card
