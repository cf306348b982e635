"""The plan features: inputs that say how far each card is from being played.

`relaxation.py` finds the plans, and this module turns them into embeddings and edges.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from canfield_agents.network.features import add_embedding
from canfield_agents.network.graph import MAX_EFFECTS, Graph, PlanScratch
from canfield_agents.network.observations import Masks, Observation, decode
from canfield_agents.network.relaxation import (
    BLOCKED,
    GRADES,
    PlanSummary,
    find_plans,
    goal_plan,
    grade,
    summarise_plans,
)
from canfield_env.engine.actions import DESTINATIONS, HOME, SPACE, action_for
from canfield_env.engine.knowledge import cards_dealt_at, reserve_cards
from canfield_env.engine.legal import card_moves
from canfield_env.engine.pack import ALL_CARDS, CARDS, CROSSED, STRAIGHT
from canfield_env.engine.play import move_card
from canfield_env.engine.state import Deal, Position, reserve_top
from canfield_env.jit.bits import below, count, has, lowest
from canfield_env.jit.compiler import inline, kernel

# A change in a field of `PlanSummary` is binned by its sign and its size: over 1, 3 or 8 units.
_UNITS = np.array(PlanSummary(2, 5, 1, 2, 5, 1, 1, 1, 1))
_CHANGES = 8
_PLANNED_DEPTH = 3  # how many cards of an open reserve count as face up


class PlanFeatures(NamedTuple):
    """How many embeddings each feature has: first those of a card, then those of the game."""

    go_home: int = GRADES
    be_built: int = GRADES
    be_free: int = GRADES
    in_plan: int = 4  # for the reserve's top (home, or a column), the best space or any space
    wanted: int = 3  # how many face-down cards have this card in their plans
    goal_cards_later: int = 4  # how many cards of the goal's plan lie later in the talon
    goal: int = GRADES
    space: int = GRADES
    face_down_near: int = 13
    face_down_blocked: int = 8
    talon_blocked: int = 12
    never_home: int = 12
    # These rows multiply a card's vector: by its pile, whether its plan to leave or to go home
    # changes, for better or worse, and by much or little.
    effect: int = 3 * 2 * 2 * 2


class MoveFeatures(NamedTuple):
    """The same for a card's move. One set is for going home, and one for going to a column."""

    turns_a_card: int = 1
    goal: int = GRADES
    goal_change: int = 5
    summary_change: int = len(_UNITS) * _CHANGES


SIZE, MOVE_SIZE = PlanFeatures(), MoveFeatures()
*_starts, _FIRST_MOVE = accumulate(SIZE, initial=0)
*_move_starts, _ROWS_PER_MOVE = accumulate(MOVE_SIZE, initial=0)
FIRST, MOVE_FIRST = PlanFeatures(*_starts), MoveFeatures(*_move_starts)
PLAN_EMBEDDINGS = _FIRST_MOVE + 2 * _ROWS_PER_MOVE


@kernel
def add_plan_features(
    observation: Observation, mask: Masks, graph: Graph, late_spaces: bool
) -> None:
    """Add the plans of the position, and how each legal move would change them.

    Adds nothing under a view that cannot place every card. Under limited passes the player cannot
    look through the stock first, so its unseen cards count as face down. With `late_spaces`, moves
    into a space are also covered once the reserve is empty, under rules that restrict groups.
    """
    work: PlanScratch = graph.planning
    position, deal, rules = work.position, work.deal, graph.rules
    if not decode(observation, position, deal, position.passes_left > 0):
        return
    face_down = face_down_cards(position, deal)
    find_plans(position, deal, rules, face_down, work.plans)
    now = summarise_plans(position, deal, work.plans, work.nearness)
    goal = grade(goal_plan(position, deal, work.plans), 0)
    _add_card_plans(graph)
    _add_game_plans(graph, now, goal)

    moves = card_moves(position, deal, rules, True)
    # Dozens of cards may fill a space, so those moves are left out where they seldom matter.
    digging = position.reserve > 0 and not rules.reserve_first
    is_scarce = not rules.any_into_space or (late_spaces and not rules.any_group)
    to_spaces = moves.space if digging or is_scarce else 0
    to_columns = moves.straight | moves.crossed | to_spaces
    for card in graph.live[: graph.live_count]:
        for to_column in range(2):
            if has(to_columns if to_column else moves.home, card):
                way = CROSSED if has(moves.crossed, card) else SPACE
                way = STRAIGHT if has(moves.straight, card) else way
                work.after = position
                move_card(work.after, deal, np.int64(card), way if to_column else HOME)  # type: ignore[arg-type]
                buried = face_down_cards(work.after, deal) if rules.open_reserve else face_down
                find_plans(work.after, deal, rules, buried, work.plans)
                _add_move_changes(graph, card, to_column, now, goal)
                for destination in range(to_column, DESTINATIONS if to_column else 1):
                    if mask[action_for(card, destination)]:
                        _connect_effects(graph, card, action_for(card, destination))


@inline
def face_down_cards(position: Position, deal: Deal) -> int:
    """Return the cards that count as face down, which include the deep ones of an open reserve."""
    in_sight = _PLANNED_DEPTH if deal.open_reserve else 1
    indexes = below(position.reserve) & ~(below(position.reserve) >> in_sight)
    return reserve_cards(position, deal) & ~cards_dealt_at(deal, indexes)


@inline
def _cards_of(plan: int, face_down: int) -> int:
    """Return a plan's set of cards, or none if it has to wait for a face-down card."""
    return plan & ALL_CARDS if grade(plan, face_down) < BLOCKED else 0


@kernel
def _add_card_plans(graph: Graph) -> None:
    """Add the grades of each card's own plans, and which other plans need it."""
    work: PlanScratch = graph.planning
    position, plans, first = work.position, work.plans, work.first_row
    any_space = once = twice = thrice = 0
    for card in graph.live[: graph.live_count]:
        if has(position.home, card):
            continue
        face_down = plans.face_down >> card & 1
        add_embedding(
            graph, card, first + FIRST.go_home, GRADES, grade(plans.go_home[card], face_down)
        )
        add_embedding(
            graph, card, first + FIRST.be_built, GRADES, grade(plans.be_built[card], face_down)
        )
        add_embedding(graph, card, first + FIRST.be_free, GRADES, grade(plans.be_free[card], 0))
        cards = _cards_of(plans.leave[card], face_down)
        if has(position.bottoms, card):
            any_space |= cards
        if face_down:
            cards &= ~(1 << card)
            once, twice, thrice = once | cards, twice | once & cards, thrice | twice & cards
    top = min(lowest(reserve_top(position, work.deal)), CARDS)
    to_home, to_column = _cards_of(plans.go_home[top], 0), _cards_of(plans.be_built[top], 0)
    to_space = _cards_of(plans.space, 0)
    for card in graph.live[: graph.live_count]:
        for index, cards in enumerate((to_home, to_column, to_space, any_space)):
            if has(cards, card):
                add_embedding(graph, card, first + FIRST.in_plan, SIZE.in_plan, index)
        if has(once, card):
            more = has(twice, card) + has(thrice, card)
            add_embedding(graph, card, first + FIRST.wanted, SIZE.wanted, more)
    goal, later = _cards_of(goal_plan(position, work.deal, plans), 0), 0
    for place in range(count(position.talon), 0, -1):
        card = plans.talon[place]
        if later:  # playing this card would shift those
            add_embedding(
                graph, card, first + FIRST.goal_cards_later, SIZE.goal_cards_later, later - 1
            )
        later += has(goal, card)


@inline
def _add_game_plans(graph: Graph, now: PlanSummary, goal: int) -> None:
    """Add the grades of the goal and of a space, and the counts of blocked cards."""
    plans, first = graph.planning.plans, graph.planning.first_row
    add_embedding(graph, CARDS, first + FIRST.goal, GRADES, goal)
    add_embedding(graph, CARDS, first + FIRST.space, GRADES, grade(plans.space, 0))
    if plans.face_down:
        mean = now.face_down // count(plans.face_down)
        add_embedding(graph, CARDS, first + FIRST.face_down_near, SIZE.face_down_near, mean)
    blocked = now.face_down_blocked
    add_embedding(graph, CARDS, first + FIRST.face_down_blocked, SIZE.face_down_blocked, blocked)
    blocked = (now.talon_blocked + 1) // 2
    add_embedding(graph, CARDS, first + FIRST.talon_blocked, SIZE.talon_blocked, blocked)
    add_embedding(
        graph, CARDS, first + FIRST.never_home, SIZE.never_home, (now.never_home + 3) // 4
    )


@kernel
def _add_move_changes(graph: Graph, card: int, to_column: int, now: PlanSummary, goal: int) -> None:
    """Add to `card` how its move changes the plans. The scratch holds those after the move."""
    work: PlanScratch = graph.planning
    first = work.first_row + _FIRST_MOVE + to_column * _ROWS_PER_MOVE
    turns_a_card = work.after.reserve < work.position.reserve
    if turns_a_card:
        add_embedding(graph, card, first + MOVE_FIRST.turns_a_card, MOVE_SIZE.turns_a_card, 0)
    if graph.rules.open_reserve or not turns_a_card:  # else the next goal is not known
        next_goal = grade(goal_plan(work.after, work.deal, work.plans), 0)
        add_embedding(graph, card, first + MOVE_FIRST.goal, GRADES, next_goal)
        change = next_goal - goal + MOVE_SIZE.goal_change // 2
        add_embedding(graph, card, first + MOVE_FIRST.goal_change, MOVE_SIZE.goal_change, change)
    after = summarise_plans(work.after, work.deal, work.plans, work.nearness_after)
    for field in range(len(_UNITS)):
        change = after[field] - now[field]
        if change != 0:
            size, unit = abs(change), _UNITS[field]
            step = 2 * ((size > unit) + (size > 3 * unit) + (size > 8 * unit)) + (change > 0)
            add_embedding(
                graph, card, first + MOVE_FIRST.summary_change + field * _CHANGES, _CHANGES, step
            )


@kernel
def _connect_effects(graph: Graph, moved: int, action: int) -> None:
    """Add an effect edge to `action` from each card whose nearness it changes."""
    work: PlanScratch = graph.planning
    cards, edges = ALL_CARDS & ~work.position.home & ~(1 << moved), graph.effect_count
    while cards and edges + 2 <= MAX_EFFECTS:
        card = lowest(cards)
        cards &= cards - 1
        pile = 0 if has(work.deal.stock_cards, card) else 2 - has(work.plans.face_down, card)
        for home in range(2):  # without a branch, which would seldom be predicted
            change = work.nearness_after[home * CARDS + card] - work.nearness[home * CARDS + card]
            kind = 8 * pile + 4 * home + 2 * (change > 0) + (abs(change) > 2)
            graph.effect_cards[edges], graph.effect_actions[edges] = card, action
            graph.effect_rows[edges] = work.first_row + FIRST.effect + kind
            edges += change != 0
    graph.effect_count = edges
