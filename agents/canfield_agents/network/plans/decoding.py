"""From an observation back to the engine's records, so that the engine's rules apply to it."""

from canfield_agents.network.features import Observation, overall, seen
from canfield_env.engine.pack import ALL_CARDS, CARDS, host
from canfield_env.engine.state import (
    COLUMNS,
    RESERVE_SIZE,
    STOCK_AT,
    STOCK_SIZE,
    Deal,
    Position,
    way_of,
)
from canfield_env.envs.encodings.card_features import CardRow, Global
from canfield_env.jit.bits import below, count, has, lowest
from canfield_env.jit.compiler import inline, kernel


@kernel
def decode(observation: Observation, position: Position, deal: Deal, unseen_too: bool) -> bool:
    """False if the view cannot place every card, or if the bytes show no position.

    Call `read_rules` first. The reserve's face-down cards are put in the order of the pack. With
    `unseen_too`, the talon may end at the last card seen, and the rest are among `reserve_cards`.
    """
    home = columns = reserve = tops = bottoms = crossed = unseen = 0
    for card in range(CARDS):
        home |= (seen(observation, card, CardRow.HOME) > 0) << card
        columns |= (seen(observation, card, CardRow.COLUMN) > 0) << card
        reserve |= (seen(observation, card, CardRow.RESERVE) > 0) << card
        tops |= (seen(observation, card, CardRow.TOP) > 0) << card
        bottoms |= (seen(observation, card, CardRow.BOTTOM) > 0) << card
        crossed |= (seen(observation, card, CardRow.CROSSED) > 0) << card
        unseen |= (unseen_too and seen(observation, card, CardRow.UNKNOWN) > 0) << card
    while unseen & ~reserve and count(reserve) < overall(observation, Global.RESERVE):
        reserve |= 1 << lowest(unseen & ~reserve)
    if home & columns or (home | columns) & reserve or count(reserve) > RESERVE_SIZE:
        return False
    position.home, position.tops, position.bottoms = home, tops & columns, bottoms & columns
    position.crossed, position.reserve = crossed & columns & ~bottoms, count(reserve)
    deal.stock_cards = ALL_CARDS & ~(home | columns | reserve | unseen)
    is_open = deal.open_reserve
    for index in range(position.reserve):
        card = _deepest(observation, reserve) if is_open else lowest(reserve & ~tops or reserve)
        deal.cards[index], reserve = card, reserve & ~(1 << card)
    return _decode_talon(observation, position, deal) and _decode_columns(position, columns)


@inline
def _deepest(observation: Observation, cards: int) -> int:
    deepest = lowest(cards)
    while cards:
        card, cards = lowest(cards), cards & cards - 1
        if seen(observation, card, CardRow.DEPTH) > seen(observation, deepest, CardRow.DEPTH):
            deepest = card
    return deepest


@inline
def _decode_talon(observation: Observation, position: Position, deal: Deal) -> bool:
    cards, position.talon = deal.stock_cards, 0
    while cards:
        card = lowest(cards)
        index = seen(observation, card, CardRow.PLACE) - 1
        if not 0 <= index < STOCK_SIZE:
            return False
        deal.cards[STOCK_AT + index], deal.stock_index[card] = card, index
        position.talon |= 1 << index
        cards &= cards - 1
    position.waste, size = overall(observation, Global.WASTE), count(deal.stock_cards)
    return position.talon == below(size) and position.waste <= size


@inline
def _decode_columns(position: Position, cards: int) -> bool:
    """Follow each column from its top to its bottom."""
    tops = position.tops
    for column in range(COLUMNS):
        position.columns[column], card = 0, lowest(tops)
        while tops:
            if not has(cards, card):
                return False
            position.columns[column] |= 1 << card
            cards &= ~(1 << card)
            if has(position.bottoms, card):
                break
            card = host(card, way_of(position, card))
        tops &= tops - 1
    return cards == 0 and tops == 0
