"""Cards that can go home with no regret, as no card will ever need them as a host."""

from canfield_env.engine.jit import inline
from canfield_env.engine.legal import fits_on
from canfield_env.engine.pack import ALL_CARDS, SUITS, other_colour, rank_above
from canfield_env.engine.state import RuleFlags


@inline
def later_in_suit(cards: int) -> int:
    """The cards that cannot go home before one of `cards` has."""
    cards <<= SUITS
    for ranks in (1, 2, 4, 8):
        cards |= cards << ranks * SUITS
    return cards & ALL_CARDS


@inline
def safe_at_home(ready: int, home: int, rules: RuleFlags) -> int:
    """The most of `ready`, cards that can go home whenever they move, that host only each other."""
    while True:
        needy = fits_on(ready, rules) & ~(home | ready)
        if not needy:
            return ready
        needed = ready & other_colour(rank_above(needy))
        ready &= ~(needed | later_in_suit(needed))
