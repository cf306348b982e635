"""Relaxed plans: for each card, the cards that must move before it can go home or to a column.

These are the plans of a delete relaxation, in which no move ever spoils another. They are found as
in the set-additive heuristic (Keyder and Geffner, ECAI 2008): a plan is the union of the cheapest
plans for its conditions. No sequence of moves is ever tried.

A plan is one word: its set of cards, with its cost in the bits above. So `min` takes the cheaper.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from canfield_env.engine.knowledge import cards_dealt_at, reserve_cards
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
    reserve_top,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import playable_places
from canfield_env.jit.bits import below, count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

FACE_DOWN_COST = 64  # more than any number of other cards, which cost 1 each
NO_PLAN = 2**63 - 1
_NO_CARD = CARDS
_PLANNED_DEPTH = 3  # how many cards of an open reserve count as face up
_MAX_SWEEPS = 6  # enough for all but very long plans

_ByCard = Annotated[Array, np.int64, CARDS + 1]


class RelaxedPlans(Struct):
    """Each card's plan for each of several aims, and the working memory that finds them."""

    be_free: _ByCard  # to be uncovered, or in reach
    go_home: _ByCard
    be_built: _ByCard  # to go onto a column, or onto another one
    leave: _ByCard  # the cheaper of `go_home` and `be_built`
    be_top: _ByCard  # to be the top card of a column
    space: int  # the plan that empties a column
    face_down: int  # a set of cards
    move_alone: int  # the cards that must be uncovered before they can go to a column
    cover: Annotated[Array, np.uint8, CARDS]  # the card whose leaving frees this one
    hosts: Annotated[Array, np.uint8, 2 * CARDS]  # the two that each card may move onto
    talon: Annotated[Array, np.uint8, STOCK_SIZE + 1]  # the card at each place


@inline
def _cost_of(plan: int) -> int:
    return plan >> CARDS


@inline
def _make_plan(cards: int, face_down: int) -> int:
    """Pack a set of cards and its cost into one word."""
    cards &= ALL_CARDS
    cost = count(cards) + (FACE_DOWN_COST - 1) * count(cards & face_down)
    return min(cost, NO_PLAN >> CARDS) << CARDS | cards  # an unseen stock would overflow the word


@inline
def is_plan(plan: int) -> bool:
    """Whether the aim can be reached at all. A union with `NO_PLAN` holds every card."""
    return plan & ALL_CARDS != ALL_CARDS


@inline
def face_down_cards(position: Position, deal: Deal) -> int:
    """Return the cards that count as face down, which include the deep ones of an open reserve."""
    in_sight = _PLANNED_DEPTH if deal.open_reserve else 1
    indexes = below(position.reserve) & ~(below(position.reserve) >> in_sight)
    return reserve_cards(position, deal) & ~cards_dealt_at(deal, indexes)


@kernel
def find_plans(
    position: Position, deal: Deal, rules: RuleFlags, face_down: int, plans: RelaxedPlans
) -> None:
    """Fill `plans`, by sweeping over the cards until no plan gets cheaper.

    The order of the `face_down` cards in the reserve has no effect, which keeps the plans fair.
    """
    plans.face_down = face_down
    _initialise(position, deal, rules, plans)
    before = 0
    for _ in range(_MAX_SWEEPS):
        _update_builds(position, rules, plans)
        _update_talon(position, rules.draw, plans)
        total = _update_home(position, plans)
        if total == before:
            break
        before = total


@kernel
def _initialise(position: Position, deal: Deal, rules: RuleFlags, plans: RelaxedPlans) -> None:
    """Record each card's cover and hosts, and give an empty plan to each aim that is met."""
    reserve = reserve_cards(position, deal)
    free = position.tops | reserve | (foundation_tops(position) if rules.worry_back else 0)
    indexes, size = position.talon, count(position.talon)
    in_reach, hosts = playable_places(position, True, rules.draw), can_host(ALL_CARDS, rules)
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
def _update_builds(position: Position, rules: RuleFlags, plans: RelaxedPlans) -> None:
    """Update each card's plan to go onto a column: a host must be on top, or a space free."""
    columns, face_down = tableau(position), plans.face_down
    space = NO_PLAN if position.reserve and rules.reserve_first else plans.space
    for card in range(CARDS - 1, -1, -1):
        at, hosts = unsigned(card), plans.hosts[unsigned(2 * card) :]
        onto, free = min(plans.be_top[hosts[0]], plans.be_top[hosts[1]]), plans.be_free[at]
        in_a_column = has(columns, card)
        needs = onto if in_a_column else min(onto, space)
        needs |= free if has(plans.move_alone, card) else 0
        built = min(plans.be_built[at], _make_plan(needs | 1 << card, face_down))
        plans.be_built[at], plans.be_top[at] = built, free if in_a_column else built
        plans.leave[at] = min(built, plans.go_home[at])


@inline
def _update_talon(position: Position, draw: int, plans: RelaxedPlans) -> None:
    """Update each talon card's plan to come into reach.

    A card comes into reach once a card leaves a whole number of draws before it. If the waste may
    still be turned back, it also does once one or two cards leave anywhere before it.
    """
    # The cheapest plans to leave: of any two earlier cards, and of one in each phase of the draw.
    cheapest = second = same_phase = next_phase = last_phase = NO_PLAN
    no_more_passes, phase = NO_PLAN if position.passes_left == 1 else 0, 0
    for place in range(1, count(position.talon) + 1):
        card, phase = plans.talon[unsigned(place)], 1 if phase == draw else phase + 1
        shifted = cheapest if phase == 1 else _make_plan(cheapest | second, plans.face_down)
        plans.be_free[card] = min(plans.be_free[card], same_phase, shifted | no_more_passes)
        own = plans.leave[card]
        cheapest, second = min(cheapest, own), min(second, max(cheapest, own))
        latest = min(same_phase, own)
        same_phase = latest if draw == 1 else next_phase
        next_phase, last_phase = latest if draw == 2 else last_phase, latest


@inline
def _update_home(position: Position, plans: RelaxedPlans) -> int:
    """Update each card's plans to be uncovered and to go home, and the plan for a space.

    Returns a total of the costs, which stays the same once no plan gets cheaper.
    """
    cards, face_down, total = ALL_CARDS & ~position.home, plans.face_down, 0
    while cards:
        card = lowest(cards)
        at = unsigned(card)
        free = plans.be_free[at] = min(plans.be_free[at], plans.leave[plans.cover[at]])
        before = plans.go_home[unsigned(card - SUITS)] if card >= SUITS else 0
        home = min(plans.go_home[at], _make_plan(free | before | 1 << card, face_down))
        plans.go_home[at], plans.leave[at] = home, min(home, plans.be_built[at])
        total += _cost_of(free) + _cost_of(home) + _cost_of(plans.be_built[at])
        cards &= cards - 1
    bottoms = position.bottoms
    while bottoms:
        plans.space = min(plans.space, plans.leave[lowest(bottoms)])
        bottoms &= bottoms - 1
    return total


# A *grade* is a plan's cost in one of a few bins: first by its length, then by its face-down cards.
# These are the least costs of the bins.
_GRADE_STARTS = (
    *(0, 1, 2, 3, 4, 5, 6, 8, 11, 15),
    *(FACE_DOWN_COST + others for others in (0, 3, 7)),
    *(2 * FACE_DOWN_COST + others for others in (0, 6)),
    3 * FACE_DOWN_COST,
)
_GRADE_OF = np.digitize(np.arange((NO_PLAN >> CARDS) + 1), _GRADE_STARTS[1:]).astype(np.int8)
BLOCKED = _GRADE_STARTS.index(FACE_DOWN_COST)  # from this grade, a plan waits for a face-down card
_NO_GRADE = len(_GRADE_STARTS)
GRADES = _NO_GRADE + 1

# The *nearness* of each grade: a score that is higher for a cheaper plan, and can be summed.
_NEARNESS = np.array([16, 12, 10, 8, 7, 6, 5, 4, 3, 3, 3, 2, 1, 1, 0, 0, 0])
_DONE = int(_NEARNESS[0])


class PlanSummary(NamedTuple):
    """The plans of a position in nine numbers: five sums of nearness, then four counts of cards.

    The sums are offset, so that a card's leaving its pile does not look like a large loss.
    """

    face_down: int
    talon: int
    bottoms: int
    columns_home: int
    all_home: int
    face_down_blocked: int
    talon_blocked: int
    talon_ready: int
    never_home: int


@inline
def grade(plan: int, face_down: int) -> int:
    """Return a plan's grade. `face_down` is 1 if its own card is, as that is no obstacle to it."""
    cost = max(_cost_of(plan) - face_down * (FACE_DOWN_COST - 1), 0)
    return int(_GRADE_OF[unsigned(cost)]) if is_plan(plan) else _NO_GRADE


@inline
def cards_of(plan: int, face_down: int) -> int:
    """Return a plan's set of cards, or none if it has to wait for a face-down card."""
    return plan & ALL_CARDS if grade(plan, face_down) < BLOCKED else 0


@inline
def goal_plan(position: Position, deal: Deal, plans: RelaxedPlans) -> int:
    """Return the cheapest plan that plays the reserve's top card or empties a column."""
    top = reserve_top(position, deal) & ~plans.face_down
    return int(min(plans.space, plans.leave[lowest(top)]) if top else plans.space)


@kernel
def summarise_plans(
    position: Position, deal: Deal, plans: RelaxedPlans, nearness: Array
) -> PlanSummary:
    """Sum the plans over the piles.

    Also fills `nearness`, of shape (104,): each card's nearness to leaving its place, and then each
    card's nearness to home.
    """
    face_down = talon = bottoms = columns_home = all_home = 0
    face_down_blocked = talon_blocked = talon_ready = never_home = 0
    cards = ALL_CARDS & ~position.home
    in_talon, in_columns = talon_cards(position, deal), tableau(position)
    while cards:
        card = lowest(cards)
        cards &= cards - 1
        is_face_down, is_talon = plans.face_down >> card & 1, has(in_talon, card)
        to_leave = grade(plans.leave[unsigned(card)], is_face_down)
        to_home = grade(plans.go_home[unsigned(card)], is_face_down)
        near, near_home = _NEARNESS[to_leave], _NEARNESS[to_home]
        nearness[card], nearness[CARDS + card] = near, near_home
        face_down += is_face_down * near
        talon += is_talon * (near - _DONE // 2)
        bottoms += has(position.bottoms, card) * (near - _DONE)
        columns_home += has(in_columns, card) * (near_home - _DONE // 2)
        all_home += near_home - _DONE
        face_down_blocked += is_face_down * (to_leave >= BLOCKED)
        talon_blocked += is_talon * (to_leave >= BLOCKED)
        talon_ready += is_talon * (to_leave == 1)
        never_home += to_home == _NO_GRADE
    return PlanSummary(
        face_down,
        talon,
        bottoms,
        columns_home,
        all_home,
        face_down_blocked,
        talon_blocked,
        talon_ready,
        never_home,
    )
