"""Moves in the loose forms that a person types: `d 9`, `3`, `7h 8s` and `7h`."""

import re
from collections.abc import Sequence

from canfield_env.cards import RANKS, card_name, find_card
from canfield_env.errors import CanfieldError
from canfield_env.game.notation import move_names, parse_move
from canfield_env.game.piles import Layout
from canfield_env.game.refusals import why_refused

MAX_DRAWS = 100

_DRAWS = re.compile(
    r"(?:draw|d) ?(?:(once|twice)|x?([0-9]{1,9})(?: times?)?)?(?:,? then (\S+[ ,-].+))?"
)
_NUMBER = re.compile(r"\[?([0-9]{1,9})\]?")
_LINKS = ("", "to", "on", "onto", "into", "a", "the")


def moves_meant(text: str, offered: Sequence[str], layout: Layout) -> list[str]:
    """The moves that `text` asks for, which need not be legal. Empty if it is no kind of move.

    A number counts from 1 in `offered`. A lone card goes home or, failing that, to its only place.
    """
    text = " ".join(text.lower().split())
    if draws := _DRAWS.fullmatch(text):
        times = int(draws[2] or (2 if draws[1] == "twice" else 1))
        if not 1 <= times <= MAX_DRAWS:
            raise CanfieldError(f"draw from 1 to {MAX_DRAWS} times at once, not {times}")
        return ["draw"] * times + ([_move_of(_words(draws[3]), layout)] if draws[3] else [])
    if number := _NUMBER.fullmatch(text):
        if not 1 <= int(number[1]) <= len(offered):
            raise CanfieldError(f"there is no move {number[1]} in the list")
        return [offered[int(number[1]) - 1]]
    words = _words(text)
    if not words or (card := find_card(words[0])) is None:
        return []
    if len(words) > 1:
        return [_move_of(words, layout)]
    return [_only_move(card_name(card), offered, layout)]


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[ ,>→-]+", text) if word not in _LINKS]


def _move_of(words: list[str], layout: Layout) -> str:
    base_rank = RANKS.index(layout.base_rank)
    return move_names(base_rank)[parse_move("-".join(words), base_rank)]


def _only_move(card: str, offered: Sequence[str], layout: Layout) -> str:
    own, home = [move for move in offered if move.startswith(card)], f"{card}-home"
    if home in own or len(own) == 1:
        return home if home in own else own[0]
    if own:
        raise CanfieldError(f"say which: {' or '.join(own)}")
    why = why_refused(home, layout, layout.rules)
    raise CanfieldError(f"{card} has no move now. It cannot go home: {why}")
