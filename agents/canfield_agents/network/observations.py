"""Reading observations of the `cards` encoding: checks, accessors, and decoding to a position."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from canfield_env.engine.actions import ACTIONS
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
from canfield_env.envs.encodings import ENCODINGS
from canfield_env.envs.encodings.card_features import (
    CARD_FEATURES,
    GLOBALS_AT,
    OBSERVATION_SIZE,
    CardRow,
    Global,
)
from canfield_env.envs.encodings.extras import ExtraGlobal
from canfield_env.errors import CanfieldError
from canfield_env.jit.bits import below, count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array
from canfield_env.wrappers import refuse_truncated

Observation = NDArray[np.uint8]
Masks = NDArray[np.bool_]

_SHAPES = (OBSERVATION_SIZE,), (OBSERVATION_SIZE + len(ExtraGlobal),)
_HIGH = ENCODINGS["cards"].high
_PILE_SIZES = [
    *(GLOBALS_AT + pile for pile in (Global.RESERVE, Global.STOCK, Global.WASTE, Global.HOME)),
    *range(CardRow.COLUMN, GLOBALS_AT, CARD_FEATURES),
]


def check_spaces(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
    """Raise unless these are the spaces of the `cards` encoding."""
    is_cards = isinstance(observations, spaces.Box) and observations.shape in _SHAPES
    if not is_cards or actions != spaces.Discrete(ACTIONS):
        raise CanfieldError("the card network needs the spaces of the encoding 'cards', unwrapped")
    refuse_truncated(observations)


def checked_batch(inputs: Array, masks: Array) -> tuple[Observation, Masks]:
    """Convert a batch to the contiguous uint8 and bool arrays that the kernels take.

    Raises if a shape is wrong, or if a wrapper has changed the values: the network uses them as
    indices, so it would play badly with no other sign. A row of zeros passes, as trainers pad with
    those.
    """
    if inputs.shape[1:] not in _SHAPES or masks.shape != (len(inputs), ACTIONS):
        raise CanfieldError(
            f"the card network takes observations of shape (batch, {_SHAPES[0][0]}) or (batch, "
            f"{_SHAPES[1][0]}) and masks of shape (batch, {ACTIONS}), from the encoding 'cards'; "
            f"not {inputs.shape} and {masks.shape}"
        )
    with np.errstate(invalid="ignore"):
        observations = np.require(inputs, np.uint8, ["C", "W"])
    lacks_cards = observations[:, _PILE_SIZES].sum(axis=1) != CARDS
    if (
        (inputs.dtype != np.uint8 and not np.array_equal(observations, inputs))
        or (observations[:, :OBSERVATION_SIZE].max(axis=0, initial=0) > _HIGH).any()
        or observations[lacks_cards].any()
    ):
        raise CanfieldError(
            "the card network needs observations as they come, not normalised or rescaled. Remove "
            "RescaleObservation and NormalizeObservation, and give VecNormalize norm_obs=False"
        )
    return observations, np.require(masks, np.bool_, ["C", "W"])


def card_rows(observations: Array) -> Array:
    """Return the cards' part of `observations`, as a view of shape (..., 52, CARD_FEATURES)."""
    return observations[..., :GLOBALS_AT].reshape(*observations.shape[:-1], CARDS, CARD_FEATURES)


@inline
def card_feature(observation: Observation, card: int, feature: CardRow) -> int:
    return int(np.int64(observation[np.uint64(card * CARD_FEATURES + feature.value)]))


@inline
def global_feature(observation: Observation, feature: Global) -> int:
    return int(np.int64(observation[GLOBALS_AT + feature.value]))


@kernel
def decode(observation: Observation, position: Position, deal: Deal, allow_unseen: bool) -> bool:
    """Fill `position` and `deal` from an observation, so that the engine's rules apply to it.

    Call `read_rules` first. Returns False if the view cannot place every card, or if the bytes show
    no position. The reserve's face-down cards are put in the order of the pack. With
    `allow_unseen`, the talon may end at the last card seen, and the rest count as `reserve_cards`.
    """
    home = columns = reserve = tops = bottoms = crossed = unseen = 0
    for card in range(CARDS):
        home |= (card_feature(observation, card, CardRow.HOME) > 0) << card
        columns |= (card_feature(observation, card, CardRow.COLUMN) > 0) << card
        reserve |= (card_feature(observation, card, CardRow.RESERVE) > 0) << card
        tops |= (card_feature(observation, card, CardRow.TOP) > 0) << card
        bottoms |= (card_feature(observation, card, CardRow.BOTTOM) > 0) << card
        crossed |= (card_feature(observation, card, CardRow.CROSSED) > 0) << card
        unseen |= (allow_unseen and card_feature(observation, card, CardRow.UNKNOWN) > 0) << card
    while unseen & ~reserve and count(reserve) < global_feature(observation, Global.RESERVE):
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
    """Return the one of `cards` that has the most cards on it."""
    deepest = lowest(cards)
    while cards:
        card, cards = lowest(cards), cards & cards - 1
        depth = card_feature(observation, card, CardRow.DEPTH)
        if depth > card_feature(observation, deepest, CardRow.DEPTH):
            deepest = card
    return deepest


@inline
def _decode_talon(observation: Observation, position: Position, deal: Deal) -> bool:
    """Put the talon's cards in order. Returns False if their places are not 1, 2, 3 and so on."""
    cards, position.talon = deal.stock_cards, 0
    while cards:
        card = lowest(cards)
        index = card_feature(observation, card, CardRow.PLACE) - 1
        if not 0 <= index < STOCK_SIZE:
            return False
        deal.cards[STOCK_AT + index], deal.stock_index[card] = card, index
        position.talon |= 1 << index
        cards &= cards - 1
    position.waste, size = global_feature(observation, Global.WASTE), count(deal.stock_cards)
    return position.talon == below(size) and position.waste <= size


@inline
def _decode_columns(position: Position, cards: int) -> bool:
    """Follow each column from its top to its bottom. Returns False unless that uses all `cards`."""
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
