"""The pack: how cards are numbered, how they relate to each other, and how they are shuffled.

A card is 4 * rank + suit. Ranks count from the deal's base rank, so that all deals look alike, and
the suits are in the order C D H S. A set of cards is a 52-bit mask. With a base rank of 7:

    bit    0  1  2  3    4  5  6  7   ...   48 49 50 51
    card  7C 7D 7H 7S   8C 8D 8H 8S   ...   6C 6D 6H 6S
          BASE_RANK

In a column, a card can lie on either of its two *hosts*, and is then the host's *guest*. Its *twin*
has the same rank and colour, and so the same hosts and guests.

    straight host     crossed host
      (suit ^ 1)       (suit ^ 2)
          8D               8H
           +-------+-------+
                   7C            its twin is 7S (suit ^ 3)
"""

import numpy as np

from canfield_env.jit.bits import below, count, mix
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

CARDS = 52
SUITS = 4
RANKS = 13
ALL_CARDS = (1 << CARDS) - 1
BASE_RANK = 0xF  # this and the next two are sets of cards
CLUBS = ALL_CARDS // BASE_RANK
_REDS = CLUBS * 0b0110

# Going from host to host visits every rank and colour in one cycle of 26 steps. Twins share a step.
CYCLE = 2 * RANKS
STEP_IN_CYCLE = tuple(
    card // SUITS + RANKS * ((card // SUITS + (_REDS >> card)) % 2) for card in range(CARDS)
)

# Xor a card's suit with these to get the suit of a host (the *way* that it lies) or of its twin.
STRAIGHT = 1
CROSSED = 2
TWIN = 3

_CLUBS_AND_HEARTS = CLUBS * 0b0101
CLUBS_AND_DIAMONDS = CLUBS * 0b0011


@inline
def host(card: int, way: int) -> int:
    """Return the STRAIGHT or CROSSED host of `card`."""
    return (card + SUITS if card < CARDS - SUITS else card + SUITS - CARDS) ^ way


@inline
def guest(card: int, way: int) -> int:
    """Return the card that can lie STRAIGHT or CROSSED on `card`."""
    return (card - SUITS if card >= SUITS else card - SUITS + CARDS) ^ way


@inline
def straight(cards: int) -> int:
    """Swap clubs with diamonds, and hearts with spades, in a set of cards."""
    return (cards & _CLUBS_AND_HEARTS) << 1 | (cards >> 1) & _CLUBS_AND_HEARTS


@inline
def crossed(cards: int) -> int:
    """Swap clubs with hearts, and diamonds with spades, in a set of cards."""
    return (cards & CLUBS_AND_DIAMONDS) << 2 | (cards >> 2) & CLUBS_AND_DIAMONDS


@inline
def twins(cards: int) -> int:
    return straight(crossed(cards))


@inline
def rank_below(cards: int) -> int:
    """Shift a set of cards one rank down. The base rank wraps round to the last rank."""
    return cards >> SUITS | (cards & BASE_RANK) << (CARDS - SUITS)


@inline
def rank_above(cards: int) -> int:
    """Shift a set of cards one rank up. The last rank wraps round to the base rank."""
    return (cards << SUITS) & ALL_CARDS | cards >> (CARDS - SUITS)


@inline
def other_colour(cards: int) -> int:
    """Return the cards that have the rank of one of `cards`, and the opposite colour."""
    return straight(cards) | crossed(cards)


@inline
def count_in_suit(cards: int, suit: int) -> int:
    return count(cards & CLUBS << suit)


# --- Shuffling ---

_GOLDEN_RATIO = -0x61C8864680B583EB


@inline
def random_below(key: int, counter: int, limit: int) -> int:
    """Return number `counter` of the random stream `key`, from 0 to `limit` - 1.

    The modulo bias is under limit / 2**63.
    """
    return (mix(key + mix(counter * _GOLDEN_RATIO)) & below(63)) % limit


@kernel
def shuffle(cards: Array, key: int, index: int) -> None:
    """Fill `cards`, of shape (52,), with deal number `index` of the stream `key`.

    This is the inside-out Fisher-Yates shuffle. It uses our own generator, so that a seed's deals
    cannot change with NumPy's version.
    """
    for card in range(CARDS):
        place = np.uint64(random_below(key, index * CARDS + card, card + 1))
        cards[card] = cards[place]
        cards[place] = card
