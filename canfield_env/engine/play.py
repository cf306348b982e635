"""Making a move, and the automatic moves that follow it. Positions are changed in place."""

from canfield_env.engine.actions import (
    DESTINATIONS,
    DRAW,
    HOME,
    SPACE,
    action_for,
    card_of,
    destination_of,
    includes,
)
from canfield_env.engine.legal import can_draw, card_moves, fits_home, fits_on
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
from canfield_env.engine.stock import draw_from_stock, places_in_this_pass
from canfield_env.jit.bits import count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array


@inline
def play(position: Position, deal: Deal, rules: RuleFlags, action: int) -> None:
    """Play `action`, which must be legal, and then the automatic moves.

    A talon card in reach is taken as if the fewest draws had first brought it to the top.
    """
    if action == DRAW:
        draw_from_stock(position, rules.draw)
    else:
        if position.passes_left > 1:
            position.passes_left -= _needs_next_pass(position, deal, rules, card_of(action))
        move_card(position, deal, card_of(action), destination_of(action))
    make_automatic_moves(position, deal, rules)


@inline
def mark_stock_seen(position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Mark the stock of a new game as seen, as if the player had drawn through it once.

    Those draws would also have set off any automatic moves, so they are made here.
    """
    position.unturned = 0
    make_automatic_moves(position, deal, rules)


@inline
def _needs_next_pass(position: Position, deal: Deal, rules: RuleFlags, card: int) -> bool:
    """Return whether `card` is a talon card that does not come up again in this pass."""
    if not has(talon_cards(position, deal), card):
        return False
    places = places_in_this_pass(count(position.talon), position.waste, rules.draw)
    return not has(places, talon_place(position, deal, card))


@inline
def move_card(position: Position, deal: Deal, card: int, destination: int) -> None:
    """Move `card` and the cards on it to `destination`, with no automatic moves after."""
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
    """Return the outline that `move_card` would leave, at a fraction of its cost.

    `way` is `way_of(position, card)`.
    """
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
def may_need_automatic_move(outline: Outline, reserve: int, rules: RuleFlags) -> bool:
    """Return False only if `make_automatic_moves` would do nothing."""
    if rules.auto_fill and reserve and count(outline.tops) < COLUMNS:
        return True
    return rules.auto_home and outline.tops & fits_home(outline.home) != 0


@inline
def _lift_run(position: Position, card: int) -> tuple[int, int]:
    """Remove `card` and the cards on it from their column. Return (their set, the top card)."""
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
def automatic_home_card(position: Position, rules: RuleFlags) -> int:
    """Return the card that the `auto_home` rule sends home next, as a set that may be empty."""
    fitting = position.tops & fits_home(position.home) if rules.auto_home else 0
    if fitting:
        for column in range(COLUMNS):
            top: int = fitting & position.columns[column]
            if top and not fits_on(top, rules) & ~position.home:
                return top
    return 0


@inline
def make_automatic_moves(position: Position, deal: Deal, rules: RuleFlags) -> None:
    """Apply the `auto_fill` and `auto_home` rules until neither moves a card."""
    while True:
        if rules.auto_fill and position.reserve and has_space(position):
            due, destination = reserve_top(position, deal), SPACE
        else:
            due, destination = automatic_home_card(position, rules), HOME
        if not due:
            return
        move_card(position, deal, lowest(due), destination)


# --- Single moves, as a person makes them ---


@kernel
def list_moves(position: Position, deal: Deal, rules: RuleFlags, actions: Array) -> int:
    """Write the legal actions into `actions`, with `DRAW` first, and return their number."""
    actions[0] = DRAW
    found = int(can_draw(position))
    moves = card_moves(position, deal, rules, False)
    for destination in range(DESTINATIONS):
        cards = moves[destination]
        while cards:
            actions[found] = action_for(lowest(cards), destination)
            found += 1
            cards &= cards - 1
    return found


@kernel
def play_if_legal(position: Position, deal: Deal, rules: RuleFlags, action: int) -> bool:
    """Play `action` if it is legal without `reach`, and return whether it was."""
    if action == DRAW:
        legal = can_draw(position)
    else:
        legal = includes(card_moves(position, deal, rules, False), action)
    if legal:
        play(position, deal, rules, action)
    return legal


@kernel
def needs_draw(position: Position, deal: Deal, action: int) -> bool:
    """Return whether `action` moves a talon card that is not yet on top of the waste."""
    if action == DRAW or not has(talon_cards(position, deal), card_of(action)):
        return False
    return talon_place(position, deal, card_of(action)) != position.waste
