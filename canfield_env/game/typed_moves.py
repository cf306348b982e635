"""Parsing moves in the loose forms that people type, such as `d 9`, `3`, `7h 8s` and `7h`."""

import re
from collections.abc import Sequence

from canfield_env.cards import RANKS, SUITS, card_name, find_card
from canfield_env.errors import CanfieldError
from canfield_env.game.notation import move_names, parse_move
from canfield_env.game.piles import Layout
from canfield_env.game.rules_text import explain_illegal_move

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
        return ["draw"] * times + ([_move_of(_words(draws[3]), layout)] if draws[3] else [])
    if number := _NUMBER.fullmatch(text):
        if not 1 <= int(number[1]) <= len(legal_moves):
            raise CanfieldError(f"there is no move {number[1]} in the list")
        return [legal_moves[int(number[1]) - 1]]
    words = _words(text)
    if not words or (card := find_card(words[0])) is None:
        return []
    if len(words) > 1:
        return [_move_of(words, layout)]
    return [_move_of_lone_card(card_name(card), legal_moves, layout)]


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[ ,>→-]+", text) if word not in _LINKS]


def _move_of(words: list[str], layout: Layout) -> str:
    base_rank = RANKS.index(layout.base_rank)
    return move_names(base_rank)[parse_move("-".join(words), base_rank)]


def _move_of_lone_card(card: str, legal_moves: Sequence[str], layout: Layout) -> str:
    own, home = [move for move in legal_moves if move.startswith(card)], f"{card}-home"
    if home in own or len(own) == 1:
        return home if home in own else own[0]
    if own:
        raise CanfieldError(f"say which: {' or '.join(own)}")
    why = explain_illegal_move(home, layout, layout.rules)
    raise CanfieldError(f"{card} has no move now. It cannot go home: {why}")


# --- Finding the move in a language model's reply ---

_CARD = r"(?:10|[2-9atjqk])[cdhs♣♦♥♠♧♢♡♤]"
_LINK = r" ?(?:->|[-,>→]) ?| (?:(?:on|onto|to|into) )?"
_CARD_MOVE = rf"(?P<card>{_CARD})(?P<link>{_LINK})(?:(?:a|the) )?(?P<target>{_CARD}|home|space)"
_TIMES = r"once|twice|[0-9]{1,9} times?"
_IN_PROSE = [
    re.compile(rf"(?<!\w)(?=(?P<move>{pattern})(?!\w))", re.IGNORECASE)
    for pattern in (
        rf"(?:draw(?: (?:{_TIMES}))?,? then )?{_CARD_MOVE}",
        rf"draw(?: (?:{_TIMES}))?",
        r"\[[0-9]{1,9}\]",
    )
]
# A bare card or number is common in prose, so it counts only at the end of a line, and only if it
# stands alone or follows one of these words.
_CUES = "move|play|choose|pick|take|option|number|answer|action|choice"
_SHORT = rf"{_CARD}(?:(?:{_LINK})(?:{_CARD}))?|[0-9]{{1,9}}|(?:draw|d) ?x?[0-9]{{0,9}}(?: times?)?"
_ENDS_A_LINE = re.compile(
    rf"(?:^|\b(?:{_CUES})(?: is)? ?[ :=] ?)(?P<move>{_SHORT}) ?[.!]?$", re.IGNORECASE
)
_MARKUP = re.compile(r"</?\w{1,20}>|\\boxed|[*`\"'_(){}#$“”\ufeff]")
_PLAIN = str.maketrans("\u2010\u2011\u2013\u2014\u2212", "-----", "\ufe0e\ufe0f")
_ALSO_WORDS = ("as", "ad", "ah", "As", "Ad", "Ah")


def find_last_move(reply: str) -> str | None:
    """Return the last move that `reply` names, in a form for `parse_typed_moves`, or None."""
    for raw in reversed(reply.splitlines()):
        line = " ".join(_MARKUP.sub(" ", raw.translate(_PLAIN)).split())
        if short := _ENDS_A_LINE.search(line):
            return short["move"]
        named = [each for form in _IN_PROSE for each in form.finditer(line) if _is_a_move(each)]
        if named:
            return max(named, key=lambda each: (each.end("move"), -each.start()))["move"]
    return None


def _is_a_move(found: re.Match[str]) -> bool:
    """Reject two cards that are merely listed together, unless their ranks make a move."""
    if found.groupdict().get("link") not in (" ", ",", ", "):
        return True
    if found["card"] in _ALSO_WORDS or found["target"] in _ALSO_WORDS:
        return False
    card, host = find_card(found["card"]), find_card(found["target"])
    suits, ranks = len(SUITS), len(RANKS)
    return card is None or host is None or (host // suits - card // suits) % ranks == 1
