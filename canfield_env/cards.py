"""Cards and deals as text. A card's number is 4 * rank + suit, in the orders below."""

import re
from collections import Counter
from collections.abc import Iterable

from canfield_env.errors import CanfieldError

RANKS = "A23456789TJQK"
SUITS = "CDHS"
NAMES = tuple(rank + suit for rank in RANKS for suit in SUITS)
MAX_DEAL_LENGTH = 10_000

_NUMBERS = {name: card for card, name in enumerate(NAMES)}
# The last two are the marks that ask for a symbol to be shown as text or as an emoji.
_SUIT_SYMBOLS = str.maketrans("♣♦♥♠♧♢♡♤", SUITS * 2, "\ufe0e\ufe0f")
_SEPARATORS = re.compile(r"[\s,;\ufeff]+")


def find_card(text: str) -> int | None:
    """The card that `text` names, if any: `TD`, `10d` and `10♦` are the same."""
    card = _NUMBERS.get(text)
    if card is None:
        card = _NUMBERS.get(text.strip().translate(_SUIT_SYMBOLS).upper().replace("10", "T"))
    return card


def parse_card(text: str) -> int:
    card = find_card(text)
    if card is None:
        raise CanfieldError(
            f"{text!r:.40} is not a card: write a rank ({' '.join(RANKS)}), then a suit "
            f"({' '.join(SUITS)}), as in 7H"
        )
    return card


def card_name(card: int) -> str:
    return NAMES[card]


def parse_deal(text: str) -> tuple[int, ...]:
    """The 52 cards of a deal, in dealing order."""
    if not isinstance(text, str):
        raise CanfieldError(f"a deal is a string of 52 cards, not {type(text).__name__}")
    if len(text) > MAX_DEAL_LENGTH:
        raise CanfieldError(f"a deal has at most {MAX_DEAL_LENGTH:,} characters")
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
