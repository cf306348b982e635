"""The policy of the agent `ppo`: the best shipped weights for a game, adapted to it."""

from collections.abc import Callable
from functools import partial

from canfield_agents.network.adapters import Masks, pressing_logits
from canfield_agents.network.arrays import Network
from canfield_agents.network.cpu.forward import predict
from canfield_agents.network.features import Observation
from canfield_agents.network.graph import Rows
from canfield_agents.network.shipped import shipped_weights
from canfield_env.envs.settings import Settings


def shipped_logits(settings: Settings) -> Callable[[Observation, Masks], Rows]:
    weights = shipped_weights(settings.rules, settings.view, settings.stock)
    network, learned = weights.network(), weights.settings()
    return partial(_logits if learned.stock == settings.stock else pressing_logits, network)


def _logits(network: Network, observations: Observation, masks: Masks) -> Rows:
    return predict(network, observations, masks)[0]
