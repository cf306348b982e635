"""Relaxed plans in a few small numbers: a grade for each plan, and sums over the piles."""

from typing import NamedTuple

import numpy as np

from canfield_agents.network.plans.relaxation import (
    FACE_DOWN_COST,
    NO_PLAN,
    RelaxedPlans,
    cost_of,
    is_plan,
)
from canfield_env.engine.pack import ALL_CARDS, CARDS
from canfield_env.engine.state import Deal, Position, reserve_top, tableau, talon_cards
from canfield_env.jit.bits import has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

# The least cost of each grade: first by a plan's length, then by its face-down cards.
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

_NEARNESS = np.array([16, 12, 10, 8, 7, 6, 5, 4, 3, 3, 3, 2, 1, 1, 0, 0, 0])  # by grade
_DONE = int(_NEARNESS[0])


class Outlook(NamedTuple):
    """Sums of nearness, and counts. A sum is offset so that playing a card is no great loss."""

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
    """`face_down` is 1 for the plan of such a card, which is no obstacle to itself."""
    cost = max(cost_of(plan) - face_down * (FACE_DOWN_COST - 1), 0)
    return int(_GRADE_OF[np.uint64(cost)]) if is_plan(plan) else _NO_GRADE


@inline
def goal_of(position: Position, deal: Deal, plans: RelaxedPlans) -> int:
    """The cheapest plan that plays the reserve's top card or empties a column."""
    top = reserve_top(position, deal) & ~plans.face_down
    return int(min(plans.space, plans.leave[lowest(top)]) if top else plans.space)


@kernel
def outlook(position: Position, deal: Deal, plans: RelaxedPlans, nearness: Array) -> Outlook:
    """`nearness` gets each card's nearness to leaving its place, and then each one's to home."""
    face_down = talon = bottoms = columns_home = all_home = 0
    face_down_blocked = talon_blocked = talon_ready = never_home = 0
    cards = ALL_CARDS & ~position.home
    in_talon, in_columns = talon_cards(position, deal), tableau(position)
    while cards:
        card = lowest(cards)
        cards &= cards - 1
        is_face_down, is_talon = plans.face_down >> card & 1, has(in_talon, card)
        to_leave = grade(plans.leave[np.uint64(card)], is_face_down)
        to_home = grade(plans.go_home[np.uint64(card)], is_face_down)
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
    return Outlook(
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
