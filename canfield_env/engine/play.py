"""Making a move, with the automatic moves that follow it."""

from canfield_env.engine.actions import DRAW, HOME, SPACE, card_of, destination_of
from canfield_env.engine.legal import fits_home, fits_on
from canfield_env.engine.pack import CROSSED, host
from canfield_env.engine.state import (
    COLUMNS,
    Deal,
    Outline,
    Position,
    RuleFlags,
    card_on,
    column_of,
    has_space,
    reserve_top,
    tableau,
    talon_cards,
    talon_place,
    way_of,
)
from canfield_env.engine.stock import places_in_this_pass, press
from canfield_env.jit.bits import count, has, lowest
from canfield_env.jit.compiler import inline, kernel


@kernel
def play(position: Position, deal: Deal, rules: RuleFlags, action: int) -> None:
    """Make a move, which must be legal. A card in reach is taken as if by the fewest presses."""
    if action == DRAW:
        press(position, rules.draw)
    else:
        if position.passes_left > 1:
            position.passes_left -= _needs_next_pass(position, deal, rules, card_of(action))
        move_card(position, deal, card_of(action), destination_of(action))
    settle(position, deal, rules)


@inline
def look(position: Position, deal: Deal, rules: RuleFlags) -> None:
    """What the presses of a look leave of a new game: all is as it was, but the stock is known."""
    position.unturned = 0
    settle(position, deal, rules)


@inline
def _needs_next_pass(position: Position, deal: Deal, rules: RuleFlags, card: int) -> bool:
    if not has(talon_cards(position, deal), card):
        return False
    places = places_in_this_pass(count(position.talon), position.waste, rules.draw)
    return not has(places, talon_place(position, deal, card))


@kernel
def move_card(position: Position, deal: Deal, card: int, destination: int) -> None:
    """Move a card and all that lies on it, with no automatic move after."""
    top = card
    run = 1 << card
    if has(tableau(position), card):
        run, top = _lift_run(position, card)
    elif has(position.home, card):
        position.home &= ~run
    elif has(deal.stock_cards, card):
        position.waste = talon_place(position, deal, card) - 1
        position.talon &= ~(1 << int(deal.stock_index[card]))
    else:
        position.reserve -= 1

    if destination == HOME:
        position.home |= run
        return
    if destination == SPACE:
        column = _leftmost_space(position)
        position.bottoms |= 1 << card
    else:
        under = host(card, destination)
        column = column_of(position, under)
        position.tops &= ~(1 << under)
        position.crossed |= (destination == CROSSED) << card
    position.columns[column] |= run
    position.tops |= 1 << top


@inline
def outline_after(outline: Outline, card: int, way: int, destination: int) -> Outline:
    """The outline that `move_card` would leave, at a fraction of its cost. `way` is `way_of`."""
    moved, (columns, tops, bottoms, home) = 1 << card, outline
    to_home, to_space = (destination == HOME) << card, (destination == SPACE) << card
    tops |= has(columns & ~bottoms, card) << host(card, way) | moved & ~columns
    covered = (HOME < destination < SPACE) << host(card, destination)
    return Outline(
        (columns | moved) & ~to_home,
        tops & ~(covered | to_home),
        bottoms & ~moved | to_space,
        home & ~moved | to_home,
    )


@inline
def may_move_unasked(outline: Outline, reserve: int, rules: RuleFlags) -> bool:
    """False only if `settle` would do nothing."""
    if rules.auto_fill and reserve and count(outline.tops) < COLUMNS:
        return True
    return rules.auto_home and outline.tops & fits_home(outline.home) != 0


@inline
def _lift_run(position: Position, card: int) -> tuple[int, int]:
    """Take `card` and those on it out of their column. Returns their set and the top one."""
    column = column_of(position, card)
    top = lowest(position.tops & position.columns[column])
    if has(position.bottoms, card):
        run = position.columns[column]
        position.bottoms &= ~(1 << card)
    else:
        run, upper = 1 << card, card
        while upper != top:
            upper = card_on(position, upper)
            run |= 1 << upper
        position.tops |= 1 << host(card, way_of(position, card))
        position.crossed &= ~(1 << card)
    position.columns[column] &= ~run
    position.tops &= ~(1 << top)
    return run, top


@inline
def _leftmost_space(position: Position) -> int:
    column = 0
    while position.columns[column]:
        column += 1
    return column


@inline
def due_home(position: Position, rules: RuleFlags) -> int:
    """The card that the automatic move takes next, as a set."""
    fitting = position.tops & fits_home(position.home) if rules.auto_home else 0
    if fitting:
        for column in range(COLUMNS):
            top: int = fitting & position.columns[column]
            if top and not fits_on(top, rules) & ~position.home:
                return top
    return 0


@inline
def settle(position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Make the automatic moves."""
    while True:
        if rules.auto_fill and position.reserve and has_space(position):
            due, destination = reserve_top(position, deal), SPACE
        else:
            due, destination = due_home(position, rules), HOME
        if not due:
            return
        move_card(position, deal, lowest(due), destination)
