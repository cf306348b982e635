"""The table as plain text."""

from itertools import zip_longest

from canfield_env.engine.stock import CARDS_A_PRESS
from canfield_env.game.piles import FACE_DOWN, Layout, Pile

_SPACE = "--"
_LEFT_WIDTH = 32
_CELL_WIDTH = 5


def draw_text(layout: Layout) -> str:
    """Stock, waste and foundations above; reserve and columns below, growing downwards."""
    fan = " ".join(layout.waste[-CARDS_A_PRESS:]) or _SPACE
    homes = tuple(pile[-1] if pile else f"({layout.base_rank})" for pile in layout.foundations)
    lines = [
        _line(f"stock {len(layout.stock):2}   waste {len(layout.waste):2}: {fan}", homes),
        "",
    ]
    left = f"reserve {len(layout.reserve):2}: {layout.reserve[-1] if layout.reserve else _SPACE}"
    for row in zip_longest(*(column or (_SPACE,) for column in layout.columns), fillvalue=""):
        lines.append(_line(left, row))
        left = ""
    covered = {
        "reserve": layout.reserve[:-1],
        "waste": layout.waste[:-CARDS_A_PRESS],
        "stock": layout.stock,
    }
    for name, pile in covered.items():
        if pile and FACE_DOWN not in pile:
            lines.append(f"hidden in the {name}, from the bottom: {' '.join(pile)}")
    return "\n".join(lines) + "\n"


def _line(left: str, cells: Pile) -> str:
    return (left.ljust(_LEFT_WIDTH) + "".join(cell.ljust(_CELL_WIDTH) for cell in cells)).rstrip()
