"""Which moves the rules allow."""

from canfield_env.engine.actions import DRAW, Moves, includes
from canfield_env.engine.pack import (
    ALL_CARDS,
    BASE_RANK,
    CYCLE,
    SUITS,
    crossed,
    other_colour,
    rank_below,
    straight,
)
from canfield_env.engine.state import (
    COLUMNS,
    Deal,
    Position,
    RuleFlags,
    foundation_tops,
    has_space,
    is_won,
    reserve_top,
    tableau,
)
from canfield_env.engine.stock import cards_at, places_on_offer, wanted_at
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline, kernel


@inline
def fits_home(home: int) -> int:
    """The next card of each foundation."""
    return (home << SUITS | BASE_RANK) & ~home & ALL_CARDS


@inline
def can_host(cards: int, rules: RuleFlags) -> int:
    """Those of `cards` that may be built on."""
    return cards if rules.build_on_base else cards & ~BASE_RANK


@inline
def fits_on(cards: int, rules: RuleFlags) -> int:
    """The cards that may be built on one of `cards`."""
    return other_colour(rank_below(can_host(cards, rules)))


@inline
def group_leaders(position: Position, rules: RuleFlags) -> int:
    """The column cards that may go to another column, with all that lies on them."""
    if rules.any_group:
        return tableau(position)
    return position.bottoms | (position.tops if rules.top_or_whole else 0)


@kernel
def card_moves(position: Position, deal: Deal, rules: RuleFlags, reach: bool) -> Moves:
    """Every legal move but `draw`. With `reach`, any card that presses can bring up may play."""
    if is_won(position):
        return Moves(0, 0, 0, 0)
    from_reserve = reserve_top(position, deal)
    from_home = foundation_tops(position) if rules.worry_back else 0
    leaders = group_leaders(position, rules)
    next_home = fits_home(position.home)
    places = places_on_offer(position, reach, rules.draw)

    to_space = 0
    if has_space(position) and not (from_reserve and rules.reserve_first):
        from_talon = to_space = cards_at(position, deal, places)
        if from_reserve or rules.any_into_space:
            to_space |= from_reserve | from_home | leaders & ~position.bottoms
    else:
        from_talon = wanted_at(position, deal, places, next_home | fits_on(position.tops, rules))
        if has_space(position):
            to_space = from_reserve

    sources = from_reserve | from_talon | from_home | leaders
    guests = rank_below(can_host(position.tops, rules))
    to_straight, to_crossed = straight(guests) & sources, crossed(guests) & sources
    for column in range(COLUMNS):
        own = position.columns[column]
        if count(own) >= CYCLE:  # only so long a column holds a guest of its own top
            guests = rank_below(position.tops & own)
            to_straight &= ~(straight(guests) & own)
            to_crossed &= ~(crossed(guests) & own)
    to_home = next_home & (from_reserve | from_talon | position.tops)
    return Moves(to_home, to_straight, to_crossed, to_space)


@inline
def can_draw(position: Position) -> bool:
    if position.passes_left == 1:
        return position.waste < count(position.talon)
    return position.talon != 0


@kernel
def is_legal(position: Position, deal: Deal, rules: RuleFlags, action: int) -> bool:
    """Whether a person at the table may make this move now."""
    if action == DRAW:
        return can_draw(position)
    return includes(card_moves(position, deal, rules, False), action)
