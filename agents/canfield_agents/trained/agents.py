"""A trained policy as an agent. The card network needs no torch."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.arrays import Network
from canfield_agents.network.cpu.forward import predict
from canfield_agents.protocol import Turn
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


class PolicyAgent:
    """Our own policies play through this, so that their games do not depend on the batch.

    Args:
        logits: From observations and masks.
        settings: The games that it learned in.
        reads_any_length: Whether it takes observations both with `ExtraGlobal` and without.
    """

    def __init__(
        self,
        logits: Callable[[Array, Array], Array],
        settings: Settings,
        reads_any_length: bool = False,
    ) -> None:
        self._logits = logits
        self.rules, self.view, self.stock = settings.rules_as_given, settings.view, settings.stock
        self.repeats, self.encoding = settings.repeats, settings.encoding
        self.env_options = {} if reads_any_length else {"extended": settings.extended}

    def act(self, turn: Turn) -> NDArray[np.intp]:
        rows = np.flatnonzero(turn.masks.sum(axis=1) > 1)
        actions: NDArray[np.intp] = turn.masks.argmax(axis=1)
        if len(rows):
            logits = self._logits(turn.observations[rows], turn.masks[rows])
            actions[rows] = choose_actions(logits, turn, rows)
        return actions


def choose_actions(
    logits: Array, turn: Turn, rows: Array | slice = slice(None)
) -> NDArray[np.intp]:
    """The best or a sampled action on offer, for these rows of the turn."""
    logits = np.where(turn.masks[rows], logits, -np.inf)
    if not np.isfinite(logits.max(axis=1)).all():
        raise CanfieldError("the policy's logits are NaN or infinite")
    return logits.argmax(axis=1) if turn.deterministic else _sampled(logits, turn.seeds()[rows])


def network_agent(network: Network, settings: Settings) -> PolicyAgent:
    return PolicyAgent(partial(_card_logits, network), settings, reads_any_length=True)


def _card_logits(network: Network, observations: Array, masks: Array) -> Array:
    return predict(network, observations, masks)[0]


def _sampled(logits: Array, bits: NDArray[np.uint64]) -> NDArray[np.intp]:
    running = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    # A threshold in (0, total] can never pick an action whose chance is zero.
    threshold = (bits + 1.0) / 2.0**64 * running[:, -1]
    drawn: NDArray[np.intp] = (running >= threshold[:, None]).argmax(axis=1)
    return drawn
