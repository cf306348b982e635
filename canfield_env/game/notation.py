"""Moves as text. The engine counts ranks from the base, so translating needs the base rank."""

from functools import cache

from canfield_env.cards import NAMES, parse_card
from canfield_env.engine.actions import DESTINATIONS, DRAW, HOME, SPACE
from canfield_env.engine.pack import CARDS, SUITS, host
from canfield_env.errors import CanfieldError

_PLACES = {HOME: "home", SPACE: "space"}


@cache
def card_names(base_rank: int) -> tuple[str, ...]:
    """The name of each engine card."""
    return NAMES[SUITS * base_rank :] + NAMES[: SUITS * base_rank]


@cache
def move_names(base_rank: int) -> tuple[str, ...]:
    """The text of each action."""
    names = card_names(base_rank)
    host_of = host.py_func  # type: ignore[attr-defined]
    card_moves = [
        f"{names[card]}-{_PLACES.get(destination) or names[host_of(card, destination)]}"
        for card in range(CARDS)
        for destination in range(DESTINATIONS)
    ]
    return (*card_moves, "draw")


@cache
def _actions(base_rank: int) -> dict[str, int]:
    return {name: action for action, name in enumerate(move_names(base_rank))}


def parse_move(move: str, base_rank: int) -> int:
    """The action that `move` names, whether or not it is legal now."""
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
    if target not in _PLACES.values():
        target = NAMES[parse_card(target)]
    if f"{card}-{target}" not in actions:
        raise CanfieldError(
            f"{card} never goes on {target}: columns build down in alternating colours"
        )
    return actions[f"{card}-{target}"]
