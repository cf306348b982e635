"""A position as piles of named cards, and rendering those as text."""

import textwrap
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from canfield_env.cards import RANKS, card_names
from canfield_env.engine.knowledge import ORACLE, TABLE, unknown_cards
from canfield_env.engine.pack import CARDS, SUITS
from canfield_env.engine.state import STOCK_AT, STOCK_SIZE, Deal, Position, card_on, rule_flags
from canfield_env.engine.stock import playable_places
from canfield_env.rules import PRESETS, Rules, dollars, dollars_text

FACE_DOWN = "??"

Pile = tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """Each pile from bottom to top, with `"??"` for a card that cannot be seen."""

    base_rank: str
    foundations: tuple[Pile, ...]  # clubs, diamonds, hearts, spades
    columns: tuple[Pile, ...]
    reserve: Pile
    stock: Pile  # the last card is turned next
    waste: Pile
    passes_left: int = 0  # including the current one; 0 for no limit
    rules: Rules = field(default=PRESETS["standard"], compare=False, repr=False)


def layout_of(position: Position, deal: Deal, rules: Rules, reveal: bool) -> Layout:
    """Return the piles of a position. Covered cards are `FACE_DOWN`, unless `reveal` is set."""
    names = card_names(int(deal.base_rank))
    dealt = [names[card] for card in deal.cards.tolist()]
    home, left, waste = int(position.home), int(position.talon), int(position.waste)
    talon = [dealt[STOCK_AT + at] for at in range(STOCK_SIZE) if left >> at & 1]

    def showing(pile: list[str], visible: int) -> Pile:
        hidden = 0 if reveal else max(len(pile) - visible, 0)
        return (FACE_DOWN,) * hidden + tuple(pile[hidden:])

    return Layout(
        base_rank=RANKS[deal.base_rank],
        foundations=tuple(
            tuple(names[card] for card in range(suit, CARDS, SUITS) if home >> card & 1)
            for suit in range(SUITS)
        ),
        columns=tuple(
            tuple(names[card] for card in _in_order(position, cards))
            for cards in position.columns.tolist()
        ),
        reserve=showing(dealt[: position.reserve], CARDS if rules.open_reserve else 1),
        stock=showing(talon[waste:][::-1], 0),
        waste=showing(talon[:waste], rules.draw),
        passes_left=int(position.passes_left),
        rules=rules,
    )


class KnownCards(NamedTuple):
    """What a view knows of the covered cards. Any other card is `FACE_DOWN`."""

    waste: Pile  # from the bottom
    stock: Pile  # in the order of drawing
    in_reach: Pile
    face_down: Pile  # of the reserve: from the bottom for the oracle, and else sorted
    unplaced: Pile  # the names of the cards whose pile is not known


def known_cards(position: Position, deal: Deal, rules: Rules, view: int) -> KnownCards:
    names, piles = card_names(int(deal.base_rank)), layout_of(position, deal, rules, reveal=True)
    unknown = unknown_cards(position, deal, rule_flags(rules), view)
    unplaced = tuple(name for card, name in enumerate(names) if unknown >> card & 1)
    stock, reach = piles.stock[::-1], playable_places(position, True, rules.draw)
    in_reach = [card for at, card in enumerate(piles.waste + stock, 1) if reach >> at & 1]
    face_down = () if rules.open_reserve else piles.reserve[:-1]
    in_order = face_down if view == ORACLE else sorted(face_down, key=names.index)
    known = (
        tuple(FACE_DOWN if card in unplaced else card for card in pile)
        for pile in (piles.waste, stock, in_reach, in_order)
    )
    return KnownCards._make([*known, unplaced])


def _in_order(position: Position, cards: int) -> list[int]:
    """Return the cards of one column, given as a set, from bottom to top."""
    column = [(cards & int(position.bottoms)).bit_length() - 1] if cards else []
    while len(column) < cards.bit_count():
        column.append(card_on(position, column[-1]))
    return column


# --- Rendering as text ---

_SPACE = "--"
_LEFT_WIDTH = 32
_CELL_WIDTH = 5
_WIDTH = 80


def render_text(layout: Layout) -> str:
    """Render the table: stock, waste and foundations above, and reserve and columns below."""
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


def render_known_cards(position: Position, deal: Deal, rules: Rules, view: int) -> str:
    """Return `render_text`, followed by the covered cards that a player with `view` knows."""
    known = known_cards(position, deal, rules, view)
    order = "from the bottom" if view == ORACLE else "in no known order"
    covered = {
        "waste, from the bottom": known.waste if view != TABLE else (),
        "stock, in the order of drawing": known.stock,
        "draws can bring to the top": known.in_reach,
        f"face down in the reserve, {order}": known.face_down,
    }
    lines = [
        textwrap.fill(f"{title}: {' '.join(cards)}", _WIDTH)
        for title, cards in covered.items()
        if set(cards) - {FACE_DOWN}
    ]
    return "\n".join([render_text(layout_of(position, deal, rules, reveal=False)), *lines, ""])


def _pass_and_money(layout: Layout) -> str:
    passes, gain = layout.rules.passes, dollars(layout.rules, sum(map(len, layout.foundations)))
    this_pass = f"pass {passes + 1 - layout.passes_left} of {passes}" if passes else ""
    return _line(this_pass, () if gain is None else (dollars_text(gain),))


def _line(left: str, cells: Pile) -> str:
    return (left.ljust(_LEFT_WIDTH) + "".join(cell.ljust(_CELL_WIDTH) for cell in cells)).rstrip()
