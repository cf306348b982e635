"""One episode: the mask, the reward and the ending that the environment adds to the rules."""

from typing import Annotated

import numpy as np

from canfield_env.engine.actions import (
    DESTINATIONS,
    DRAW,
    Moves,
    card_of,
    destination_of,
    movable,
)
from canfield_env.engine.bits import count, has
from canfield_env.engine.dead_ends import is_dead_end
from canfield_env.engine.jit import inline, kernel
from canfield_env.engine.knowledge import unplaced_cards
from canfield_env.engine.legal import can_draw, card_moves
from canfield_env.engine.pack import CARDS
from canfield_env.engine.play import play
from canfield_env.engine.shuffle import shuffle
from canfield_env.engine.state import (
    RESERVE_SIZE,
    Deal,
    Position,
    RuleFlags,
    is_won,
    lay_out,
    rule_flags,
    tableau,
    talon_cards,
)
from canfield_env.engine.stock import LOOK_PRESSES
from canfield_env.engine.structs import Array, Struct
from canfield_env.settings import VIEWS, Settings

ENDINGS = (None, "won", "no_move", "dead_end", "stalled", "truncated")
PLAYING, WON, NO_MOVE, DEAD_END, STALLED, TRUNCATED = range(len(ENDINGS))

WIN_REWARD = 1.0
REWARD_A_RESERVE_CARD = 0.5 / RESERVE_SIZE
REWARD_A_CARD_HOME = 0.25 / (CARDS - 1)


class Options(Struct):
    """`Settings`, for kernels."""

    rules: RuleFlags
    reach: bool
    mask_repeats: bool
    play_repeats: bool  # a move that only the history hides is played all the same
    reward_progress: bool
    sight: int  # the view; numba keeps that name for arrays
    stall_limit: int
    step_limit: int  # 0 for none


class Table(Struct):
    """One game in progress. Beside it goes its `history`: a row for each position met."""

    options: Options
    position: Position
    deal: Deal
    legal: Annotated[Array, np.int64, DESTINATIONS]  # the rules' moves, by destination
    offered: Annotated[Array, np.int64, DESTINATIONS]  # the mask's moves, by destination
    draw_offered: bool
    no_move: bool
    illegal: bool  # whether the last action was refused
    truncated: bool
    ending: int
    steps: int
    stall: int
    home_high: int
    remembered: int  # rows of the history in use
    stream: int
    dealt: int  # the index of the stream's next deal
    opening: int  # how many moves were made before the first step


def options_for(settings: Settings, *, play_repeats: bool = False, step_limit: int = 0) -> Options:
    options = Options.new()
    options.rules = rule_flags(settings.rules)
    options.reach = settings.stock == "reach"
    options.mask_repeats = settings.repeats == "mask"
    options.play_repeats = play_repeats
    options.reward_progress = settings.reward == "progress"
    options.sight = VIEWS.index(settings.view)
    options.stall_limit = settings.stall_limit
    options.step_limit = step_limit
    return options


@kernel
def deal_from_stream(table: Table, history: Array) -> None:
    shuffle(table.deal.cards, table.stream, table.dealt)
    table.dealt += 1
    deal_cards(table, history)


@kernel
def deal_cards(table: Table, history: Array) -> None:
    """Start the game whose `table.deal.cards` are filled in."""
    lay_out(table.position, table.deal)
    table.opening = LOOK_PRESSES if table.options.reach else 0
    for _ in range(table.opening):
        play(table.position, table.deal, table.options.rules, np.int64(DRAW))  # type: ignore[arg-type]
    begin(table, history)


@kernel
def begin(table: Table, history: Array) -> None:
    """Start an episode at `table.position`."""
    table.ending = PLAYING
    table.illegal = table.truncated = False
    table.steps = table.stall = table.remembered = 0
    table.home_high = count(table.position.home)
    _offer_moves(table, history)


@kernel
def step(table: Table, history: Array, action: int) -> float:
    """Take one action in an episode that has not ended, and return the reward."""
    position, options = table.position, table.options
    reserve, talon, home = position.reserve, position.talon, count(position.home)
    table.steps += 1
    table.stall += 1
    table.illegal = not accepts(table, action)
    reward = 0.0
    if was_played(table):
        play(position, table.deal, options.rules, action)
        now_home = count(position.home)
        if position.reserve != reserve or position.talon != talon:
            table.stall = table.remembered = 0
            table.home_high = now_home
        elif now_home > table.home_high:
            table.stall = 0
            table.home_high = now_home
        reward = WIN_REWARD * is_won(position)
        if options.reward_progress:
            reward += REWARD_A_RESERVE_CARD * (reserve - position.reserve)
            reward += REWARD_A_CARD_HOME * (now_home - home)
        _offer_moves(table, history)
    _judge(table)
    return reward


@inline
def accepts(table: Table, action: int) -> bool:
    if action == DRAW:
        return table.draw_offered
    moves = table.legal if table.options.play_repeats else table.offered
    return has(moves[destination_of(action)], card_of(action))


@inline
def was_played(table: Table) -> bool:
    """Whether the action that `step` is taking is a move. With none to make, `draw` is not."""
    return not (table.illegal or table.no_move)


@inline
def offered_cards(table: Table) -> int:
    return int(table.offered[0] | table.offered[1] | table.offered[2] | table.offered[3])


@kernel
def _offer_moves(table: Table, history: Array) -> None:
    position, options = table.position, table.options
    moves = card_moves(position, table.deal, options.rules, options.reach)
    for destination in range(DESTINATIONS):
        table.legal[destination] = table.offered[destination] = moves[destination]
    may_draw = can_draw(position) and not options.reach
    table.no_move = not (may_draw or movable(moves))
    table.draw_offered = may_draw or table.no_move
    if options.mask_repeats:
        _hide_repeats(table, history)


@inline
def _hide_repeats(table: Table, history: Array) -> None:
    """Hide the moves back to a remembered position, and remember this one.

    Those positions differ only in the waste and in where cards lie. So a move leads to one of them
    when its card is the only difference, and goes to where it lay then.
    """
    now_low, now_high = _whereabouts(table.position)
    home = straight = crossed = space = 0
    for row in range(table.remembered):
        low, high = history[row, 0], history[row, 1]
        differing = low ^ now_low | high ^ now_high
        card = 0 if differing & differing - 1 else differing
        home |= card & ~low & ~high
        straight |= card & low & ~high
        crossed |= card & ~low & high
        space |= card & low & high
    history[table.remembered, 0], history[table.remembered, 1] = now_low, now_high
    table.remembered += 1
    legal = table.legal
    fresh = Moves(legal[0] & ~home, legal[1] & ~straight, legal[2] & ~crossed, legal[3] & ~space)
    if table.draw_offered or movable(fresh):
        for destination in range(DESTINATIONS):
            table.offered[destination] = fresh[destination]


@inline
def _whereabouts(position: Position) -> tuple[int, int]:
    """The two binary digits of each card's last destination, with the waste's size above them."""
    low = tableau(position) & ~position.crossed
    return low | position.waste << CARDS, position.crossed | position.bottoms


@inline
def _judge(table: Table) -> None:
    table.truncated = 0 < table.options.step_limit <= table.steps
    if is_won(table.position):
        table.ending = WON
    elif table.no_move:
        table.ending = NO_MOVE
    elif _sees_dead_end(table):
        table.ending = DEAD_END
    elif table.stall >= table.options.stall_limit:
        table.ending = STALLED
    elif table.truncated:
        table.ending = TRUNCATED
    if is_terminated(table):
        table.draw_offered = True
        for destination in range(DESTINATIONS):
            table.offered[destination] = 0


@inline
def is_terminated(table: Table) -> bool:
    return PLAYING < table.ending < TRUNCATED


@inline
def _sees_dead_end(table: Table) -> bool:
    position, deal = table.position, table.deal
    if offered_cards(table) & ~(tableau(position) | position.home):  # progress is on offer
        return False
    if unplaced_cards(position, deal, table.options.sight) & talon_cards(position, deal):
        return False
    return is_dead_end(position, deal, table.options.rules, table.home_high)
