"""A cheap proof that a game can make no more progress."""

from canfield_env.engine.legal import fits_home, fits_on, group_leaders
from canfield_env.engine.pack import SUITS
from canfield_env.engine.state import (
    Deal,
    Position,
    RuleFlags,
    cards_under,
    foundation_tops,
    has_space,
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import places_on_offer, wanted_at
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline, kernel


@kernel
def is_dead_end(position: Position, deal: Deal, rules: RuleFlags, home_high: int) -> bool:
    """True only if no card can ever leave the reserve or the talon, nor `home_high` be passed.

    It plays a relaxed game in which a card that has been on top once stays on offer for ever.
    It reads the order of the talon, but no face-down card of the reserve.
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
    return wanted_at(position, deal, places_on_offer(position, True, rules.draw), wanted) == 0


@inline
def can_judge(position: Position, deal: Deal, rules: RuleFlags, unplaced: int) -> bool:
    """Whether a player who cannot place those cards knows all that `is_dead_end` reads."""
    unplaced &= talon_cards(position, deal)
    if position.passes_left == 1:  # the cards under the waste's top come up no more
        return not wanted_at(position, deal, places_on_offer(position, True, rules.draw), unplaced)
    return not unplaced
