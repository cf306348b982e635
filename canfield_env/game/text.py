"""A position as plain text."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from canfield_env.engine.knowledge import ORACLE, TABLE, unplaced_cards
from canfield_env.engine.state import Deal, Position
from canfield_env.engine.stock import CARDS_PER_PRESS, places_in_reach
from canfield_env.game.notation import card_names
from canfield_env.game.piles import FACE_DOWN, Layout, Pile, layout_of

_SPACE = "--"
_LEFT_WIDTH = 32
_CELL_WIDTH = 5
_WIDTH = 80


def draw_text(layout: Layout) -> str:
    """Stock, waste and foundations above; reserve and columns below, growing downwards."""
    fan = " ".join(layout.waste[-CARDS_PER_PRESS:]) or _SPACE
    homes = tuple(pile[-1] if pile else f"({layout.base_rank})" for pile in layout.foundations)
    lines = [
        _line(f"stock {len(layout.stock):2}   waste {len(layout.waste):2}: {fan}", homes),
        "",
    ]
    left = f"reserve {len(layout.reserve):2}: {layout.reserve[-1] if layout.reserve else _SPACE}"
    for row in zip_longest(*(column or (_SPACE,) for column in layout.columns), fillvalue=""):
        lines.append(_line(left, row))
        left = ""
    return "\n".join(lines) + "\n"


def draw_known(position: Position, deal: Deal, view: int) -> str:
    """`draw_text`, and below it the covered cards that the view can place."""
    names, piles = card_names(int(deal.base_rank)), layout_of(position, deal, reveal=True)
    unplaced = unplaced_cards(position, deal, view)
    unknown = {name: FACE_DOWN for card, name in enumerate(names) if unplaced >> card & 1}
    talon, face_down = piles.waste + piles.stock[::-1], piles.reserve[:-1]
    reach = places_in_reach(len(talon), len(piles.waste))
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
    return "\n".join([draw_text(layout_of(position, deal, reveal=False)), *lines, ""])


def _line(left: str, cells: Pile) -> str:
    return (left.ljust(_LEFT_WIDTH) + "".join(cell.ljust(_CELL_WIDTH) for cell in cells)).rstrip()
