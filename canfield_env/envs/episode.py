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
from canfield_env.engine.dead_ends import can_judge, is_dead_end
from canfield_env.engine.knowledge import unplaced_cards
from canfield_env.engine.legal import can_draw, card_moves
from canfield_env.engine.pack import CARDS
from canfield_env.engine.play import look, play
from canfield_env.engine.shuffle import random_below, shuffle
from canfield_env.engine.state import (
    RESERVE_SIZE,
    Deal,
    Position,
    RuleFlags,
    is_won,
    lay_out,
    tableau,
)
from canfield_env.jit.bits import count, has
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

ENDINGS = (None, "won", "no_move", "dead_end", "stalled", "truncated")
PLAYING, WON, NO_MOVE, DEAD_END, STALLED, TRUNCATED = range(len(ENDINGS))

NOTHING = 255  # in place of an action or a move

WIN_REWARD = 1.0
REWARD_PER_RESERVE_CARD = 0.5 / RESERVE_SIZE
REWARD_PER_CARD_HOME = 0.25 / (CARDS - 1)


class Options(Struct):
    """`Settings` with one set of rules, for kernels."""

    rules: RuleFlags
    reach: bool
    mask_repeats: bool
    reward_progress: bool
    reward_cards: bool
    view_index: int  # numba keeps the name `view` for a method
    stall_limit: int
    step_limit: int  # 0 for none
    look: int  # how many presses open a game


class EpisodeState(Struct):
    """One game in progress. Two arrays go beside it.

    Its `history` has a row for each position met. Its `log` has a row for each move of the opening
    and then for each step: the action that was given, and the move that it made or `NOTHING`.
    """

    options: Options
    position: Position
    deal: Deal
    legal: Annotated[Array, np.int64, DESTINATIONS]  # the rules' moves, by destination
    offered: Annotated[Array, np.int64, DESTINATIONS]  # the mask's moves, by destination
    first_slots: int  # the `moves` encoding's, a byte each; 0 until it has shown these moves
    draw_offered: bool
    no_move: bool
    illegal: bool  # whether the last action was refused
    truncated: bool
    ending: int
    steps: int
    stall: int
    home_high: int
    remembered: int  # rows of the history in use
    opening: int  # how many moves were made before the first step
    actions_taken: int  # in all games so far...
    actions_masked: int  # ...and how many of them the mask did not offer
    # A step reads nothing from here on.
    stream: int
    dealt: int  # the index of the stream's next deal
    rule_set: int  # the index of this game's rules among those of the settings


@inline
def draw_rule_set(stream: int, dealt: int, choices: int) -> int:
    """The shuffles count up from 0, so the rules that a game draws do not change its deal."""
    return random_below(stream, ~dealt, choices) if choices > 1 else 0


@kernel
def deal_next(
    episode: EpisodeState, history: Array, log: Array, choices: Array, pool: Array
) -> None:
    """Start the stream's next game, under one of the `choices` of `Options`.

    Its deal is a shuffle, or a draw from a `pool` that is not empty, packed as `Pool` says.
    """
    at = openings = 0
    if len(pool):
        at = pool[random_below(episode.stream, episode.dealt, pool[0])]
        for index in range(CARDS):
            episode.deal.cards[index] = pool[at + index]
        openings, at = pool[at + CARDS], at + CARDS + 1
    else:
        shuffle(episode.deal.cards, episode.stream, episode.dealt)
    drawn = draw_rule_set(episode.stream, episode.dealt, openings or len(choices))
    for _ in range(drawn if openings else 0):
        at += 2 + pool[at + 1]
    episode.rule_set = pool[at] if openings else drawn
    episode.options = choices[episode.rule_set]
    episode.dealt += 1
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    lay_out(position, deal, rules)
    if openings:
        episode.opening = pool[at + 1]
        for index in range(episode.opening):
            log[index, 1] = pool[at + 2 + index]
            play(position, deal, rules, np.int64(pool[at + 2 + index]))  # type: ignore[arg-type]
    else:
        episode.opening = episode.options.look
        for index in range(episode.opening):
            log[index, 1] = DRAW
        if episode.opening:
            look(position, deal, rules)
    begin(episode, history)


@kernel
def begin(episode: EpisodeState, history: Array) -> None:
    """Start an episode at `episode.position`."""
    episode.ending = PLAYING
    episode.illegal = episode.truncated = False
    episode.steps = episode.stall = episode.remembered = 0
    episode.home_high = count(episode.position.home)
    _offer_moves(episode, history)


@kernel
def take_action(episode: EpisodeState, history: Array, log: Array, action: int, move: int) -> float:
    """`step` and log an action. It stands for `move`, or is masked and gives way to `~move`."""
    if episode.ending != PLAYING:
        episode.illegal = False
        return 0.0
    entry, played = log[episode.opening + episode.steps], max(move, ~move)
    entry[0] = action
    entry[1] = played if accepts(episode, played) and not episode.no_move else NOTHING
    reward = step(episode, history, played)
    episode.illegal |= move < 0
    episode.actions_taken += 1
    episode.actions_masked += episode.illegal
    return reward


@kernel
def step(episode: EpisodeState, history: Array, action: int) -> float:
    """Take one action in an episode that has not ended, and return the reward."""
    position, options = episode.position, episode.options
    reserve, talon, home = position.reserve, position.talon, count(position.home)
    episode.steps += 1
    episode.stall += 1
    episode.illegal = not accepts(episode, action)
    reward = 0.0
    if was_played(episode):
        play(position, episode.deal, options.rules, action)
        now_home = count(position.home)
        if position.reserve != reserve or position.talon != talon:
            episode.stall = episode.remembered = 0
            episode.home_high = now_home
        elif now_home > episode.home_high:
            episode.stall = 0
            episode.home_high = now_home
        reward = WIN_REWARD * is_won(position)
        if options.reward_progress:
            reward += REWARD_PER_RESERVE_CARD * (reserve - position.reserve)
            reward += REWARD_PER_CARD_HOME * (now_home - home)
        elif options.reward_cards:
            reward = (now_home - home) / CARDS
        _offer_moves(episode, history)
    _update_ending(episode)
    return reward


@inline
def accepts(episode: EpisodeState, action: int) -> bool:
    if action == DRAW:
        return episode.draw_offered
    return has(episode.offered[destination_of(action)], card_of(action))


@inline
def was_played(episode: EpisodeState) -> bool:
    """Whether the action that `step` is taking is a move. With none to make, `draw` is not."""
    return not (episode.illegal or episode.no_move)


@inline
def offered_cards(episode: EpisodeState) -> int:
    return int(episode.offered[0] | episode.offered[1] | episode.offered[2] | episode.offered[3])


@kernel
def _offer_moves(episode: EpisodeState, history: Array) -> None:
    position, options = episode.position, episode.options
    moves = card_moves(position, episode.deal, options.rules, options.reach)
    for destination in range(DESTINATIONS):
        episode.legal[destination] = episode.offered[destination] = moves[destination]
    episode.first_slots = 0
    may_draw = can_draw(position) and not options.reach
    episode.no_move = not (may_draw or movable(moves))
    episode.draw_offered = may_draw or episode.no_move
    if options.mask_repeats:
        _hide_repeats(episode, history)


@inline
def _hide_repeats(episode: EpisodeState, history: Array) -> None:
    """Hide the moves back to a remembered position, and remember this one.

    Those positions differ only in the pass and in where cards lie. So a move leads to one of them
    when its card is the only difference, and goes to where it lay then.
    """
    now_low, now_high = _whereabouts(episode.position)
    home = straight = crossed = space = 0
    for row in range(episode.remembered - 1, -1, -1):  # the latest first, as it is the likeliest
        low, high = history[np.uint64(row), 0], history[np.uint64(row), 1]
        differing = low ^ now_low | high ^ now_high
        if count(differing) == 1:
            home |= differing & ~low & ~high
            straight |= differing & low & ~high
            crossed |= differing & ~low & high
            space |= differing & low & high
    history[episode.remembered, 0], history[episode.remembered, 1] = now_low, now_high
    episode.remembered += 1
    legal = episode.legal
    fresh = Moves(legal[0] & ~home, legal[1] & ~straight, legal[2] & ~crossed, legal[3] & ~space)
    if episode.draw_offered or movable(fresh):
        for destination in range(DESTINATIONS):
            episode.offered[destination] = fresh[destination]


@inline
def _whereabouts(position: Position) -> tuple[int, int]:
    """The two binary digits of each card's last destination; above them, the state of the pass."""
    low, high = tableau(position) & ~position.crossed, position.crossed | position.bottoms
    return low | position.waste << CARDS, high | position.passes_left << CARDS


@inline
def _update_ending(episode: EpisodeState) -> None:
    episode.truncated = 0 < episode.options.step_limit <= episode.steps
    if is_won(episode.position):
        episode.ending = WON
    elif episode.no_move:
        episode.ending = NO_MOVE
    elif _sees_dead_end(episode):
        episode.ending = DEAD_END
    elif episode.stall >= episode.options.stall_limit:
        episode.ending = STALLED
    elif episode.truncated:
        episode.ending = TRUNCATED
    if is_terminated(episode):
        episode.draw_offered = True
        for destination in range(DESTINATIONS):
            episode.offered[destination] = 0


@inline
def is_terminated(episode: EpisodeState) -> bool:
    return PLAYING < episode.ending < TRUNCATED


@inline
def _sees_dead_end(episode: EpisodeState) -> bool:
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    if offered_cards(episode) & ~(tableau(position) | position.home):  # progress is on offer
        return False
    unplaced = unplaced_cards(position, deal, rules, episode.options.view_index)
    if not can_judge(position, deal, rules, unplaced):
        return False
    return is_dead_end(position, deal, rules, episode.home_high)
