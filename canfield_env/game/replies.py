"""Finding the move in a reply that may also hold reasoning."""

import re

from canfield_env.cards import find_card
from canfield_env.engine.pack import RANKS, SUITS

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
# Short forms are common in prose. They count at the end of a line: alone, or after one of these.
_CUES = "move|play|choose|pick|take|option|number|answer|action|choice"
_SHORT = rf"{_CARD}(?:(?:{_LINK})(?:{_CARD}))?|[0-9]{{1,9}}|(?:draw|d) ?x?[0-9]{{0,9}}(?: times?)?"
_ENDS_A_LINE = re.compile(
    rf"(?:^|\b(?:{_CUES})(?: is)? ?[ :=] ?)(?P<move>{_SHORT}) ?[.!]?$", re.IGNORECASE
)
_MARKUP = re.compile(r"</?\w{1,20}>|\\boxed|[*`\"'_(){}#$“”\ufeff]")
_PLAIN = str.maketrans("\u2010\u2011\u2013\u2014\u2212", "-----", "\ufe0e\ufe0f")
_ALSO_WORDS = ("as", "ad", "ah", "As", "Ad", "Ah")


def last_move_in(reply: str) -> str | None:
    """The last move that is named, in a form for `moves_meant`."""
    for raw in reversed(reply.splitlines()):
        line = " ".join(_MARKUP.sub(" ", raw.translate(_PLAIN)).split())
        if short := _ENDS_A_LINE.search(line):
            return short["move"]
        named = [each for form in _IN_PROSE for each in form.finditer(line) if _is_a_move(each)]
        if named:
            return max(named, key=lambda each: (each.end("move"), -each.start()))["move"]
    return None


def _is_a_move(found: re.Match[str]) -> bool:
    """Cards that merely stand side by side are a move only if the first can go on the second."""
    if found.groupdict().get("link") not in (" ", ",", ", "):
        return True
    if found["card"] in _ALSO_WORDS or found["target"] in _ALSO_WORDS:
        return False
    card, host = find_card(found["card"]), find_card(found["target"])
    return card is None or host is None or (host // SUITS - card // SUITS) % RANKS == 1
