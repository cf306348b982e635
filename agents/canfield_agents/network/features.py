"""The network's inputs. A card's vector starts as the sum of one embedding for each feature.

There are features of a card, of the game and of the rules. The optional *plan features* say how far
each card is from being played, and how each legal move would change that.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from canfield_agents.network.graph import MAX_EFFECTS, Graph, PlanScratch
from canfield_agents.network.observations import (
    Masks,
    Observation,
    card_feature,
    decode,
    global_feature,
)
from canfield_agents.network.plans import (
    GRADES,
    PlanSummary,
    cards_of,
    face_down_cards,
    find_plans,
    goal_plan,
    grade,
    summarise_plans,
)
from canfield_env.engine.actions import DESTINATIONS, HOME, SPACE, action_for
from canfield_env.engine.legal import card_moves
from canfield_env.engine.pack import ALL_CARDS, CARDS, CROSSED, RANKS, STRAIGHT, SUITS
from canfield_env.engine.play import move_card
from canfield_env.engine.state import COLUMNS, RESERVE_SIZE, STOCK_SIZE, reserve_top
from canfield_env.envs.encodings.card_features import CARD_FEATURES, MAX_COLUMN_GAP, CardRow, Global
from canfield_env.jit.bits import count, has, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.rules import MAX_DRAW

FLAGS = int(CardRow.THIRD_2) + 1
# The network may be told who lies on whom, but not which suit is which.
UNUSED_FLAG = int(CardRow.CROSSED)
# The stall count adds one embedding for each mark that it has passed. Those that training never
# reached stay zero, so an agent can play under a longer stall limit than it learned with.
STALL_MARKS = (1, 2, 3, 5, 8, 12, 16, 24, 32, 48)


class Rows(NamedTuple):
    """The rows of `Network.vectors` that hold one feature's embeddings, one for each value."""

    first: int
    size: int


def _lay_out(sizes: NamedTuple, first: int = 0) -> Any:
    """Return `sizes` with each replaced by its `Rows`, which follow each other from `first`."""
    return sizes._make(map(Rows, accumulate(sizes, initial=first), sizes))


class Features(NamedTuple):
    """How many embeddings each feature has: first those of a card, then those of the game.

    A *phase* is a place or a count, modulo the size of a draw.
    """

    flag: int = FLAGS
    rank: int = RANKS
    home_gap: int = RANKS
    column_gap: int = MAX_COLUMN_GAP + 1
    depth: int = RESERVE_SIZE
    place: int = STOCK_SIZE + 1
    places_after: int = 6
    phase_from_waste: int = MAX_DRAW
    playable_before: int = 4
    playable_in_phase_before: int = MAX_DRAW
    fitting_in_phase_after: int = MAX_DRAW
    reserve: int = RESERVE_SIZE + 1
    undealt: int = STOCK_SIZE + 1
    undealt_phase: int = MAX_DRAW
    stock: int = STOCK_SIZE // MAX_DRAW + 2  # in threes
    waste_phase: int = MAX_DRAW
    spaces: int = COLUMNS + 1
    home: int = RANKS + 1
    below_high: int = 4
    stall: int = len(STALL_MARKS)


FEATURE = _lay_out(Features())
EMBEDDINGS = sum(Features())
CARD_EMBEDDINGS = FEATURE.reserve.first

# The rules have an embedding for each way in which they can differ from `standard`, and then one
# for each number of passes that may be left. Those that training never met stay zero.
RULE_CHANGE_NAMES = (
    *("groups=whole", "groups=top-or-whole", "auto_fill=false", "spaces=waste", "worry_back=false"),
    *("auto_home=true", "build_on_base=false", "draw=1", "draw=2", "open_reserve=true"),
    "reserve_first=false",
)
RULE_CHANGES = len(RULE_CHANGE_NAMES)
PASS_COUNTS = 4
RULE_EMBEDDINGS = RULE_CHANGES + PASS_COUNTS


@inline
def _add(graph: Graph, node: int, rows: Rows, value: int) -> None:
    """Add a feature's embedding for `value`, which is clipped to its rows, to a node's inputs.

    The node `CARDS` stands for the whole game, and its embeddings are added to every card.
    """
    inputs = graph.input_counts[node]
    graph.inputs[node, inputs] = rows.first + min(max(value, 0), rows.size - 1)
    graph.input_counts[node] = inputs + 1


@kernel
def set_features(observation: Observation, graph: Graph) -> None:
    """Set the inputs of a connected graph to the features of its live cards and of the game."""
    graph.effect_count = 0
    for node in range(CARDS + 1):
        graph.input_counts[node] = 0
    for card in graph.live[: graph.live_count]:
        _add_card_features(observation, card, graph)
    _add_stock_features(observation, graph)
    _add_game_features(observation, graph)


@inline
def _add_card_features(observation: Observation, card: int, graph: Graph) -> None:
    inputs = 0
    for flag in range(FLAGS):  # without a branch, which would seldom be predicted
        if flag != UNUSED_FLAG:
            graph.inputs[card, inputs] = FEATURE.flag.first + flag
            inputs += observation[np.uint64(card * CARD_FEATURES + flag)] != 0
    graph.input_counts[card] = inputs
    _add(graph, card, FEATURE.rank, card // SUITS)
    _add(graph, card, FEATURE.home_gap, card_feature(observation, card, CardRow.HOME_GAP))
    _add(graph, card, FEATURE.column_gap, card_feature(observation, card, CardRow.COLUMN_GAP))
    depth = card_feature(observation, card, CardRow.DEPTH)
    if depth:
        _add(graph, card, FEATURE.depth, depth)


@kernel
def _add_stock_features(observation: Observation, graph: Graph) -> None:
    """Add each talon card's place, and how many cards before and after it can be played.

    Playing a talon card shifts all later ones, and brings those of its phase into reach.
    """
    waste, draw = global_feature(observation, Global.WASTE), graph.rules.draw
    last = min(waste + global_feature(observation, Global.STOCK), STOCK_SIZE)
    playable = 0
    for place in range(1, last + 1):
        card = graph.card_at[place]
        if card >= 0:
            _add(graph, card, FEATURE.place, place)
            _add(graph, card, FEATURE.places_after, last - place)
            _add(graph, card, FEATURE.playable_before, playable)
            if place > waste:
                _add(graph, card, FEATURE.phase_from_waste, (place - waste) % draw)
            playable += card_feature(observation, card, CardRow.PLAYABLE)
    for phase in range(draw):
        playable = fitting = 0
        for place in range(1 + phase, last + 1, draw):
            card = graph.card_at[place]
            if card >= 0:
                _add(graph, card, FEATURE.playable_in_phase_before, playable)
                playable += card_feature(observation, card, CardRow.PLAYABLE)
        for place in range(last - phase, 0, -draw):
            card = graph.card_at[place]
            if card >= 0:
                _add(graph, card, FEATURE.fitting_in_phase_after, fitting)
                fits_home = card_feature(observation, card, CardRow.FITS_HOME)
                fitting += fits_home | card_feature(observation, card, CardRow.FITS_COLUMN)


@kernel
def _add_game_features(observation: Observation, graph: Graph) -> None:
    stock = global_feature(observation, Global.STOCK)
    waste = global_feature(observation, Global.WASTE)
    home = global_feature(observation, Global.HOME)
    _add(graph, CARDS, FEATURE.reserve, global_feature(observation, Global.RESERVE))
    _add(graph, CARDS, FEATURE.undealt, stock + waste)
    _add(graph, CARDS, FEATURE.undealt_phase, (stock + waste) % graph.rules.draw)
    _add(graph, CARDS, FEATURE.stock, (stock + MAX_DRAW - 1) // MAX_DRAW)
    _add(graph, CARDS, FEATURE.waste_phase, waste % graph.rules.draw)
    _add(graph, CARDS, FEATURE.spaces, global_feature(observation, Global.SPACES))
    _add(graph, CARDS, FEATURE.home, home // SUITS)
    _add(graph, CARDS, FEATURE.below_high, global_feature(observation, Global.HOME_HIGH) - home)
    for index, mark in enumerate(STALL_MARKS):
        if global_feature(observation, Global.STALL) >= mark:
            _add(graph, CARDS, FEATURE.stall, index)


@inline
def add_rule_features(graph: Graph, first: int) -> None:
    """Add how the rules differ from `standard`. Their embeddings start at the row `first`."""
    rules = graph.rules
    changes = (
        not (rules.any_group or rules.top_or_whole),
        rules.top_or_whole,
        not rules.auto_fill,
        not rules.any_into_space,
        not rules.worry_back,
        rules.auto_home,
        not rules.build_on_base,
        rules.draw == 1,
        rules.draw == 2,
        rules.open_reserve,
        not rules.reserve_first,
    )
    for index in range(RULE_CHANGES):
        if changes[index]:
            _add(graph, CARDS, Rows(first, RULE_CHANGES), index)
    passes_left = graph.planning.position.passes_left
    if passes_left:
        _add(graph, CARDS, Rows(first + RULE_CHANGES, PASS_COUNTS), passes_left - 1)


# --- Plan features ---

# A change in a field of `PlanSummary` is binned by its sign and its size: over 1, 3 or 8 units.
_UNITS = np.array(PlanSummary(2, 5, 1, 2, 5, 1, 1, 1, 1))
_CHANGES = 8


class PlanFeatures(NamedTuple):
    """How many embeddings each plan feature has: first those of a card, then those of the game."""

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


# These rows count from `PlanScratch.first_row`.
PLAN = _lay_out(PlanFeatures())
MOVE_HOME = _lay_out(MoveFeatures(), sum(PlanFeatures()))
MOVE_TO_COLUMN = _lay_out(MoveFeatures(), sum(PlanFeatures()) + sum(MoveFeatures()))
PLAN_EMBEDDINGS = sum(PlanFeatures()) + 2 * sum(MoveFeatures())


@inline
def _add_plan(graph: Graph, node: int, rows: Rows, value: int) -> None:
    _add(graph, node, Rows(graph.planning.first_row + rows.first, rows.size), value)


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


@kernel
def _add_card_plans(graph: Graph) -> None:
    """Add the grades of each card's own plans, and which other plans need it."""
    work: PlanScratch = graph.planning
    position, plans = work.position, work.plans
    any_space = once = twice = thrice = 0
    for card in graph.live[: graph.live_count]:
        if has(position.home, card):
            continue
        face_down = plans.face_down >> card & 1
        _add_plan(graph, card, PLAN.go_home, grade(plans.go_home[card], face_down))
        _add_plan(graph, card, PLAN.be_built, grade(plans.be_built[card], face_down))
        _add_plan(graph, card, PLAN.be_free, grade(plans.be_free[card], 0))
        cards = cards_of(plans.leave[card], face_down)
        if has(position.bottoms, card):
            any_space |= cards
        if face_down:
            cards &= ~(1 << card)
            once, twice, thrice = once | cards, twice | once & cards, thrice | twice & cards
    top = min(lowest(reserve_top(position, work.deal)), CARDS)
    to_home, to_column = cards_of(plans.go_home[top], 0), cards_of(plans.be_built[top], 0)
    to_space = cards_of(plans.space, 0)
    for card in graph.live[: graph.live_count]:
        for index, cards in enumerate((to_home, to_column, to_space, any_space)):
            if has(cards, card):
                _add_plan(graph, card, PLAN.in_plan, index)
        if has(once, card):
            _add_plan(graph, card, PLAN.wanted, has(twice, card) + has(thrice, card))
    goal, later = cards_of(goal_plan(position, work.deal, plans), 0), 0
    for place in range(count(position.talon), 0, -1):
        card = plans.talon[place]
        if later:  # playing this card would shift those
            _add_plan(graph, card, PLAN.goal_cards_later, later - 1)
        later += has(goal, card)


@inline
def _add_game_plans(graph: Graph, now: PlanSummary, goal: int) -> None:
    plans = graph.planning.plans
    _add_plan(graph, CARDS, PLAN.goal, goal)
    _add_plan(graph, CARDS, PLAN.space, grade(plans.space, 0))
    if plans.face_down:
        _add_plan(graph, CARDS, PLAN.face_down_near, now.face_down // count(plans.face_down))
    _add_plan(graph, CARDS, PLAN.face_down_blocked, now.face_down_blocked)
    _add_plan(graph, CARDS, PLAN.talon_blocked, (now.talon_blocked + 1) // 2)
    _add_plan(graph, CARDS, PLAN.never_home, (now.never_home + 3) // 4)


@kernel
def _add_move_changes(graph: Graph, card: int, to_column: int, now: PlanSummary, goal: int) -> None:
    """Add to `card` how its move changes the plans. The scratch holds those after the move."""
    work: PlanScratch = graph.planning
    move = MOVE_TO_COLUMN if to_column else MOVE_HOME
    turns_a_card = work.after.reserve < work.position.reserve
    if turns_a_card:
        _add_plan(graph, card, move.turns_a_card, 0)
    if graph.rules.open_reserve or not turns_a_card:  # else the next goal is not known
        next_goal = grade(goal_plan(work.after, work.deal, work.plans), 0)
        _add_plan(graph, card, move.goal, next_goal)
        _add_plan(graph, card, move.goal_change, next_goal - goal + move.goal_change.size // 2)
    after = summarise_plans(work.after, work.deal, work.plans, work.nearness_after)
    for field in range(len(_UNITS)):
        change = after[field] - now[field]
        if change != 0:
            size, unit = abs(change), _UNITS[field]
            step = 2 * ((size > unit) + (size > 3 * unit) + (size > 8 * unit)) + (change > 0)
            _add_plan(graph, card, move.summary_change, field * _CHANGES + step)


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
            graph.effect_rows[edges] = work.first_row + PLAN.effect.first + kind
            edges += change != 0
    graph.effect_count = edges
