"""Writing the observation and the mask. `layout` says what each byte means."""

from canfield_env.engine.actions import DRAW
from canfield_env.engine.bits import count, has
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.knowledge import ORACLE, reserve_cards, unplaced_cards
from canfield_env.engine.legal import can_host, fits_home, fits_on
from canfield_env.engine.pack import ALL_CARDS, RANKS, SUITS, other_colour, rank_below
from canfield_env.engine.state import (
    COLUMNS,
    cards_under,
    foundation_tops,
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import CARDS_A_PRESS, places_in_reach
from canfield_env.engine.structs import Array
from canfield_env.envs.counts import (
    Counts,
    above,
    among,
    members_below,
    modulo,
    only,
    plus,
    read,
    zeros,
)
from canfield_env.envs.episode import Table, offered_cards
from canfield_env.envs.layout import GLOBALS_AT, MAX_COLUMN_GAP, MAX_STALL_SHOWN, Global
from canfield_env.envs.rows import write_rows

_Digits = tuple[int, int, int, int]  # a count for each card, as a set for each binary digit


@kernel
def observe(table: Table, observation: Array) -> None:
    position, deal, playable = table.position, table.deal, offered_cards(table)
    unplaced = unplaced_cards(position, deal, table.options.sight)
    talon = talon_cards(position, deal) & ~unplaced
    earlier = members_below(read(deal.stock_slot[:]), position.talon)
    places = only(plus(earlier, talon, 1), talon)
    stock, thirds = above(places, position.waste), modulo(places, CARDS_A_PRESS)
    waste_top = above(places, position.waste - 1) & talon & ~stock
    features = (
        position.home,  # HOME
        tableau(position),  # COLUMN
        reserve_cards(position, deal) & ~unplaced,  # RESERVE
        stock,  # STOCK
        talon & ~stock,  # WASTE
        unplaced,  # UNKNOWN
        position.tops | foundation_tops(position) | reserve_top(position, deal) | waste_top,  # TOP
        position.bottoms,  # BOTTOM
        position.crossed,  # CROSSED
        among(places, places_in_reach(count(position.talon), position.waste)),  # IN_REACH
        fits_home(position.home),  # FITS_HOME
        fits_on(position.tops, table.options.rules),  # FITS_COLUMN
        playable,  # PLAYABLE
        cards_under(position, playable),  # COVER_PLAYABLE
        talon & ~above(thirds, 0),  # THIRD_0
        above(thirds, 0) & ~above(thirds, 1),  # THIRD_1
        above(thirds, 1),  # THIRD_2
        places,  # PLACE
        _depths(table),  # DEPTH
        _home_gaps(position.home),  # HOME_GAP
        _column_gaps(table),  # COLUMN_GAP
    )
    write_rows(observation, features)
    _write_globals(table, observation)


@kernel
def write_mask(table: Table, mask: Array) -> None:
    offered = table.offered
    write_rows(mask, (offered[0], offered[1], offered[2], offered[3]))
    mask[DRAW] = table.draw_offered


@inline
def _depths(table: Table) -> Counts:
    position = table.position
    depths, depth, layer = zeros(), 1, cards_under(position, position.tops)
    while layer:
        depths = plus(depths, layer, depth)
        depth, layer = depth + 1, cards_under(position, layer)
    if table.options.sight == ORACLE:
        for depth in range(1, position.reserve):
            depths = plus(depths, 1 << int(table.deal.cards[position.reserve - 1 - depth]), depth)
    return depths


@inline
def _home_gaps(home: int) -> Counts:
    gaps = 0, 0, 0, 0
    for gap in range(1, RANKS):
        gaps = _raised(gaps, ~home << SUITS * gap, gap)
    return _from_digits(gaps)


@inline
def _column_gaps(table: Table) -> Counts:
    rules = table.options.rules
    fitting = fits_on(table.position.tops, rules)
    # With both colours at hand, each further `fits_on` is only a step down in rank.
    opposite, hosts = other_colour(fitting), can_host(ALL_CARDS, rules)
    gaps, further = (0, 0, 0, 0), ALL_CARDS
    for gap in range(1, MAX_COLUMN_GAP + 1):
        further &= ~fitting
        gaps = _raised(gaps, further, gap)
        fitting, opposite = rank_below(opposite & hosts), rank_below(fitting & hosts)
    return _from_digits(gaps)


@inline
def _raised(digits: _Digits, cards: int, level: int) -> _Digits:
    """`digits` with the counts of `cards` raised from `level` - 1 to `level`."""
    flips = level ^ (level - 1)
    ones, twos, fours, eights = digits
    return (
        ones ^ cards,
        twos ^ cards * has(flips, 1),
        fours ^ cards * has(flips, 2),
        eights ^ cards * has(flips, 3),
    )


@inline
def _from_digits(digits: _Digits) -> Counts:
    ones, twos, fours, eights = digits
    return plus(plus(plus(plus(zeros(), ones, 1), twos, 2), fours, 4), eights, 8)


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
