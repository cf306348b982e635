"""Letting weights for the stock mode `reach` play under `press`.

Nothing is kept from one step to the next, and nothing is used but the observation and the mask.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.arrays import Network
from canfield_agents.network.cpu.forward import predict
from canfield_agents.network.features import Observation, overall
from canfield_agents.network.graph import MASKED_LOGIT, Rows
from canfield_agents.network.plans.decoding import decode
from canfield_env.engine.actions import DESTINATIONS, DRAW
from canfield_env.engine.knowledge import MEMORY
from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.card_features import (
    GLOBALS_AT,
    CardRow,
    Global,
)
from canfield_env.envs.encodings.cards import observe, read_rules
from canfield_env.envs.episode import EpisodeState, begin
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array

Masks = NDArray[np.bool_]

LAST_RESORT = -1e4  # a logit below any of the network's, and above that of a masked action
_CARDS_TURNED_PER_MOVE = 12  # roughly


class InReach(NamedTuple):
    """Positions of the stock mode `press`, as `reach` would show them."""

    observations: Observation
    masks: Masks
    later: Masks
    """The moves that must wait for a press."""
    must_look: Masks
    """The rows in which some of the stock is still unknown. They are left as they were."""


def card_rows(observations: Array) -> Array:
    """A view of shape (..., 52, features)."""
    return observations[..., :GLOBALS_AT].reshape(*observations.shape[:-1], CARDS, -1)


def in_reach(observations: Observation, masks: Masks) -> InReach:
    episodes = EpisodeState.array(1)
    episodes["options"]["reach"], episodes["options"]["view_index"] = True, MEMORY
    shown, offered = observations.copy(), np.zeros(masks.shape, np.int8)
    _observe_in_reach(shown, offered, episodes, np.zeros((1, 2), np.int64))
    cards = card_rows(observations)
    buried = (cards[..., CardRow.PLACE] > 0) & (cards[..., CardRow.TOP] == 0)
    later = np.zeros_like(masks)
    later[:, :DRAW] = (offered[:, :DRAW] > 0) & buried.repeat(DESTINATIONS, axis=1)
    return InReach(shown, masks | later, later, ~offered.any(axis=1) & masks[:, DRAW])


def pressing_logits(network: Network, observations: Observation, masks: Masks) -> Rows:
    """Weights for `reach` look through the stock, and then press until their move's card is up."""
    reach = in_reach(observations, masks)
    logits = predict(network, reach.observations, reach.masks)[0]
    logits[:, DRAW] = logits.max(axis=1, where=reach.later, initial=LAST_RESORT)
    logits[reach.must_look, DRAW] = -LAST_RESORT
    logits[~masks] = MASKED_LOGIT
    return logits


@kernel
def _observe_in_reach(
    observations: Observation, masks: Array, episodes: Array, history: Array
) -> None:
    episode: EpisodeState = episodes[0]
    position, rules = episode.position, episode.options.rules
    for row in range(len(observations)):
        read_rules(observations[row], position, episode.deal, rules)
        if decode(observations[row], position, episode.deal, False):
            # All the steps of a pass must look alike, or the choice could change at every press.
            if position.waste % rules.draw == 0 or position.waste == count(position.talon):
                position.waste = 0
            begin(episode, history)
            # The stall count keeps a policy from going in circles, but here it includes presses.
            stall = overall(observations[row], Global.STALL)
            episode.stall = stall * rules.draw // _CARDS_TURNED_PER_MOVE
            observe(episode, observations[row], masks[row])
