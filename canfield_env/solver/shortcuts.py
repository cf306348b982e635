"""The shortcuts by which the search skips moves and positions, and the rules that allow each.

Each shortcut is one bit of a `shortcuts` mask, and has a section in docs/proofs.md.

The search moves in *steps*: one chosen move, with the moves that the shortcuts attach to it. Before
it come any *swaps*, which move a run from a card to that card's twin. After it come the forced
moves of `EARLY_FILL` and `SAFE_HOME`. Every move is appended to `line`.
"""

from collections.abc import Container
from dataclasses import asdict, fields
from typing import Annotated

import numpy as np

from canfield_env.engine.actions import HOME, SPACE, Moves, action_for, card_of, destination_of
from canfield_env.engine.legal import card_moves, fits_home, fits_on, group_leaders
from canfield_env.engine.pack import (
    ALL_CARDS,
    CARDS,
    CROSSED,
    CYCLE,
    RANKS,
    STRAIGHT,
    SUITS,
    TWIN,
    crossed,
    host,
    other_colour,
    rank_above,
    rank_below,
    straight,
    twins,
)
from canfield_env.engine.play import play
from canfield_env.engine.state import (
    COLUMNS,
    RESERVE_SIZE,
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    card_in_stock,
    card_on,
    cards_on,
    cards_under,
    column_of,
    has_space,
    reserve_top,
    tableau,
    way_of,
)
from canfield_env.jit.bits import count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct
from canfield_env.rules import Rules

REACH = 1  # a talon card is played together with its draws, which are not steps of their own
SAFE_HOME = 2  # a card that no other needs goes home at once
EARLY_FILL = 4  # a space takes the reserve's top at once
TWINS = 8  # positions that differ only in which twin lies where count as one
LATE_SPLIT = 16  # part of a column goes to a space only when the card under it is wanted
KNOTS = 32  # a position is lost if its columns block each other's way home
RELAXATION = 64  # a position is lost if it is lost even with every talon card playable
LOCKS = 128  # the relaxation withholds talon cards that could not yet be in reach
DEADLINE = 256  # a position is lost if the passes run out even in an easier game
RUNS = 512  # spaces let a run move card by card, and the search takes that as one step
ALL_SHORTCUTS = 2 * RUNS - 1

# Search for the most cards home instead of a win. FOR_BEST_SCORE has the shortcuts that allow it.
BEST_SCORE = 2 * RUNS
FOR_BEST_SCORE = BEST_SCORE | REACH | SAFE_HOME | DEADLINE | RUNS

# The values that the proofs cover. For a rule field that is missing here, they cover the default.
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
    """Return those of the `wanted` shortcuts that are both proved and useful under `rules`."""
    covered = {each.name: (each.default,) for each in fields(rules)} | PROVED_FOR
    if any(value not in covered[name] for name, value in (asdict(rules) | _LAYOUT).items()):
        return 0
    can_swap = rules.groups == "any" and not rules.auto_home
    # Under these rules, a space takes fewer cards once the reserve is gone.
    spaces_narrow = not rules.reserve_first and rules.spaces == "waste"
    holds = {
        EARLY_FILL: rules.reserve_first and not rules.auto_fill,
        SAFE_HOME: not (rules.worry_back or spaces_narrow),
        TWINS: can_swap,
        LATE_SPLIT: can_swap and wanted & TWINS and wanted & REACH and not spaces_narrow,
        KNOTS: rules.groups == "whole" and rules.build_on_base,
        RELAXATION: rules.draw > 1 or not rules.passes or rules.groups == "whole",
        LOCKS: rules.draw > 1,
        DEADLINE: rules.passes,
        RUNS: rules.groups == "top-or-whole" and not rules.auto_home,
    }
    return wanted & ~sum(shortcut for shortcut, proved in holds.items() if not proved)


@inline
def columns_split(rules: RuleFlags) -> bool:
    """Return whether part of a column may move. If so, the relaxation lets any part move."""
    return rules.any_group or rules.top_or_whole


@inline
def can_knot(rules: RuleFlags) -> bool:
    """Return whether columns can form a *knot*, in which they block each other's way home.

    That needs columns that only move whole, and a card that lies on one of the base rank.
    """
    return rules.build_on_base and not columns_split(rules)


@inline
def later_in_suit(cards: int) -> int:
    """Return the cards that cannot go home until one of `cards` has."""
    cards <<= SUITS
    for ranks in (1, 2, 4, 8):
        cards |= cards << ranks * SUITS
    return cards & ALL_CARDS


@inline
def knotted_cards(position: Position) -> int:
    """Return the column cards that could never go home, even if every other card could."""
    left, tops = tableau(position), position.tops
    while True:
        going = tops & ~later_in_suit(left)
        if not going:
            return left
        left ^= going
        tops = tops ^ going | cards_under(position, going)


@inline
def safe_at_home(ready: int, home: int, rules: RuleFlags) -> int:
    """Return the largest subset of `ready` whose guests are all at home or in that subset.

    `ready` holds cards that can go home whenever they move. No card needs one of the result as a
    host, so sending it home loses nothing.
    """
    while True:
        needy = fits_on(ready, rules) & ~(home | ready)
        if not needy:
            return ready
        needed = ready & other_colour(rank_above(needy))
        ready &= ~(needed | later_in_suit(needed))


# --- The deadline ---

_EVERY_CARD = -1


class Sweep(Struct):
    """A position of the easier game of `runs_out_of_passes`. Its sets only grow, but `heads`."""

    talon: Annotated[Array, np.int64, STOCK_SIZE]  # each card as a set
    available: int  # the cards that could have left the talon or the reserve
    tops: int
    home: int
    heads: int  # the bottom cards that could not yet have left their place
    reserve: int
    had_space: bool


@kernel
def runs_out_of_passes(sweep: Sweep, position: Position, deal: Deal, rules: RuleFlags) -> bool:
    """Return True if limited passes run out even in an easier game, which proves a loss.

    In that game the talon keeps its order, but no move has a cost. A card that could once be played
    stays available, and a card that could once top a column can be built on for ever. So it is best
    to take every card as it comes, and one sweep through the passes decides it. Every real win
    reaches a space that a talon card may take, so the game is lost if the sweep reaches none.

    `sweep` is scratch space. Afterwards `sweep.home` bounds the cards that can go home.
    """
    talon, size, left = sweep.talon, 0, position.talon
    while left:
        talon[size] = 1 << card_in_stock(deal, lowest(left))
        size, left = size + 1, left & left - 1
    sweep.available, sweep.tops, sweep.home = 0, position.tops, position.home
    sweep.heads, sweep.reserve, sweep.had_space = position.bottoms, position.reserve, False
    wanted = _make_free_moves(sweep, position, deal, rules)
    waste, turned, passes = position.waste, position.waste, position.passes_left
    while wanted != _EVERY_CARD:
        if waste and talon[waste - 1] & wanted:
            waste -= 1
            sweep.available |= talon[waste]
            wanted = _make_free_moves(sweep, position, deal, rules)
        elif turned < size:
            talon[waste] = talon[turned]
            waste, turned = waste + 1, turned + 1
        elif passes > 1:
            size, waste, turned, passes = waste, 0, 0, passes - 1
        else:
            return True
    return False


@kernel
def _make_free_moves(sweep: Sweep, position: Position, deal: Deal, rules: RuleFlags) -> int:
    """Make every move that needs no further talon card, and return the cards that now fit.

    Returns `_EVERY_CARD` if there is a space that any card may take.
    """
    while True:
        guests = fits_on(sweep.tops, rules)
        available = sweep.available | (sweep.home if rules.worry_back else 0)
        home = sweep.home | fits_home(sweep.home) & (available | sweep.tops)
        leaders = group_leaders(position, rules) | (sweep.tops if rules.top_or_whole else 0)
        leaving = sweep.tops & home | leaders & guests
        tops = sweep.tops | available & guests | cards_under(position, leaving)
        sweep.heads &= ~(guests | home)
        space = count(sweep.heads) < COLUMNS
        if space and not (sweep.reserve and rules.reserve_first):
            return _EVERY_CARD
        sweep.had_space |= space
        if sweep.had_space:
            tops |= sweep.available & ~deal.stock_cards
        wanted = guests | fits_home(home)
        card = 1 << int(deal.cards[sweep.reserve - 1]) if sweep.reserve else 0
        if card and (space or card & wanted):
            sweep.reserve -= 1
            sweep.available |= card
            sweep.heads |= card & ~wanted
        elif tops == sweep.tops and home == sweep.home:
            return wanted
        sweep.tops, sweep.home = tops, home


# --- Steps ---

MAX_MOVES_PER_STEP = 3  # not counting forced moves
# In a whole game: the first draw, each reserve card to a space, and each card's step home.
MAX_FORCED_MOVES = 1 + RESERVE_SIZE + CARDS * MAX_MOVES_PER_STEP


class StepContext(Struct):
    deal: Deal
    rules: RuleFlags
    any_group_rules: RuleFlags  # `rules` with groups = any, for listing runs
    shortcuts: int
    written: int  # how many moves are in the line


@inline
def useful_moves(position: Position, context: StepContext) -> Moves:
    """Return the card moves that the search tries. Some are legal only after a swap."""
    moves = card_moves(position, context.deal, context.rules, context.shortcuts & REACH != 0)
    if context.shortcuts & RUNS and moves.space & position.tops:
        return _with_runs(moves, position, context)
    if not context.shortcuts & TWINS:
        return moves
    in_columns = tableau(position)
    lying = in_columns & ~position.bottoms
    to_home = moves.home | in_columns & twins(position.tops) & fits_home(position.home)
    # A bottom card whose only host tops its own column is missing from the legal moves.
    merging = position.bottoms & fits_on(position.tops, context.rules)
    merging &= ~(moves.straight | moves.crossed)
    to_straight = (moves.straight & ~lying | merging) & rank_below(straight(position.tops))
    to_crossed = (moves.crossed & ~lying | merging) & rank_below(crossed(position.tops))
    to_space = moves.space
    if to_space & lying and context.shortcuts & LATE_SPLIT:
        hosts_wanted = fits_on(in_columns & fits_home(position.home), context.rules)
        to_space &= ~lying | hosts_wanted | twins(to_space & ~lying | position.bottoms)
    return Moves(to_home, to_straight, to_crossed & ~to_straight, to_space)


@inline
def _with_runs(moves: Moves, position: Position, context: StepContext) -> Moves:
    """Add the runs that can move by way of spaces: two cards with one space, or any with two.

    `expand_runs` later turns them into legal moves.
    """
    runs = tableau(position) & ~(position.bottoms | position.tops)
    to_space = runs & cards_on(position, fits_home(position.home))
    if COLUMNS - count(position.tops) == 1:
        runs, to_space = runs & cards_under(position, position.tops), 0
    more = card_moves(position, context.deal, context.any_group_rules, False)
    return Moves(
        moves.home,
        moves.straight | more.straight & runs,
        moves.crossed | more.crossed & runs,
        moves.space | to_space,
    )


@inline
def is_one_long_column(position: Position) -> bool:
    """Return whether the tableau is a single column, so long that twins may be unable to swap."""
    return count(position.tops) == 1 and count(tableau(position)) >= CYCLE


@inline
def take_step(position: Position, context: StepContext, action: int, line: Array) -> None:
    """Play `DRAW` or one of the `useful_moves`, with its swaps and its forced moves."""
    card = card_of(action)
    if context.shortcuts & TWINS and has(tableau(position), card):
        destination = destination_of(action)
        if destination == HOME:
            if not has(position.tops, card):
                _uncover(position, context, card, line)
        elif destination != SPACE:
            _separate(position, context, card, host(card, destination), line)
    make_move(position, context, action, line)
    make_forced_moves(position, context, line)


@kernel
def make_move(position: Position, context: StepContext, action: int, line: Array) -> None:
    """Play `action`, and append it to `line`."""
    play(position, context.deal, context.rules, action)
    line[context.written] = action
    context.written += 1


@inline
def make_forced_moves(position: Position, context: StepContext, line: Array) -> None:
    """Make the moves of `EARLY_FILL` and `SAFE_HOME` until none is left."""
    while True:
        from_reserve = reserve_top(position, context.deal)
        if from_reserve and context.shortcuts & EARLY_FILL and has_space(position):
            make_move(position, context, action_for(lowest(from_reserve), SPACE), line)
            continue
        if not context.shortcuts & SAFE_HOME:
            return
        available = position.tops | from_reserve
        if context.shortcuts & TWINS and not is_one_long_column(position):
            available |= tableau(position) & twins(position.tops)
        going = available & fits_home(position.home)
        if going:
            going &= safe_at_home(fits_home(position.home), position.home, context.rules)
        if not going:
            return
        card = lowest(going)
        if not has(position.tops | from_reserve, card):
            _uncover(position, context, card, line)
        make_move(position, context, action_for(card, HOME), line)


@kernel
def _uncover(position: Position, context: StepContext, card: int, line: Array) -> None:
    """Bring `card` to the top by moving the run on it to its twin, which must top a column."""
    _separate(position, context, card, card ^ TWIN, line)
    _swap(position, context, card, line)


@inline
def _separate(position: Position, context: StepContext, card: int, top: int, line: Array) -> None:
    """If `top` is the top of `card`'s own column, move it to another column by a swap.

    That happens only in a column of 26 or more, where no card may move within its own column.
    """
    own = position.columns[column_of(position, card)]
    if has(own, top):
        _swap(position, context, lowest(position.tops & ~own) ^ TWIN, line)


@inline
def _swap(position: Position, context: StepContext, card: int, line: Array) -> None:
    """Move the run that lies on `card` to `card`'s twin."""
    cover = card_on(position, card)
    other_way = STRAIGHT + CROSSED - way_of(position, cover)
    make_move(position, context, action_for(cover, other_way), line)
