"""Reading the move in a language model's reply. A refusal is better than a guess.

Thinking never counts. The last explicit answer is final. With none, a last line that is only a move
counts, and else the prose, if it names just one move.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

from canfield_env.errors import CanfieldError
from canfield_env.game.notation import parse_typed_moves
from canfield_env.game.piles import Layout

HOW_TO_ANSWER = 'End your reply with one legal move or its number, as in "Move: 7H-8S" or "Move: 2"'

_pattern = partial(re.compile, flags=re.IGNORECASE | re.DOTALL | re.MULTILINE)

# Blocks of thinking, in the forms that reasoning models and their chat templates write.
_THINK = r"(?:think|thinking|thought|reasoning|scratchpad)"
_OPENS = rf"[<\[]{_THINK}[>\]]|<\|channel\|>analysis"
_CLOSES = rf"[<\[]/{_THINK}[>\]]|<\|channel\|>final"
_THINKING = _pattern(rf"(?:{_OPENS}).*?(?:{_CLOSES}|\Z)")
_END_OF_THINKING = _pattern(_CLOSES)  # a chat template may have opened the block
_SPECIAL_TOKEN = _pattern(r"<\|\w{1,30}\|>|</s>|<eos>|<end_of_turn>")

# An explicit answer is in a tag, in \boxed, in a field of JSON, or after a label such as "Move:".
_FIELD = r"(?:move|answer|action)"
_LABEL = rf"(?:(?:my|the|final|best|chosen) ){{0,3}}{_FIELD}(?: is)?[*_ ]{{0,4}}:"
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'[^'\n]*+')"""
_EXPLICIT_ANSWER = _pattern(
    rf"<{_FIELD}>(.*?)(?:</{_FIELD}>|\Z)"
    r"|\\boxed ?\{((?:[^{}]|\{[^{}]*+\})*+)"
    rf"""|["'](?:final_)?{_FIELD}["'] ?:\s*+({_STRING}|[^,}}\n]*)"""
    rf"""|["']\w{{1,40}}["'] ?:\s*+{_STRING}"""  # another field of JSON, which is passed over
    rf"|(?:^|(?<=[.!?] ))[ \t*_#>`-]{{0,12}}{_LABEL}[*_\s]*+([^\n]*)"
)

# What may surround an answer: Markdown, LaTeX, typographic dashes, and a reason after it.
_MARKUP = _pattern(rf"</?\w{{1,20}}>|\\[a-z]+|\\[][()]|^{_LABEL}|[*`\"'_{{}}#$“”\\]")
_PLAIN = str.maketrans("\u2010\u2011\u2013\u2014\u2212", "-----", "\ufe0e\ufe0f\ufeff")
_COMMENT = _pattern(r"(?:(?<!\d)[.!;] |,? (?:because|since|which)\b| \((?=[a-z]{2,} )).*|[.!]$")

# Moves that a sentence names.
_CARD = r"(?:10|[2-9atjqk])[cdhs♣♦♥♠♧♢♡♤]"
_LINK = r"(?: ?(?:->|[->→]) ?| (?:on|onto|to|into) )(?:a |the )?"
_CARD_MOVE = rf"{_CARD}(?:{_LINK}(?:{_CARD}|home|space)| home| space)"
_DRAWS = r"draw(?: once| twice| \d{1,9} times?)?"
_CUE = r"(?:move|play|choose|pick|take|option|number|answer|action|choice)(?: is)? ?[ :=] ?"
_IN_PROSE = _pattern(
    rf"(?<!\w)(?:((?:{_DRAWS},? then )?{_CARD_MOVE}|{_DRAWS}|\[\d{{1,9}}\])(?!\w)"
    # These are common in prose, so they name a move only after a cue, at the end of a sentence.
    rf"|{_CUE}(\d{{1,9}}|{_CARD}(?:,? {_CARD})?)(?= ?(?:[.!]|$)))"
)

# Text that is a move and nothing else, where shorter forms are safe.
_TYPED_MOVE = rf"{_CARD}(?:(?:{_LINK}|, ?| )(?:{_CARD}|home|space))?"
_TYPED_DRAWS = r"(?:draw|d)(?: once| twice| ?x?\d{1,9}(?: times?)?)?"
_MOVE = rf"(?P<move>{_TYPED_MOVE}|{_TYPED_DRAWS}(?:,? then {_TYPED_MOVE})?)"
_PILE = _pattern(r" \(from [\w ]{1,30}\)$")  # as the prompt of v1 lists a move
_NUMBER = r"(?P<number>\d{1,9})"
_TYPED = _pattern(rf"{_MOVE}|\[?{_NUMBER}\]?")
_NUMBER_AND_MOVE = (
    _pattern(rf"\[?{_NUMBER}(?:[].:)] ?| )(?:- )?\(?{_MOVE}\)?"),
    _pattern(rf"{_MOVE} ?[(\[]{_NUMBER}[)\]]"),
)


def read_reply(reply: str, legal_moves: Sequence[str], layout: Layout) -> list[str]:
    """Return the move that a reply chooses, after any draws that it asks for first.

    The moves may be illegal. Raises if the reply does not make its choice clear.
    """
    parse = partial(parse_typed_moves, legal_moves=legal_moves, layout=layout)
    text = _END_OF_THINKING.split(_THINKING.sub("\n", reply))[-1]
    text = _SPECIAL_TOKEN.sub("\n", text).translate(_PLAIN)

    if answers := [each for each in _EXPLICIT_ANSWER.finditer(text) if each.lastindex]:
        answer = _without_markup(answers[-1][answers[-1].lastindex or 0])
        answer = _COMMENT.sub("", answer).strip()
        if moves := _only_a_move(answer, parse):
            return moves
        raise CanfieldError(f"your answer {answer!r:.40} is not a move")

    lines = [line for line in map(_without_markup, text.splitlines()) if line]
    if lines and (moves := _only_a_move(lines[-1].rstrip(".! "), parse)):
        return moves
    named = {"".join(groups) for groups in _IN_PROSE.findall("\n".join(lines))}
    meant = {tuple(parse(each)) for each in sorted(named)}
    if len(meant) != 1:
        raise CanfieldError(f"your reply names {'several moves' if meant else 'no move'}")
    return list(meant.pop())


def _without_markup(text: str) -> str:
    return " ".join(_MARKUP.sub(" ", text.strip()).split())


def _only_a_move(text: str, parse: Callable[[str], list[str]]) -> list[str]:
    """Parse text that is a move, its number or both. Return [] for any other text."""
    text = _PILE.sub("", text)
    if _TYPED.fullmatch(text):
        return parse(text)
    for form in _NUMBER_AND_MOVE:
        if both := form.fullmatch(text):
            if parse(both["number"]) != parse(both["move"]):
                raise CanfieldError(f"move {both['number']} is not {both['move']}")
            return parse(both["move"])
    return []
