"""How cards relate, with ranks counted from the base so that all deals look alike.

A card is 4 * rank + suit, with the suits in the order C D H S. A set of cards is a 52-bit mask.
A card can lie on its two *hosts*: the next rank, in the suit ^ 1 (straight) or ^ 2 (crossed).
It is then their *guest*. Its *twin*, suit ^ 3, has the same rank and colour.
"""

from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline

CARDS = 52
SUITS = 4
RANKS = 13
ALL_CARDS = (1 << CARDS) - 1
BASE_RANK = 0xF
LAST_RANK = BASE_RANK << (CARDS - SUITS)
CLUBS = ALL_CARDS // BASE_RANK
_REDS = CLUBS * 0b0110

# Rank and colour make one cycle, with twins at each step and their hosts at the next.
CYCLE = 2 * RANKS
STEP_IN_CYCLE = tuple(
    card // SUITS + RANKS * ((card // SUITS + (_REDS >> card)) % 2) for card in range(CARDS)
)

# What a card's suit is xored with to give the suit of its host, or of its twin.
STRAIGHT = 1
CROSSED = 2
TWIN = 3

_CLUBS_AND_HEARTS = CLUBS * 0b0101
CLUBS_AND_DIAMONDS = CLUBS * 0b0011


@inline
def host(card: int, way: int) -> int:
    """The card that `card` lies on when it lies STRAIGHT or CROSSED."""
    return (card + SUITS if card < CARDS - SUITS else card + SUITS - CARDS) ^ way


@inline
def guest(card: int, way: int) -> int:
    """The card that can lie STRAIGHT or CROSSED on `card`."""
    return (card - SUITS if card >= SUITS else card - SUITS + CARDS) ^ way


@inline
def straight(cards: int) -> int:
    return (cards & _CLUBS_AND_HEARTS) << 1 | (cards >> 1) & _CLUBS_AND_HEARTS


@inline
def crossed(cards: int) -> int:
    return (cards & CLUBS_AND_DIAMONDS) << 2 | (cards >> 2) & CLUBS_AND_DIAMONDS


@inline
def twins(cards: int) -> int:
    return straight(crossed(cards))


@inline
def rank_below(cards: int) -> int:
    """The same suits one rank down; the last rank is below the base."""
    return cards >> SUITS | (cards & BASE_RANK) << (CARDS - SUITS)


@inline
def rank_above(cards: int) -> int:
    """The same suits one rank up; the base is above the last rank."""
    return (cards << SUITS) & ALL_CARDS | cards >> (CARDS - SUITS)


@inline
def other_colour(cards: int) -> int:
    """Both cards of the other colour, at each of the same ranks."""
    return straight(cards) | crossed(cards)


@inline
def count_in_suit(cards: int, suit: int) -> int:
    return count(cards & CLUBS << suit)
