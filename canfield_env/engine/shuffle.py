"""Streams of deals. The shuffle is our own, so a seed's deals never change with NumPy."""

import hashlib

import numpy as np

from canfield_env.cards import deal_text
from canfield_env.engine.bits import below, mix
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.pack import CARDS
from canfield_env.engine.structs import Array

_GOLDEN_RATIO = -0x61C8864680B583EB


def stream_key(name: str, seed: int = 0) -> int:
    """The key of a stream. Hashing keeps streams apart, however close their seeds."""
    digest = hashlib.sha256(f"{name}:{seed:x}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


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


def stream_deal(key: int, index: int) -> str:
    """Deal `index` of a stream, as text."""
    cards = np.zeros(CARDS, np.int8)
    shuffle(cards, key, index)
    return deal_text(cards.tolist())
