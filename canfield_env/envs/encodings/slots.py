"""Which move is in which slot of the `moves` encoding."""

import numpy as np

from canfield_env.engine.actions import DRAW, HOME, SPACE, action_for
from canfield_env.engine.legal import fits_home
from canfield_env.engine.pack import CROSSED, STRAIGHT, other_colour, rank_above
from canfield_env.engine.state import cards_on, reserve_top, tableau, talon_cards
from canfield_env.engine.stock import last_in_talon
from canfield_env.envs.encodings.move_features import DRAW_SLOT
from canfield_env.envs.encodings.scratch import Scratch, new_scratch
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.bits import lowest
from canfield_env.jit.compiler import inline, kernel


@kernel
def list_moves(episode: EpisodeState, scratch: Scratch) -> int:
    """Put the card moves on offer in `scratch.slots`, kind by kind. Returns how many there are."""
    position, deal, offered = episode.position, episode.deal, episode.offered
    talon, heads = talon_cards(position, deal), position.bottoms
    lying = tableau(position) & ~heads
    freeing = lying & cards_on(position, fits_home(position.home))
    hosting = rank_above(other_colour(heads))
    to_host, to_space = talon & (offered[STRAIGHT] | offered[CROSSED]), talon & offered[SPACE]

    filled = _add(episode, scratch, 0, reserve_top(position, deal), HOME, SPACE)
    filled = _add(episode, scratch, filled, heads, HOME, CROSSED)
    filled = _add(episode, scratch, filled, lying, HOME, HOME)
    filled = _add_from_talon(episode, scratch, filled, talon & offered[HOME], HOME, HOME)
    filled = _add(episode, scratch, filled, freeing, STRAIGHT, SPACE)
    filled = _add_from_talon(episode, scratch, filled, to_host, STRAIGHT, CROSSED)
    filled = _add_from_talon(episode, scratch, filled, to_space & hosting, SPACE, SPACE)
    filled = _add(episode, scratch, filled, lying & ~freeing, STRAIGHT, CROSSED)
    filled = _add(episode, scratch, filled, position.home, STRAIGHT, CROSSED)
    filled = _add_from_talon(episode, scratch, filled, to_space & ~hosting, SPACE, SPACE)
    return _add(episode, scratch, filled, lying & ~freeing | position.home, SPACE, SPACE)


@inline
def _add(
    episode: EpisodeState, scratch: Scratch, filled: int, cards: int, first: int, last: int
) -> int:
    """List the moves of `cards` to the destinations from `first` to `last`."""
    for destination in range(first, last + 1):
        moving = cards & episode.offered[destination]
        while moving:
            scratch.slots[filled] = action_for(lowest(moving), destination)
            filled += 1
            moving &= moving - 1
    return filled


@inline
def _add_from_talon(
    episode: EpisodeState, scratch: Scratch, filled: int, cards: int, first: int, last: int
) -> int:
    """The latest goes first, as taking it shifts the fewest others."""
    while cards:
        card = last_in_talon(cards, episode.deal)
        filled = _add(episode, scratch, filled, card, first, last)
        cards ^= card
    return filled


@inline
def move_of(episode: EpisodeState, action: int) -> int:
    scratch = new_scratch()
    filled = list_moves(episode, scratch)
    if action < filled:
        return int(np.int64(scratch.slots[action]))
    if action == DRAW_SLOT and episode.draw_offered:
        return DRAW
    return ~int(np.int64(scratch.slots[0])) if filled else ~DRAW


def action_of(episode: EpisodeState, move: int) -> int:
    if move == DRAW:
        return DRAW_SLOT if episode.draw_offered else -1
    scratch = Scratch.new()
    listed = scratch.slots[: list_moves(episode, scratch)].tolist()
    return listed.index(move) if move in listed else -1
