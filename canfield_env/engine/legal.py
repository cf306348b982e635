"""Which moves the rules allow, and whether a game can still make progress."""

from canfield_env.engine.actions import Moves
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
    cards_under,
    foundation_tops,
    has_space,
    is_won,
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import cards_at, playable_places
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline, kernel


@inline
def fits_home(home: int) -> int:
    """Return the set of cards that the foundations need next."""
    return (home << SUITS | BASE_RANK) & ~home & ALL_CARDS


@inline
def can_host(cards: int, rules: RuleFlags) -> int:
    """Return those of `cards` that the rules allow to be built on."""
    return cards if rules.build_on_base else cards & ~BASE_RANK


@inline
def fits_on(cards: int, rules: RuleFlags) -> int:
    """Return the set of cards that may be built on one of `cards`."""
    return other_colour(rank_below(can_host(cards, rules)))


@inline
def group_leaders(position: Position, rules: RuleFlags) -> int:
    """Return the column cards that may move to another column, with the cards on them."""
    if rules.any_group:
        return tableau(position)
    return position.bottoms | (position.tops if rules.top_or_whole else 0)


@kernel
def card_moves(position: Position, deal: Deal, rules: RuleFlags, reach: bool) -> Moves:
    """Return every legal move except `DRAW`.

    With `reach`, any talon card in reach may move. Without it, only the waste's top may.
    """
    if is_won(position):
        return Moves(0, 0, 0, 0)
    from_reserve = reserve_top(position, deal)
    from_home = foundation_tops(position) if rules.worry_back else 0
    leaders = group_leaders(position, rules)
    next_home = fits_home(position.home)
    places = playable_places(position, reach, rules.draw)

    to_space = 0
    if has_space(position) and not (from_reserve and rules.reserve_first):
        from_talon = to_space = cards_at(position, deal, places, ALL_CARDS)
        if from_reserve or rules.any_into_space:
            to_space |= from_reserve | from_home | leaders & ~position.bottoms
    else:
        from_talon = cards_at(position, deal, places, next_home | fits_on(position.tops, rules))
        if has_space(position):
            to_space = from_reserve

    sources = from_reserve | from_talon | from_home | leaders
    guests = rank_below(can_host(position.tops, rules))
    to_straight, to_crossed = straight(guests) & sources, crossed(guests) & sources
    for column in range(COLUMNS):
        own = position.columns[column]
        if count(own) >= CYCLE:  # such a column can hold a guest of its own top card
            guests = rank_below(position.tops & own)
            to_straight &= ~(straight(guests) & own)
            to_crossed &= ~(crossed(guests) & own)
    to_home = next_home & (from_reserve | from_talon | position.tops)
    return Moves(to_home, to_straight, to_crossed, to_space)


@inline
def can_draw(position: Position) -> bool:
    """Return whether `DRAW` is legal."""
    if position.passes_left == 1:
        return position.waste < count(position.talon)
    return position.talon != 0


# --- Dead ends ---


@kernel
def is_dead_end(position: Position, deal: Deal, rules: RuleFlags, home_high: int) -> bool:
    """Return True only if the game can provably make no more progress.

    Progress is a card leaving the reserve or the talon, or more than `home_high` cards at home. The
    test plays an easier game, in which a card that has once been a column's top can be built on for
    ever. It reads the order of the talon, but no face-down card of the reserve.
    """
    if has_space(position):
        return False
    tops, home, home_tops = position.tops, position.home, foundation_tops(position)
    leaders, in_columns = group_leaders(position, rules), tableau(position)
    while True:
        guests = fits_on(tops, rules)
        leaders |= in_columns & tops if rules.top_or_whole else 0
        more_home = home | tops & fits_home(home)
        leaving = leaders & guests | in_columns & tops & more_home
        if leaving & position.bottoms or count(more_home) > home_high:
            return False
        worried = home_tops & guests if rules.worry_back else 0
        more_tops = tops | cards_under(position, leaving) | worried
        if more_tops == tops and more_home == home:
            break
        tops, home, home_tops = more_tops, more_home, home_tops | worried >> SUITS
    wanted = guests | fits_home(home)
    if reserve_top(position, deal) & wanted:
        return False
    return cards_at(position, deal, playable_places(position, True, rules.draw), wanted) == 0


@inline
def can_detect_dead_end(position: Position, deal: Deal, rules: RuleFlags, unknown: int) -> bool:
    """Return whether `is_dead_end` reads none of the `unknown` cards, and so is fair to use."""
    unknown &= talon_cards(position, deal)
    if position.passes_left == 1:  # the cards under the waste's top are out of reach
        return not cards_at(position, deal, playable_places(position, True, rules.draw), unknown)
    return not unknown
