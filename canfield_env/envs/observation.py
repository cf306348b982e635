"""Writing the observation and the mask. `layout` says what each byte means."""

from canfield_env.engine.actions import ACTIONS, DESTINATIONS, DRAW, action_for
from canfield_env.engine.bits import below, count, has, lowest
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.knowledge import ORACLE, unplaced_cards
from canfield_env.engine.legal import fits_home, fits_on
from canfield_env.engine.pack import ALL_CARDS, CARDS, SUITS, count_in_suit, host
from canfield_env.engine.state import (
    COLUMNS,
    card_in_slot,
    foundation_tops,
    reserve_top,
    way_of,
)
from canfield_env.engine.stock import CARDS_A_PRESS, places_in_reach
from canfield_env.engine.structs import Array
from canfield_env.envs.episode import Table, offered_cards
from canfield_env.envs.layout import (
    CARD_FEATURES,
    GLOBALS_AT,
    MAX_COLUMN_GAP,
    MAX_STALL_SHOWN,
    OBSERVATION_SIZE,
    CardRow,
    Global,
)


@kernel
def observe(table: Table, observation: Array) -> None:
    for index in range(OBSERVATION_SIZE):
        observation[index] = 0
    position = table.position
    unplaced = unplaced_cards(position, table.deal, table.options.sight)
    _mark(observation, CardRow.UNKNOWN.value, unplaced)
    _mark(observation, CardRow.PLAYABLE.value, offered_cards(table))
    tops = position.tops | foundation_tops(position) | reserve_top(position, table.deal)
    _mark(observation, CardRow.TOP.value, tops)
    _write_foundations(table, observation)
    _write_columns(table, observation)
    _write_column_gaps(table, observation)
    _write_reserve(table, observation, unplaced)
    _write_talon(table, observation, unplaced)
    _write_globals(table, observation)


@kernel
def write_mask(table: Table, mask: Array) -> None:
    for action in range(ACTIONS):
        mask[action] = 0
    mask[DRAW] = table.draw_offered
    for destination in range(DESTINATIONS):
        cards = table.offered[destination]
        while cards:
            mask[action_for(lowest(cards), destination)] = 1
            cards &= cards - 1


@inline
def _put(observation: Array, card: int, feature: int, value: int) -> None:
    # The mask tells the compiler that the index is not negative, which saves a test a byte.
    observation[(card * CARD_FEATURES + feature) & below(31)] = value


@inline
def _mark(observation: Array, feature: int, cards: int) -> None:
    while cards:
        _put(observation, lowest(cards), feature, 1)
        cards &= cards - 1


@inline
def _write_foundations(table: Table, observation: Array) -> None:
    home = table.position.home
    _mark(observation, CardRow.FITS_HOME.value, fits_home(home))
    for suit in range(SUITS):
        height = count_in_suit(home, suit)
        for rank in range(CARDS // SUITS):
            card = rank * SUITS + suit
            _put(observation, card, CardRow.HOME.value, int(rank < height))
            _put(observation, card, CardRow.HOME_GAP.value, max(rank - height, 0))


@inline
def _write_columns(table: Table, observation: Array) -> None:
    position, playable = table.position, offered_cards(table)
    for column in range(COLUMNS):
        cards = position.columns[column]
        card, cover_playable = lowest(cards & position.tops), 0
        for depth in range(count(cards)):
            _put(observation, card, CardRow.COLUMN.value, 1)
            _put(observation, card, CardRow.BOTTOM.value, int(has(position.bottoms, card)))
            _put(observation, card, CardRow.CROSSED.value, int(has(position.crossed, card)))
            _put(observation, card, CardRow.COVER_PLAYABLE.value, cover_playable)
            _put(observation, card, CardRow.DEPTH.value, depth)
            cover_playable = int(has(playable, card))
            card = host(card, way_of(position, card))


@inline
def _write_column_gaps(table: Table, observation: Array) -> None:
    rules = table.options.rules
    fitting = fits_on(table.position.tops, rules)
    _mark(observation, CardRow.FITS_COLUMN.value, fitting)
    # The gaps of all cards are counted at once, in one set for each binary digit.
    ones = twos = fours = eights = 0
    further = ALL_CARDS
    for _ in range(MAX_COLUMN_GAP):
        further &= ~fitting
        eights |= further & ones & twos & fours
        fours ^= further & ones & twos
        twos ^= further & ones
        ones ^= further
        fitting = fits_on(fitting, rules)
    for card in range(CARDS):
        gap = has(ones, card) + 2 * has(twos, card) + 4 * has(fours, card) + 8 * has(eights, card)
        _put(observation, card, CardRow.COLUMN_GAP.value, gap)


@inline
def _write_reserve(table: Table, observation: Array, unplaced: int) -> None:
    size, oracle = table.position.reserve, table.options.sight == ORACLE
    for index in range(size):
        card = int(table.deal.cards[index])
        _put(observation, card, CardRow.RESERVE.value, int(not has(unplaced, card)))
        _put(observation, card, CardRow.DEPTH.value, oracle * (size - 1 - index))


@inline
def _write_talon(table: Table, observation: Array, unplaced: int) -> None:
    slots, waste = table.position.talon, table.position.waste
    size = count(slots)
    in_reach, third = places_in_reach(size, waste), 0
    for place in range(1, size + 1):
        card = card_in_slot(table.deal, lowest(slots))
        slots &= slots - 1
        third = third + 1 if third < CARDS_A_PRESS - 1 else 0
        if not has(unplaced, card):
            pile = CardRow.WASTE.value if place <= waste else CardRow.STOCK.value
            _put(observation, card, pile, 1)
            _put(observation, card, CardRow.TOP.value, int(place == waste))
            _put(observation, card, CardRow.IN_REACH.value, int(has(in_reach, place)))
            _put(observation, card, CardRow.THIRD_0.value + third, 1)
            _put(observation, card, CardRow.PLACE.value, place)


@inline
def _write_globals(table: Table, observation: Array) -> None:
    position, rules, whole = table.position, table.options.rules, observation[GLOBALS_AT:]
    whole[Global.RESERVE.value] = position.reserve
    whole[Global.STOCK.value] = count(position.talon) - position.waste
    whole[Global.WASTE.value] = position.waste
    whole[Global.HOME.value] = count(position.home)
    whole[Global.SPACES.value] = COLUMNS - count(position.tops)
    whole[Global.STALL.value] = min(table.stall, MAX_STALL_SHOWN)
    whole[Global.HOME_HIGH.value] = table.home_high
    whole[Global.ANY_GROUP.value] = rules.any_group
    whole[Global.AUTO_FILL.value] = rules.auto_fill
    whole[Global.ANY_INTO_SPACE.value] = rules.any_into_space
    whole[Global.WORRY_BACK.value] = rules.worry_back
    whole[Global.AUTO_HOME.value] = rules.auto_home
    whole[Global.BUILD_ON_BASE.value] = rules.build_on_base
