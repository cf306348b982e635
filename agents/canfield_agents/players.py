"""Choosing actions from a policy's logits. The card network plays through this without torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.kernels import predict
from canfield_agents.network.spec import Network
from canfield_agents.protocol import Turn
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


@dataclass(frozen=True)
class PolicyPlayer:
    """Plays by a function from observations and masks to logits. Forced moves skip the function."""

    logits: Callable[[Array, Array], Array]

    def act(self, turn: Turn) -> NDArray[np.intp]:
        rows = np.flatnonzero(turn.masks.sum(axis=1) > 1)
        actions: NDArray[np.intp] = turn.masks.argmax(axis=1)
        if len(rows):
            logits = self.logits(turn.observations[rows], turn.masks[rows])
            actions[rows] = choose_actions(logits, turn, rows)
        return actions


def network_player(network: Network) -> PolicyPlayer:
    """The player of a card network's compiled forward pass."""
    return PolicyPlayer(partial(_card_logits, network))


def choose_actions(
    logits: Array, turn: Turn, rows: Array | slice = slice(None)
) -> NDArray[np.intp]:
    """The best legal action, or a sampled one, for these rows of the turn.

    `logits` has the shape (rows, actions). Samples come from `turn.seeds`, so that a game does not
    depend on which other games are in its batch.
    """
    logits = np.where(turn.masks[rows], logits, -np.inf)
    if not np.isfinite(logits.max(axis=1)).all():
        raise CanfieldError("the policy's logits are NaN or infinite")
    return logits.argmax(axis=1) if turn.deterministic else _sample(logits, turn.seeds()[rows])


def _card_logits(network: Network, observations: Array, masks: Array) -> Array:
    return predict(network, observations, masks)[0]


def _sample(logits: Array, bits: NDArray[np.uint64]) -> NDArray[np.intp]:
    cumulative = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    # A threshold in (0, total] can never pick an action whose probability is zero.
    threshold = (bits + 1.0) / 2.0**64 * cumulative[:, -1]
    actions: NDArray[np.intp] = (cumulative >= threshold[:, None]).argmax(axis=1)
    return actions
