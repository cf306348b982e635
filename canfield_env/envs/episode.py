"""One episode: the action mask, the reward and the ending that the environment adds to the rules.

A *move* is the engine's number for what is played (see `engine/actions.py`). An *action* is what an
agent passes to `step`, and the encoding turns it into a move. Under `cards` the two are equal.
"""

from typing import Annotated

import numpy as np

from canfield_env.engine.actions import (
    DESTINATIONS,
    DRAW,
    card_of,
    destination_of,
    movable,
)
from canfield_env.engine.knowledge import unknown_cards
from canfield_env.engine.legal import can_detect_dead_end, can_draw, card_moves, is_dead_end
from canfield_env.engine.pack import CARDS, random_below, shuffle
from canfield_env.engine.play import mark_stock_seen, play
from canfield_env.engine.state import (
    RESERVE_SIZE,
    Deal,
    Position,
    RuleFlags,
    is_won,
    start_game,
    tableau,
)
from canfield_env.envs.repeats import moves_back
from canfield_env.jit.bits import count, has
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array, Struct

ENDINGS = (None, "won", "no_move", "dead_end", "stalled", "truncated")
PLAYING, WON, NO_MOVE, DEAD_END, STALLED, TRUNCATED = range(len(ENDINGS))

NOTHING = 255  # in place of an action or a move: none was taken

WIN_REWARD = 1.0
REWARD_PER_RESERVE_CARD = 0.5 / RESERVE_SIZE
REWARD_PER_CARD_HOME = 0.25 / (CARDS - 1)


class Options(Struct):
    """An environment's `Settings` under one set of rules, as a record for kernels."""

    rules: RuleFlags
    reach: bool  # stock == "reach"
    mask_repeats: bool  # repeats == "mask"
    reward_progress: bool  # reward == "progress"
    reward_cards: bool  # reward == "cards"
    view_index: int  # into `VIEWS`; numba reserves the name `view` for a method
    stall_limit: int
    step_limit: int  # max_episode_steps, or 0 for none
    look_draws: int  # how many draws the opening pass through the stock takes; 0 without `reach`


class EpisodeState(Struct):
    """One game in progress. Two arrays of varying length go with it.

    history: int64 (rows, 2). The `_position_key` of each position met since a card last left the
        reserve or the waste. It is filled only under `mask_repeats`.
    log: uint8 (rows, 2). A row for each move of the opening, and then for each step: the action
        that was given, and the move that it made or `NOTHING`.
    """

    options: Options
    position: Position
    deal: Deal
    # For each destination, the set of cards that may move there: by the rules, and by the mask.
    legal: Annotated[Array, np.int64, DESTINATIONS]
    unmasked: Annotated[Array, np.int64, DESTINATIONS]
    first_slots: int  # a cache of the `moves` encoding's first slots, a byte each; 0 if empty
    draw_unmasked: bool
    no_move: bool  # whether the rules allow no move at all
    illegal: bool  # whether the last action was masked
    truncated: bool
    ending: int  # an index into `ENDINGS`
    steps: int
    stall: int  # steps since the last progress
    home_high: int  # the most cards home since a card last left the reserve or the waste
    history_length: int  # how many rows of the history are in use
    opening: int  # how many moves were made before the first step
    actions_taken: int  # in all of this environment's games so far
    actions_masked: int  # how many of those were masked
    # A step reads none of the fields below, so they are not prefetched.
    stream: int  # the key of the stream of deals
    dealt: int  # the index of the stream's next deal
    rule_set: int  # the index of this game's rules in `Settings.rule_sets`
    replies: int  # how many the text environment has taken; each may be several steps


@inline
def sample_rule_set(stream: int, dealt: int, choices: int) -> int:
    """Sample which of `choices` sets of rules a stream's game number `dealt` is played under.

    This uses negative counters and the shuffles use the others, so the rules never change a deal.
    """
    return random_below(stream, ~dealt, choices) if choices > 1 else 0


@kernel
def deal_next(
    episode: EpisodeState, history: Array, log: Array, rule_options: Array, pool: Array
) -> None:
    """Start the next game of the episode's stream.

    `rule_options` holds the `Options` of each set of rules. The deal is sampled from `pool`, which
    is packed as `Pool` describes, or is a fresh shuffle if the pool is empty.
    """
    at = openings = 0  # where we are in the pool, and how many openings this start has
    if len(pool):
        at = pool[random_below(episode.stream, episode.dealt, pool[0])]
        for index in range(CARDS):
            episode.deal.cards[index] = pool[at + index]
        openings, at = pool[at + CARDS], at + CARDS + 1
    else:
        shuffle(episode.deal.cards, episode.stream, episode.dealt)

    choice = sample_rule_set(episode.stream, episode.dealt, openings or len(rule_options))
    for _ in range(choice if openings else 0):  # skip to the chosen opening
        at += 2 + pool[at + 1]
    episode.rule_set = pool[at] if openings else choice
    episode.options = rule_options[episode.rule_set]
    episode.dealt += 1
    episode.replies = 0

    position, deal, rules = episode.position, episode.deal, episode.options.rules
    start_game(position, deal, rules)
    if openings:
        episode.opening = pool[at + 1]
        for index in range(episode.opening):
            log[index, 1] = pool[at + 2 + index]
            play(position, deal, rules, np.int64(pool[at + 2 + index]))  # type: ignore[arg-type]
    else:
        episode.opening = episode.options.look_draws
        for index in range(episode.opening):
            log[index, 1] = DRAW
        if episode.opening:
            mark_stock_seen(position, deal, rules)
    begin(episode, history)


@kernel
def begin(episode: EpisodeState, history: Array) -> None:
    """Start an episode at `episode.position`: clear its counters and compute its mask."""
    episode.ending = PLAYING
    episode.illegal = episode.truncated = False
    episode.steps = episode.stall = episode.history_length = 0
    episode.home_high = count(episode.position.home)
    _update_mask(episode, history)


@kernel
def take_action(episode: EpisodeState, history: Array, log: Array, action: int, move: int) -> float:
    """Log an action, take its step, and return the reward. A finished episode does not change.

    `move` is what the encoding's `move_of` gives. If it is negative, the action was masked and
    `~move` is played in its place.
    """
    if episode.ending != PLAYING:
        episode.illegal = False
        return 0.0
    entry, played = log[np.uint64(episode.opening + episode.steps)], max(move, ~move)
    had_no_move = episode.no_move
    reward = step(episode, history, played)
    entry[0], entry[1] = action, NOTHING if episode.illegal or had_no_move else played
    episode.illegal |= move < 0
    episode.actions_taken += 1
    episode.actions_masked += episode.illegal
    return reward


@kernel
def step(episode: EpisodeState, history: Array, move: int) -> float:
    """Play a move in an episode that has not ended, and return the reward.

    A masked move counts as a step, and changes nothing else.
    """
    position, options = episode.position, episode.options
    reserve, talon, home = position.reserve, position.talon, count(position.home)
    episode.steps += 1
    episode.stall += 1
    episode.illegal = not is_unmasked(episode, move)
    reward = 0.0
    if _was_played(episode):
        play(position, episode.deal, options.rules, move)
        now_home = count(position.home)
        if position.reserve != reserve or position.talon != talon:
            # No earlier position can come again, so the history starts afresh.
            episode.stall = episode.history_length = 0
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
        _update_mask(episode, history)
    _update_ending(episode)
    return reward


@inline
def is_unmasked(episode: EpisodeState, move: int) -> bool:
    """Whether the action mask allows this move."""
    if move == DRAW:
        return episode.draw_unmasked
    return has(episode.unmasked[destination_of(move)], card_of(move))


@inline
def _was_played(episode: EpisodeState) -> bool:
    """Whether the step in progress plays a move. With no legal move, `draw` only ends the game."""
    return not (episode.illegal or episode.no_move)


@inline
def playable_cards(episode: EpisodeState) -> int:
    """The set of cards for which the mask allows some move."""
    unmasked = episode.unmasked
    return int(unmasked[0] | unmasked[1] | unmasked[2] | unmasked[3])


@inline
def _update_mask(episode: EpisodeState, history: Array) -> None:
    """Compute the legal moves and the action mask of the episode's position."""
    position, options = episode.position, episode.options
    moves = card_moves(position, episode.deal, options.rules, options.reach)
    for destination in range(DESTINATIONS):
        episode.legal[destination] = episode.unmasked[destination] = moves[destination]
    episode.first_slots = 0
    may_draw = can_draw(position) and not options.reach
    episode.no_move = not (may_draw or movable(moves))
    episode.draw_unmasked = may_draw or episode.no_move  # a mask is never empty
    if options.mask_repeats:
        _mask_repeats(episode, history)


@inline
def _mask_repeats(episode: EpisodeState, history: Array) -> None:
    """Mask the moves that lead back to a position in the history, and add this position to it."""
    now_low, now_high = _position_key(episode.position)
    repeats = moves_back(history, episode.history_length, now_low, now_high)
    for destination in range(DESTINATIONS):
        episode.unmasked[destination] &= ~repeats[destination]
    length = np.uint64(episode.history_length)
    history[length, 0], history[length, 1] = now_low, now_high
    episode.history_length += 1
    if not (episode.draw_unmasked or playable_cards(episode)):  # a mask is never empty
        for destination in range(DESTINATIONS):
            episode.unmasked[destination] = episode.legal[destination]


@inline
def _position_key(position: Position) -> tuple[int, int]:
    """Two words that tell a position from the others of its history.

    Bit `card` of the two words says where a card lies: (0, 0) outside the columns, (1, 0) on its
    straight host, (0, 1) on its crossed host and (1, 1) at the bottom of a column. The bits above
    the cards hold the size of the waste and the passes left.
    """
    low, high = tableau(position) & ~position.crossed, position.crossed | position.bottoms
    return low | position.waste << CARDS, high | position.passes_left << CARDS


@inline
def _update_ending(episode: EpisodeState) -> None:
    """Set `ending` and `truncated` after a step."""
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
    if is_terminated(episode):  # a finished game's mask holds `draw` alone
        episode.draw_unmasked = True
        for destination in range(DESTINATIONS):
            episode.unmasked[destination] = 0


@inline
def is_terminated(episode: EpisodeState) -> bool:
    """Whether the game has ended for any reason but the step limit."""
    return PLAYING < episode.ending < TRUNCATED


@inline
def _sees_dead_end(episode: EpisodeState) -> bool:
    """Whether the cards that the view knows prove that no more progress is possible."""
    position, deal, rules = episode.position, episode.deal, episode.options.rules
    if playable_cards(episode) & ~(tableau(position) | position.home):  # a move makes progress
        return False
    unplaced = unknown_cards(position, deal, rules, episode.options.view_index)
    if not can_detect_dead_end(position, deal, rules, unplaced):
        return False
    return is_dead_end(position, deal, rules, episode.home_high)
