"""Parsing and writing cards and deals.

A card's number is 4 * rank + suit, in the order of `RANKS` and `SUITS`. The engine numbers cards in
the same way, but counts ranks from the deal's base rank.
"""

import re
from collections import Counter
from collections.abc import Iterable

from canfield_env.errors import CanfieldError

RANKS = "A23456789TJQK"
SUITS = "CDHS"
NAMES = tuple(rank + suit for rank in RANKS for suit in SUITS)

_NUMBERS = {name: card for card, name in enumerate(NAMES)}
# Also drops the Unicode variation selectors, which often follow a suit symbol.
_SUIT_SYMBOLS = str.maketrans("♣♦♥♠♧♢♡♤", SUITS * 2, "\ufe0e\ufe0f")
_SEPARATORS = re.compile(r"[\s,;\ufeff]+")


def find_card(text: str) -> int | None:
    """Return the number of the card that `text` names, or None. `TD`, `10d` and `10♦` all work."""
    card = _NUMBERS.get(text)
    if card is None:
        card = _NUMBERS.get(text.strip().translate(_SUIT_SYMBOLS).upper().replace("10", "T"))
    return card


def parse_card(text: str) -> int:
    """Return the number of the card that `text` names, or raise."""
    card = find_card(text)
    if card is None:
        raise CanfieldError(
            f"{text!r:.40} is not a card: write a rank ({' '.join(RANKS)}), then a suit "
            f"({' '.join(SUITS)}), as in 7H"
        )
    return card


def card_names(base_rank: int) -> tuple[str, ...]:
    """Return the names of the 52 cards, indexed by the engine's card number."""
    base = len(SUITS) * base_rank
    return NAMES[base:] + NAMES[:base]


def parse_deal(text: str) -> tuple[int, ...]:
    """Return the 52 card numbers of a deal, in dealing order. Raise unless each occurs once."""
    if not isinstance(text, str):
        raise CanfieldError(f"a deal is a string of 52 cards, not {type(text).__name__}")
    try:  # the spelling that we write, which an evaluation reads for every game
        cards = tuple([_NUMBERS[word] for word in text.split()])
    except KeyError:
        cards = tuple(parse_card(word) for word in _SEPARATORS.split(text) if word)
    if len(cards) == len(set(cards)) == len(NAMES):
        return cards
    times = Counter(cards)
    faults = {
        "doubled": [card for card in times if times[card] > 1],
        "missing": [card for card in range(len(NAMES)) if card not in times],
    }
    listed = "; ".join(f"{fault}: {deal_text(found)}" for fault, found in faults.items() if found)
    raise CanfieldError(
        f"a deal holds each of the 52 cards once, but this one has {len(cards)} cards ({listed})"
    )


def deal_text(cards: Iterable[int]) -> str:
    return " ".join([NAMES[card] for card in cards])
