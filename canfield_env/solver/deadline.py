"""Under limited passes: whether the passes run out even in an easier game.

There the talon keeps its order, but no move has a price: a card that could once be played stays on
offer, and a card that could once top a column can be built on for ever. So the best play is to
take every card as it comes, and one sweep through the passes decides the game.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.legal import fits_home, fits_on, group_leaders
from canfield_env.engine.state import (
    COLUMNS,
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    card_in_stock,
    cards_under,
)
from canfield_env.jit.bits import count, lowest
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array, Struct

_EVERY_CARD = -1


class Sweep(Struct):
    """A position of the easier game. Its sets only grow, but for `heads`."""

    talon: Annotated[Array, np.int64, STOCK_SIZE]  # each card as a set
    on_offer: int  # the cards that could have left the talon or the reserve
    tops: int
    home: int
    heads: int  # the bottom cards that could not yet have left their place
    reserve: int
    had_space: bool


@kernel
def runs_out_of_passes(sweep: Sweep, position: Position, deal: Deal, rules: RuleFlags) -> bool:
    """Whether no space ever comes that a talon card could take, as one does in every win."""
    talon, size, left = sweep.talon, 0, position.talon
    while left:
        talon[size] = 1 << card_in_stock(deal, lowest(left))
        size, left = size + 1, left & left - 1
    sweep.on_offer, sweep.tops, sweep.home = 0, position.tops, position.home
    sweep.heads, sweep.reserve, sweep.had_space = position.bottoms, position.reserve, False
    wanted = _spread(sweep, position, deal, rules)
    waste, turned, passes = position.waste, position.waste, position.passes_left
    while wanted != _EVERY_CARD:
        if waste and talon[waste - 1] & wanted:
            waste -= 1
            sweep.on_offer |= talon[waste]
            wanted = _spread(sweep, position, deal, rules)
        elif turned < size:
            talon[waste] = talon[turned]
            waste, turned = waste + 1, turned + 1
        elif passes > 1:
            size, waste, turned, passes = waste, 0, 0, passes - 1
        else:
            return True
    return False


@kernel
def _spread(sweep: Sweep, position: Position, deal: Deal, rules: RuleFlags) -> int:
    """Make every move that needs no more of the talon. Returns the cards that would fit now."""
    while True:
        guests = fits_on(sweep.tops, rules)
        on_offer = sweep.on_offer | (sweep.home if rules.worry_back else 0)
        home = sweep.home | fits_home(sweep.home) & (on_offer | sweep.tops)
        leaders = group_leaders(position, rules) | (sweep.tops if rules.top_or_whole else 0)
        leaving = sweep.tops & home | leaders & guests
        tops = sweep.tops | on_offer & guests | cards_under(position, leaving)
        sweep.heads &= ~(guests | home)
        has_space = count(sweep.heads) < COLUMNS
        if has_space and not (sweep.reserve and rules.reserve_first):
            return _EVERY_CARD
        sweep.had_space |= has_space
        if sweep.had_space:
            tops |= sweep.on_offer & ~deal.stock_cards
        wanted = guests | fits_home(home)
        card = 1 << int(deal.cards[sweep.reserve - 1]) if sweep.reserve else 0
        if card and (has_space or card & wanted):
            sweep.reserve -= 1
            sweep.on_offer |= card
            sweep.heads |= card & ~wanted
        elif tops == sweep.tops and home == sweep.home:
            return wanted
        sweep.tops, sweep.home = tops, home
