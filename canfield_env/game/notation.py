"""Converting between actions and text moves such as `7H-8S`.

The engine counts ranks from the base rank, so every conversion needs it: 0 for an ace.
"""

from functools import cache

from canfield_env.cards import NAMES, parse_card
from canfield_env.engine.actions import DESTINATIONS, DRAW, HOME, SPACE
from canfield_env.engine.pack import CARDS, SUITS, host
from canfield_env.errors import CanfieldError

_DESTINATION_NAMES = {HOME: "home", SPACE: "space"}


@cache
def card_names(base_rank: int) -> tuple[str, ...]:
    """Return the names of the 52 cards, indexed by the engine's card number."""
    return NAMES[SUITS * base_rank :] + NAMES[: SUITS * base_rank]


@cache
def move_names(base_rank: int) -> tuple[str, ...]:
    """Return the text of the 209 moves, indexed by action."""
    names = card_names(base_rank)
    host_of = host.py_func  # type: ignore[attr-defined]
    card_moves = [
        f"{names[card]}-{_DESTINATION_NAMES.get(destination) or names[host_of(card, destination)]}"
        for card in range(CARDS)
        for destination in range(DESTINATIONS)
    ]
    return (*card_moves, "draw")


@cache
def _actions(base_rank: int) -> dict[str, int]:
    return {name: action for action, name in enumerate(move_names(base_rank))}


def parse_move(move: str, base_rank: int) -> int:
    """Return the action that `move` names, whether or not it is legal now."""
    if not isinstance(move, str):
        raise CanfieldError(f"a move is text, such as 'draw' or '7H-8S', not {move!r:.40}")
    actions = _actions(base_rank)
    if move in actions:
        return actions[move]
    if move.strip().lower() == "draw":
        return DRAW
    card, dash, target = move.partition("-")
    if not dash:
        raise CanfieldError(f"{move!r:.40} is not a move: write draw, 7H-home, 7H-8S or 7H-space")
    card, target = NAMES[parse_card(card)], target.strip().lower()
    if target not in _DESTINATION_NAMES.values():
        target = NAMES[parse_card(target)]
    if f"{card}-{target}" not in actions:
        raise CanfieldError(
            f"{card} never goes on {target}: columns build down in alternating colours"
        )
    return actions[f"{card}-{target}"]
