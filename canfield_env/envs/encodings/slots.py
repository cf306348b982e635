"""Which move is in which slot of the `moves` encoding."""

import numpy as np

from canfield_env.engine.actions import DRAW, HOME, MOST_MOVES, SPACE, action_for
from canfield_env.engine.legal import fits_home
from canfield_env.engine.pack import CROSSED, STRAIGHT, other_colour, rank_above
from canfield_env.engine.state import cards_on, reserve_top, tableau, talon_cards
from canfield_env.engine.stock import last_in_talon
from canfield_env.envs.encodings.move_features import DRAW_SLOT
from canfield_env.envs.encodings.scratch import stack_array
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.bits import below, count, lowest
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.structs import Array

new_slots = stack_array(np.uint8, MOST_MOVES + 1)  # `_add` writes one past the last
_KEPT_SLOTS = 7


@inline
def count_moves(episode: EpisodeState) -> int:
    offered = episode.offered
    return count(offered[0]) + count(offered[1]) + count(offered[2]) + count(offered[3])


@kernel
def list_moves(episode: EpisodeState, slots: Array) -> None:
    """Put the card moves on offer in `slots`, kind by kind. It needs room for one more."""
    position, deal, offered = episode.position, episode.deal, episode.offered
    talon, heads = talon_cards(position, deal), position.bottoms
    lying = tableau(position) & ~heads
    freeing = lying & cards_on(position, fits_home(position.home))
    hosting = rank_above(other_colour(heads))
    to_host, to_space = talon & (offered[STRAIGHT] | offered[CROSSED]), talon & offered[SPACE]

    filled = _add(episode, slots, 0, reserve_top(position, deal), HOME, SPACE)
    filled = _add(episode, slots, filled, heads, HOME, CROSSED)
    filled = _add(episode, slots, filled, lying, HOME, HOME)
    filled = _add_from_talon(episode, slots, filled, talon & offered[HOME], HOME, HOME)
    filled = _add(episode, slots, filled, freeing, STRAIGHT, SPACE)
    filled = _add_from_talon(episode, slots, filled, to_host, STRAIGHT, CROSSED)
    filled = _add_from_talon(episode, slots, filled, to_space & hosting, SPACE, SPACE)
    filled = _add(episode, slots, filled, lying & ~freeing, STRAIGHT, CROSSED)
    filled = _add(episode, slots, filled, position.home, STRAIGHT, CROSSED)
    filled = _add_from_talon(episode, slots, filled, to_space & ~hosting, SPACE, SPACE)
    _add(episode, slots, filled, lying & ~freeing | position.home, SPACE, SPACE)


@inline
def _add(
    episode: EpisodeState, slots: Array, filled: int, cards: int, first: int, last: int
) -> int:
    """List the moves of `cards` to the destinations from `first` to `last`."""
    for destination in range(first, last + 1):
        moving = cards & episode.offered[destination]
        # Whether there is a first move would seldom be predicted, so it is written either way.
        slots[np.uint64(filled)] = action_for(lowest(moving), destination)
        filled += moving != 0
        moving &= moving - 1
        while moving:
            slots[np.uint64(filled)] = action_for(lowest(moving), destination)
            filled += 1
            moving &= moving - 1
    return filled


@inline
def _add_from_talon(
    episode: EpisodeState, slots: Array, filled: int, cards: int, first: int, last: int
) -> int:
    """The latest goes first, as taking it shifts the fewest others."""
    while cards:
        card = last_in_talon(cards, episode.deal)
        filled = _add(episode, slots, filled, card, first, last)
        cards ^= card
    return filled


@inline
def keep_first_slots(episode: EpisodeState, slots: Array) -> None:
    """So that `move_of` seldom has to list the moves again."""
    kept = 0
    for slot in range(_KEPT_SLOTS):
        kept |= int(np.int64(slots[slot])) << 8 * slot
    episode.first_slots = kept & below(8 * min(count_moves(episode), _KEPT_SLOTS))


@inline
def move_of(episode: EpisodeState, action: int) -> int:
    filled = count_moves(episode)
    if action == DRAW_SLOT and episode.draw_offered:
        return DRAW
    if filled == 0:
        return ~DRAW
    slot = action if action < filled else 0
    if episode.first_slots and slot < _KEPT_SLOTS:
        move = episode.first_slots >> 8 * slot & 255
    else:
        slots = new_slots()
        list_moves(episode, slots)
        move = int(np.int64(slots[np.uint64(slot)]))
    return move if action < filled else ~move


def action_of(episode: EpisodeState, move: int) -> int:
    if move == DRAW:
        return DRAW_SLOT if episode.draw_offered else -1
    slots = np.empty(MOST_MOVES + 1, np.uint8)
    list_moves(episode, slots)
    listed = slots[: sum(cards.bit_count() for cards in episode.offered.tolist())].tolist()
    return listed.index(move) if move in listed else -1
