"""A position as plain text."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from canfield_env.engine.knowledge import ORACLE, TABLE, unplaced_cards
from canfield_env.engine.state import Deal, Position, rule_flags
from canfield_env.engine.stock import places_on_offer
from canfield_env.game.notation import card_names
from canfield_env.game.piles import FACE_DOWN, Layout, Pile, layout_of
from canfield_env.rules import Rules, dollars, dollars_text

_SPACE = "--"
_LEFT_WIDTH = 32
_CELL_WIDTH = 5
_WIDTH = 80


def draw_text(layout: Layout) -> str:
    """Stock, waste and foundations above; reserve and columns below, growing downwards."""
    rules = layout.rules
    fan = " ".join(layout.waste[-rules.draw :]) or _SPACE
    homes = tuple(pile[-1] if pile else f"({layout.base_rank})" for pile in layout.foundations)
    lines = [
        _line(f"stock {len(layout.stock):2}   waste {len(layout.waste):2}: {fan}", homes),
        _pass_and_money(layout),
    ]
    left = f"reserve {len(layout.reserve):2}: {layout.reserve[-1] if layout.reserve else _SPACE}"
    for row in zip_longest(*(column or (_SPACE,) for column in layout.columns), fillvalue=""):
        lines.append(_line(left, row))
        left = ""
    if rules.open_reserve and len(layout.reserve) > 1:
        lines += ["", f"next in the reserve: {' '.join(layout.reserve[-2::-1])}"]
    return "\n".join(lines) + "\n"


def draw_known(position: Position, deal: Deal, rules: Rules, view: int) -> str:
    """`draw_text`, and below it the covered cards that the view can place."""
    names, piles = card_names(int(deal.base_rank)), layout_of(position, deal, rules, reveal=True)
    unplaced = unplaced_cards(position, deal, rule_flags(rules), view)
    unknown = {name: FACE_DOWN for card, name in enumerate(names) if unplaced >> card & 1}
    talon, reach = piles.waste + piles.stock[::-1], places_on_offer(position, True, rules.draw)
    face_down = () if rules.open_reserve else piles.reserve[:-1]
    covered: dict[str, Sequence[str]] = {
        "waste, from the bottom": piles.waste if view != TABLE else (),
        "stock, in the order of drawing": piles.stock[::-1],
        "draws can bring to the top": [c for at, c in enumerate(talon, 1) if reach >> at & 1],
        "face down in the reserve, in no known order": sorted(face_down, key=names.index),
    }
    if view == ORACLE:
        covered.popitem()
        covered["face down in the reserve, from the bottom"] = face_down
    lines = [
        textwrap.fill(f"{title}: {' '.join(unknown.get(card, card) for card in cards)}", _WIDTH)
        for title, cards in covered.items()
        if not unknown.keys() >= set(cards)
    ]
    return "\n".join([draw_text(layout_of(position, deal, rules, reveal=False)), *lines, ""])


def _pass_and_money(layout: Layout) -> str:
    passes, gain = layout.rules.passes, dollars(layout.rules, sum(map(len, layout.foundations)))
    this_pass = f"pass {passes + 1 - layout.passes_left} of {passes}" if passes else ""
    return _line(this_pass, () if gain is None else (dollars_text(gain),))


def _line(left: str, cells: Pile) -> str:
    return (left.ljust(_LEFT_WIDTH) + "".join(cell.ljust(_CELL_WIDTH) for cell in cells)).rstrip()
