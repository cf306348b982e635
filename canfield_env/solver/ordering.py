"""Which move to try next. This decides only how soon a win is found."""

from canfield_env.engine.actions import DRAW, HOME, SPACE, action_for
from canfield_env.engine.legal import fits_home
from canfield_env.engine.pack import CROSSED, STRAIGHT, other_colour, rank_above
from canfield_env.engine.state import (
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    cards_on,
    reserve_top,
    talon_cards,
    talon_place,
)
from canfield_env.engine.stock import last_in_talon
from canfield_env.jit.bits import has, lowest
from canfield_env.jit.compiler import inline
from canfield_env.solver.workspace import SearchNode

# The bits of a style. Dives differ in style, so that one bad habit does not spoil them all.
_TALON_HOME_FIRST = 1
_LOW_RANK_FIRST = 2


@inline
def has_untried(node: SearchNode) -> bool:
    untried = node.untried
    return bool(untried[0] | untried[1] | untried[2] | untried[3]) or node.draw_untried


@inline
def take_untried(node: SearchNode, deal: Deal, rules: RuleFlags, style: int) -> int:
    """Cross off the most promising move that is left, and return it. There must be one."""
    position, untried = node.position, node.untried
    to_host = untried[STRAIGHT] | untried[CROSSED]
    not_to_space = untried[HOME] | to_host
    movable = not_to_space | untried[SPACE]
    if not movable:
        node.draw_untried = False
        return DRAW
    from_reserve, talon = reserve_top(position, deal), talon_cards(position, deal)
    destination = HOME
    cards = not_to_space & position.bottoms or movable & from_reserve or untried[HOME] & ~talon
    if not cards and rules.top_or_whole:
        cards = movable & cards_on(position, fits_home(position.home))
    if not cards:
        hosts_wanted = other_colour(rank_above(from_reserve | position.bottoms))
        cards = to_host & hosts_wanted & (talon | position.home)
        if cards:
            destination = STRAIGHT
        else:
            to_home = untried[HOME] if style & _TALON_HOME_FIRST else 0
            cards = to_home or not_to_space & talon or movable & talon
            if position.passes_left:
                cards = _soonest(not_to_space & talon or cards, position, deal)
            elif not style & _LOW_RANK_FIRST:
                cards = last_in_talon(cards, deal)
    card = lowest(cards or movable)
    while not has(untried[destination], card):
        destination += 1
    untried[destination] &= ~(1 << card)
    return action_for(card, destination)


@inline
def _soonest(cards: int, position: Position, deal: Deal) -> int:
    """The one of these talon cards that presses come to first, as a set."""
    soonest, least = 0, 2 * STOCK_SIZE
    while cards:
        ahead = talon_place(position, deal, lowest(cards)) - position.waste
        ahead += STOCK_SIZE if ahead < 0 else 0
        if ahead < least:
            soonest, least = cards & -cards, ahead
        cards &= cards - 1
    return soonest
