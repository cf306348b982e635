"""The search's steps. A *step* is one chosen move, with the moves that the shortcuts attach to it.

Before it come any *swaps*, which move a run from a card to that card's twin. After it come the
forced moves of `EARLY_FILL` and `SAFE_HOME`. Every move is appended to `line`.
"""

from canfield_env.engine.actions import HOME, SPACE, Moves, action_for, card_of, destination_of
from canfield_env.engine.legal import card_moves, fits_home, fits_on
from canfield_env.engine.pack import (
    CARDS,
    CROSSED,
    CYCLE,
    STRAIGHT,
    TWIN,
    crossed,
    host,
    rank_below,
    straight,
    twins,
)
from canfield_env.engine.play import play
from canfield_env.engine.state import (
    COLUMNS,
    RESERVE_SIZE,
    Deal,
    Position,
    RuleFlags,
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
from canfield_env.solver.shortcuts import (
    EARLY_FILL,
    LATE_SPLIT,
    REACH,
    RUNS,
    SAFE_HOME,
    TWINS,
    safe_at_home,
)

MAX_MOVES_PER_STEP = 3  # not counting forced moves
# In a whole game: the first draw, each reserve card to a space, and each card's step home.
MAX_FORCED_MOVES = 1 + RESERVE_SIZE + CARDS * MAX_MOVES_PER_STEP


class StepContext(Struct):
    """The inputs that every step needs, in one struct."""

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
