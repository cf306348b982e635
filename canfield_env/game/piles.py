"""A position as piles of named cards, for drawing."""

from dataclasses import dataclass, field

from canfield_env.cards import RANKS
from canfield_env.engine.pack import CARDS, SUITS
from canfield_env.engine.state import STOCK_AT, STOCK_SIZE, Deal, Position, card_on
from canfield_env.game.notation import card_names
from canfield_env.rules import PRESETS, Rules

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
    passes_left: int = 0  # with the one in progress; 0 for no limit
    rules: Rules = field(default=PRESETS["standard"], compare=False, repr=False)


def layout_of(position: Position, deal: Deal, rules: Rules, reveal: bool) -> Layout:
    names = card_names(int(deal.base_rank))
    dealt = [names[card] for card in deal.cards]
    home, left = int(position.home), int(position.talon)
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
            tuple(names[card] for card in _in_order(position, int(cards)))
            for cards in position.columns
        ),
        reserve=showing(dealt[: position.reserve], CARDS if rules.open_reserve else 1),
        stock=showing(talon[position.waste :][::-1], 0),
        waste=showing(talon[: position.waste], rules.draw),
        passes_left=int(position.passes_left),
        rules=rules,
    )


def _in_order(position: Position, cards: int) -> list[int]:
    column = [(cards & int(position.bottoms)).bit_length() - 1] if cards else []
    while len(column) < cards.bit_count():
        column.append(card_on(position, column[-1]))
    return column
