"""Moves as text: the notation `7H-8S`, and what people type.

The engine counts ranks from the base rank, so every conversion needs it: 0 for an ace.
"""

import re
from collections.abc import Sequence
from functools import cache

from canfield_env.cards import NAMES, card_names, find_card, parse_card
from canfield_env.engine.actions import DESTINATIONS, DRAW, HOME, SPACE
from canfield_env.engine.pack import CARDS, host
from canfield_env.errors import CanfieldError
from canfield_env.game.piles import Layout
from canfield_env.game.rules_text import explain_illegal_move

_DESTINATION_NAMES = {HOME: "home", SPACE: "space"}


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


def canonical_move(move: str) -> str:
    """Return `move` in our spelling, which is the same for every base rank."""
    return move_names(0)[parse_move(move, 0)]


# --- The loose forms that people type, such as `d 9`, `3`, `7h 8s` and `7h` ---

_MAX_DRAWS = 100  # in one command

_DRAWS = re.compile(
    r"(?:draw|d) ?(?:(once|twice)|x?([0-9]{1,9})(?: times?)?)?(?:,? then (\S+[ ,-].+))?"
)
_NUMBER = re.compile(r"\[?([0-9]{1,9})\]?")
_LINKS = ("", "to", "on", "onto", "into", "a", "the")


def parse_typed_moves(text: str, legal_moves: Sequence[str], layout: Layout) -> list[str]:
    """Return the moves that `text` asks for, which may be illegal, or [] if it is not a move.

    A number picks from `legal_moves`, counting from 1. A card alone goes home if it can, and
    otherwise to its only legal destination.
    """
    text = " ".join(text.lower().split())
    if draws := _DRAWS.fullmatch(text):
        times = int(draws[2] or (2 if draws[1] == "twice" else 1))
        if not 1 <= times <= _MAX_DRAWS:
            raise CanfieldError(f"draw from 1 to {_MAX_DRAWS} times at once, not {times}")
        return ["draw"] * times + ([canonical_move(_dashed(draws[3]))] if draws[3] else [])
    if number := _NUMBER.fullmatch(text):
        if not 1 <= int(number[1]) <= len(legal_moves):
            raise CanfieldError(f"there is no move {number[1]} in the list")
        return [legal_moves[int(number[1]) - 1]]
    move = _dashed(text)
    if (card := find_card(move.partition("-")[0])) is None:
        return []
    if "-" in move:
        return [canonical_move(move)]
    return [_move_of_lone_card(NAMES[card], legal_moves, layout)]


def _dashed(text: str) -> str:
    """Turn `7h onto 8s` into `7h-8s`."""
    return "-".join(word for word in re.split(r"[ ,>→-]+", text) if word not in _LINKS)


def _move_of_lone_card(card: str, legal_moves: Sequence[str], layout: Layout) -> str:
    own, home = [move for move in legal_moves if move.startswith(card)], f"{card}-home"
    if home in own or len(own) == 1:
        return home if home in own else own[0]
    if own:
        raise CanfieldError(f"say which: {' or '.join(own)}")
    why = explain_illegal_move(home, layout, layout.rules)
    raise CanfieldError(f"{card} has no move now. It cannot go home: {why}")
