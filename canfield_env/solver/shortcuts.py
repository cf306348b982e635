"""The ways in which the search leaves out moves and positions, and the rules that allow each."""

from collections.abc import Container
from dataclasses import asdict, fields

from canfield_env.engine.legal import fits_on
from canfield_env.engine.pack import ALL_CARDS, RANKS, SUITS, other_colour, rank_above
from canfield_env.engine.state import (
    COLUMNS,
    RESERVE_SIZE,
    Position,
    RuleFlags,
    cards_under,
    tableau,
)
from canfield_env.jit.compiler import inline
from canfield_env.rules import Rules

REACH = 1  # presses are no moves of their own, and only new places in reach make a position new
SAFE_HOME = 2  # a card that no other needs goes home at once
EARLY_FILL = 4  # a space takes the reserve's top at once
TWINS = 8  # positions that differ only in which twin lies where are one
LATE_SPLIT = 16  # part of a column goes to a space only when the card under it is wanted
KNOTS = 32  # a position is lost if its columns block each other's way home
RELAXATION = 64  # a position is lost if it is lost with every talon card on offer
LOCKS = 128  # ...but for the cards that no play could yet have brought in reach
DEADLINE = 256  # a position is lost if the passes run out even where no move has a price
RUNS = 512  # spaces let a run move card by card, and the search takes that as one step
ALL_SHORTCUTS = 2 * RUNS - 1

# In place of a win, look for the most cards home. These shortcuts lose none of them.
BEST_SCORE = 2 * RUNS
FOR_BEST_SCORE = BEST_SCORE | REACH | SAFE_HOME | DEADLINE | RUNS

# All that the proofs assume. A field of `Rules` that is missing here is covered at its default.
PROVED_FOR: dict[str, Container[object]] = {
    "groups": ("any", "whole", "top-or-whole"),
    "auto_fill": (True, False),
    "spaces": ("any", "waste"),
    "worry_back": (True, False),
    "auto_home": (True, False),
    "build_on_base": (True, False),
    "draw": (1, 2, 3),
    "passes": range(16),
    "open_reserve": (True, False),
    "reserve_first": (True, False),
    "ranks": (13,),
    "suits": (4,),
    "columns": (4,),
    "reserve_size": (13,),
}
_LAYOUT = {"ranks": RANKS, "suits": SUITS, "columns": COLUMNS, "reserve_size": RESERVE_SIZE}


def proved_shortcuts(rules: Rules, wanted: int = ALL_SHORTCUTS) -> int:
    """Those of the `wanted` shortcuts that are proved for these rules, and of use under them."""
    covered = {each.name: (each.default,) for each in fields(rules)} | PROVED_FOR
    if any(value not in covered[name] for name, value in (asdict(rules) | _LAYOUT).items()):
        return 0
    twins = rules.groups == "any" and not rules.auto_home
    spaces_narrow = not rules.reserve_first and rules.spaces == "waste"  # at the reserve's end
    holds = {
        EARLY_FILL: rules.reserve_first and not rules.auto_fill,
        SAFE_HOME: not (rules.worry_back or spaces_narrow),
        TWINS: twins,
        LATE_SPLIT: twins and wanted & TWINS and wanted & REACH and not spaces_narrow,
        KNOTS: rules.groups == "whole" and rules.build_on_base,
        RELAXATION: rules.draw > 1 or not rules.passes or rules.groups == "whole",
        LOCKS: rules.draw > 1,
        DEADLINE: rules.passes,
        RUNS: rules.groups == "top-or-whole" and not rules.auto_home,
    }
    return wanted & ~sum(shortcut for shortcut, proved in holds.items() if not proved)


@inline
def columns_split(rules: RuleFlags) -> bool:
    """Whether part of a column may move. The relaxation then lets any part move."""
    return rules.any_group or rules.top_or_whole


@inline
def can_knot(rules: RuleFlags) -> bool:
    """A knot needs cards that never part but to go home, and a card on one of the base rank."""
    return rules.build_on_base and not columns_split(rules)


@inline
def later_in_suit(cards: int) -> int:
    """The cards that cannot go home before one of `cards` has."""
    cards <<= SUITS
    for ranks in (1, 2, 4, 8):
        cards |= cards << ranks * SUITS
    return cards & ALL_CARDS


@inline
def knotted_cards(position: Position) -> int:
    """The column cards that could not go home, top by top, even if every other card could."""
    left, tops = tableau(position), position.tops
    while True:
        going = tops & ~later_in_suit(left)
        if not going:
            return left
        left ^= going
        tops = tops ^ going | cards_under(position, going)


@inline
def safe_at_home(ready: int, home: int, rules: RuleFlags) -> int:
    """The most of `ready`, cards that can go home whenever they move, that host only each other."""
    while True:
        needy = fits_on(ready, rules) & ~(home | ready)
        if not needy:
            return ready
        needed = ready & other_colour(rank_above(needy))
        ready &= ~(needed | later_in_suit(needed))
