"""For each card, the cards that must move before it can go home or to a column.

These are the plans of a delete relaxation, in which no move ever spoils another. They are found as
in the set-additive heuristic (Keyder and Geffner, ECAI 2008): a plan is the union of the cheapest
plans for its conditions. No sequence of moves is ever tried.

A plan is one word: its set of cards, with its cost in the bits above. So `min` takes the cheaper.
"""

from typing import Annotated

import numpy as np
from numpy import uint64 as unsigned  # an index that needs no test of its sign

from canfield_env.engine.knowledge import reserve_cards
from canfield_env.engine.legal import can_host, group_leaders
from canfield_env.engine.pack import ALL_CARDS, CARDS, CROSSED, STRAIGHT, SUITS, host
from canfield_env.engine.state import (
    COLUMNS,
    STOCK_SIZE,
    Deal,
    Position,
    RuleFlags,
    card_in_stock,
    card_on,
    foundation_tops,
    tableau,
)
from canfield_env.engine.stock import places_on_offer
from canfield_env.jit.bits import count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

FACE_DOWN_COST = 64  # more than any number of other cards, which cost 1 each
NO_PLAN = 2**63 - 1
_NO_CARD = CARDS
_MOST_SWEEPS = 6  # enough for all but very long plans

_ByCard = Annotated[Array, np.int64, CARDS + 1]


class RelaxedPlans(Struct):
    """By card, the plan for it to..."""

    be_free: _ByCard  # be uncovered, or in reach
    go_home: _ByCard
    be_built: _ByCard  # go onto a column, or onto another one
    leave: _ByCard  # do the cheaper of those two
    be_top: _ByCard
    space: int  # the plan that empties a column
    face_down: int
    move_alone: int  # the cards that must be uncovered before they can go to a column
    cover: Annotated[Array, np.uint8, CARDS]  # the card whose leaving frees this one
    hosts: Annotated[Array, np.uint8, 2 * CARDS]
    talon: Annotated[Array, np.uint8, STOCK_SIZE + 1]  # by place


@inline
def cost_of(plan: int) -> int:
    return plan >> CARDS


@inline
def _plan(cards: int, face_down: int) -> int:
    cards &= ALL_CARDS
    cost = count(cards) + (FACE_DOWN_COST - 1) * count(cards & face_down)
    return min(cost, NO_PLAN >> CARDS) << CARDS | cards  # an unseen stock would overflow the word


@inline
def is_plan(plan: int) -> bool:
    """A union with `NO_PLAN` holds every card."""
    return plan & ALL_CARDS != ALL_CARDS


@kernel
def find_plans(
    position: Position, deal: Deal, rules: RuleFlags, face_down: int, plans: RelaxedPlans
) -> None:
    """Fill `plans`. The order of the cards that are `face_down` in the reserve has no effect."""
    plans.face_down = face_down
    _begin(position, deal, rules, plans)
    before = 0
    for _ in range(_MOST_SWEEPS):
        _build(position, rules, plans)
        _bring_in_reach(position, rules.draw, plans)
        total = _send_home(position, plans)
        if total == before:
            break
        before = total


@kernel
def _begin(position: Position, deal: Deal, rules: RuleFlags, plans: RelaxedPlans) -> None:
    reserve = reserve_cards(position, deal)
    free = position.tops | reserve | (foundation_tops(position) if rules.worry_back else 0)
    indexes, size = position.talon, count(position.talon)
    in_reach, hosts = places_on_offer(position, True, rules.draw), can_host(ALL_CARDS, rules)
    for card in range(CARDS):
        plans.cover[card] = _NO_CARD
        for way in range(STRAIGHT, CROSSED + 1):
            under = host(card, way)
            plans.hosts[2 * card + way - STRAIGHT] = under if has(hosts, under) else _NO_CARD
    for place in range(1, size + 1):
        plans.talon[place] = card = card_in_stock(deal, lowest(indexes))
        free |= has(in_reach, place) << card
        if place > 1:
            plans.cover[plans.talon[place - 1]] = card
        indexes &= indexes - 1
    for index in range(position.reserve - 1 if deal.open_reserve else 0):
        card = int(deal.cards[index])
        if not has(plans.face_down, card):
            plans.cover[card], free = deal.cards[index + 1], free & ~(1 << card)
    leaders = group_leaders(position, rules)
    plans.move_alone = ALL_CARDS & ~leaders
    may_move = tableau(position) if rules.top_or_whole else leaders
    for column in range(COLUMNS):
        cards = own = position.columns[column]
        while cards:
            card = lowest(cards)
            if not has(position.tops, card):
                plans.cover[card] = card_on(position, card)
            for index in range(2 * card, 2 * card + 2):
                if not has(may_move, card) or has(own, plans.hosts[index]):
                    plans.hosts[index] = _NO_CARD
            cards &= cards - 1
    for card in range(CARDS + 1):
        plans.be_free[card] = 0 if has(free, card) else NO_PLAN
        plans.go_home[card] = 0 if has(position.home, card) else NO_PLAN
        plans.be_top[card] = 0 if has(position.tops, card) else NO_PLAN
        plans.be_built[card] = plans.leave[card] = NO_PLAN
    plans.space = 0 if count(position.tops) < COLUMNS else NO_PLAN


@inline
def _build(position: Position, rules: RuleFlags, plans: RelaxedPlans) -> None:
    columns, face_down = tableau(position), plans.face_down
    space = NO_PLAN if position.reserve and rules.reserve_first else plans.space
    for card in range(CARDS - 1, -1, -1):
        at, hosts = unsigned(card), plans.hosts[unsigned(2 * card) :]
        onto, free = min(plans.be_top[hosts[0]], plans.be_top[hosts[1]]), plans.be_free[at]
        in_a_column = has(columns, card)
        needs = onto if in_a_column else min(onto, space)
        needs |= free if has(plans.move_alone, card) else 0
        built = min(plans.be_built[at], _plan(needs | 1 << card, face_down))
        plans.be_built[at], plans.be_top[at] = built, free if in_a_column else built
        plans.leave[at] = min(built, plans.go_home[at])


@inline
def _bring_in_reach(position: Position, draw: int, plans: RelaxedPlans) -> None:
    """A card comes up once one leaves a whole number of presses before it.

    If the waste may still be turned back, it also does once one or two leave anywhere before it.
    """
    # The cheapest plans to leave: of any two earlier cards, and of one in each phase of the draw.
    cheapest = second = same_phase = next_phase = last_phase = NO_PLAN
    no_more_passes, phase = NO_PLAN if position.passes_left == 1 else 0, 0
    for place in range(1, count(position.talon) + 1):
        card, phase = plans.talon[unsigned(place)], 1 if phase == draw else phase + 1
        shifted = cheapest if phase == 1 else _plan(cheapest | second, plans.face_down)
        plans.be_free[card] = min(plans.be_free[card], same_phase, shifted | no_more_passes)
        own = plans.leave[card]
        cheapest, second = min(cheapest, own), min(second, max(cheapest, own))
        latest = min(same_phase, own)
        same_phase = latest if draw == 1 else next_phase
        next_phase, last_phase = latest if draw == 2 else last_phase, latest


@inline
def _send_home(position: Position, plans: RelaxedPlans) -> int:
    """Returns a total of the costs, which stays the same once no plan gets cheaper."""
    cards, face_down, total = ALL_CARDS & ~position.home, plans.face_down, 0
    while cards:
        card = lowest(cards)
        at = unsigned(card)
        free = plans.be_free[at] = min(plans.be_free[at], plans.leave[plans.cover[at]])
        before = plans.go_home[unsigned(card - SUITS)] if card >= SUITS else 0
        home = min(plans.go_home[at], _plan(free | before | 1 << card, face_down))
        plans.go_home[at], plans.leave[at] = home, min(home, plans.be_built[at])
        total += cost_of(free) + cost_of(home) + cost_of(plans.be_built[at])
        cards &= cards - 1
    bottoms = position.bottoms
    while bottoms:
        plans.space = min(plans.space, plans.leave[lowest(bottoms)])
        bottoms &= bottoms - 1
    return total
