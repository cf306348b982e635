"""A trained policy as an agent. The card network needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.arrays import Network, make_scratch
from canfield_agents.network.cpu.forward import forward_all, no_cards
from canfield_agents.protocol import Turn
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


class PolicyAgent:
    """Every policy plays through this, so that the same weights score the same by any route."""

    def __init__(self, policy: "Policy", settings: Settings) -> None:
        self._policy = policy
        self.rules, self.view, self.stock = settings.rules, settings.view, settings.stock
        self.repeats, self.encoding = settings.repeats, settings.encoding

    def act(self, turn: Turn) -> NDArray[np.intp]:
        policy, rows = self._policy, np.flatnonzero(turn.masks.sum(axis=1) > 1)
        actions: NDArray[np.intp] = turn.masks.argmax(axis=1)
        if len(rows) == 0:
            return actions
        masks = turn.masks[rows]
        logits = policy.logits(turn.observations[rows], masks)
        # Under `moves`, a policy that learned with no mask relies on what an empty slot does.
        if policy.masked or turn.encoding != "moves":
            logits = np.where(masks, logits, -np.inf)
        if not np.isfinite(logits.max(axis=1)).all():
            raise CanfieldError("the policy's logits are NaN or infinite")
        best = turn.deterministic or not policy.stochastic
        chosen = logits.argmax(axis=1) if best else _sampled(logits, turn.seeds()[rows])
        actions[rows] = np.where(turn.masks[rows, chosen], chosen, actions[rows])
        return actions


@dataclass(frozen=True)
class Policy:
    logits: Callable[[Array, Array], Array]
    """From observations and masks. A DQN gives its action values."""
    masked: bool = True
    """Whether it learned under the mask."""
    stochastic: bool = True


def network_agent(network: Network, settings: Settings) -> PolicyAgent:
    return PolicyAgent(Policy(partial(_card_logits, network)), settings)


def _card_logits(network: Network, observations: Array, masks: Array) -> Array:
    logits, values = np.empty(masks.shape, np.float32), np.empty(len(masks), np.float32)
    scratch, cards = make_scratch(network), no_cards(network, len(masks))
    forward_all(network, observations, masks, scratch, logits, values, cards)
    return logits


def _sampled(logits: Array, bits: NDArray[np.uint64]) -> NDArray[np.intp]:
    running = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    # A threshold in (0, total] can never pick an action whose chance is zero.
    threshold = (bits + 1.0) / 2.0**64 * running[:, -1]
    drawn: NDArray[np.intp] = (running >= threshold[:, None]).argmax(axis=1)
    return drawn
