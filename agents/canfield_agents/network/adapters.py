"""Playing the stock mode `press` with weights that were trained under `reach`.

This keeps no state between steps, and uses only the observation and the action mask.
"""

from typing import NamedTuple

import numpy as np

from canfield_agents.network.features import STALL_MARKS
from canfield_agents.network.graph import MASKED_LOGIT, Floats
from canfield_agents.network.observations import (
    Masks,
    Observation,
    card_rows,
    decode,
    global_feature,
)
from canfield_env.engine.actions import DESTINATIONS, DRAW
from canfield_env.engine.knowledge import MEMORY
from canfield_env.envs.encodings.card_features import CardRow, Global
from canfield_env.envs.encodings.cards import observe, read_rules
from canfield_env.envs.episode import EpisodeState, begin
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import kernel
from canfield_env.jit.structs import Array

LAST_RESORT = -1e4  # a logit below any of the network's, and above that of a masked action
CERTAIN = 1e4  # a logit above any of the network's
_CARDS_TURNED_PER_MOVE = 12  # roughly


class ReachBatch(NamedTuple):
    """Positions of the stock mode `press`, as `reach` would show them."""

    observations: Observation
    masks: Masks
    needs_draw: Masks  # (batch, 209): the moves whose card is not on top of the waste yet
    must_look: Masks  # (batch,): the rows left unconverted, as some of the stock is still unknown

    def pressing(self, logits: Floats) -> Floats:
        """Turn these positions' logits, (batch, 209), into those for `press`, in place.

        `draw` is certain while some of the stock is unknown. After that it gets the logit of the
        best move that needs a draw, so the agent draws until that move's card is on top.
        """
        logits[:, DRAW] = logits.max(axis=1, where=self.needs_draw, initial=LAST_RESORT)
        logits[self.must_look, DRAW] = CERTAIN
        logits[self.needs_draw] = MASKED_LOGIT
        return logits


def as_reach(observations: Observation, masks: Masks) -> ReachBatch:
    """Convert a batch of the stock mode `press` to what the same positions show under `reach`."""
    episodes = EpisodeState.array(1)
    episodes["options"]["reach"], episodes["options"]["view_index"] = True, MEMORY
    converted, legal = observations.copy(), np.zeros(masks.shape, np.int8)
    _observe_as_reach(converted, legal, episodes, np.zeros((1, 2), np.int64))
    cards = card_rows(observations)
    buried = (cards[..., CardRow.PLACE] > 0) & (cards[..., CardRow.TOP] == 0)
    needs_draw = np.zeros_like(masks)
    needs_draw[:, :DRAW] = (legal[:, :DRAW] > 0) & buried.repeat(DESTINATIONS, axis=1)
    must_look = ~legal.any(axis=1) & masks[:, DRAW]
    return ReachBatch(converted, masks | needs_draw, needs_draw, must_look)


@kernel
def _observe_as_reach(
    observations: Observation, masks: Array, episodes: Array, history: Array
) -> None:
    """Decode each row and observe it again, in place. A row that cannot be decoded is left."""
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
            stall = global_feature(observations[row], Global.STALL)
            stall = stall * rules.draw // _CARDS_TURNED_PER_MOVE
            for mark in STALL_MARKS:  # all that the network tells apart, so more positions repeat
                episode.stall = mark if stall >= mark else episode.stall
            observe(episode, observations[row], masks[row])
