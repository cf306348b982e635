"""Trained agents: the shipped `ppo`, a run's folder, and a user's own SB3 model."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.arrays import Network, make_scratch
from canfield_agents.network.cpu.forward import assess_all
from canfield_agents.protocol import Agent, Turn
from canfield_agents.trained.checkpoints import Weights, read_weights, weights_of_run
from canfield_agents.trained.shipped import shipped_weights
from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.settings import Settings
from canfield_env.rules import Rules


class NetworkAgent:
    """Plays the card network's most likely move, with no search. It needs no torch.

    Where repeats are allowed that move could go round in a circle, so it draws from the policy.
    """

    def __init__(self, network: Network, settings: Settings) -> None:
        self.network = network
        self.rules, self.view = settings.rules, settings.view
        self.stock, self.repeats = settings.stock, settings.repeats

    def act(self, turn: Turn) -> NDArray[np.intp]:
        choice = turn.masks.sum(axis=1) > 1
        observations, masks = turn.observations[choice], turn.masks[choice]
        logits = np.empty((len(masks), ACTIONS), np.float32)
        values = np.empty(len(masks), np.float32)
        assess_all(self.network, observations, masks, make_scratch(self.network), logits, values)
        actions: NDArray[np.intp] = turn.masks.argmax(axis=1)
        if self.repeats == "allow":
            actions[choice] = _drawn(logits, turn.seeds()[choice])
        else:
            actions[choice] = logits.argmax(axis=1)
        return actions


def _drawn(logits: NDArray[np.float32], bits: NDArray[np.uint64]) -> NDArray[np.intp]:
    running = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    # A threshold in (0, total] can never pick an action whose chance is zero.
    threshold = (bits + 1.0) / 2.0**64 * running[:, -1]
    drawn: NDArray[np.intp] = (running >= threshold[:, None]).argmax(axis=1)
    return drawn


def shipped_agent(rules: Rules, view: str | None = None, stock: str | None = None) -> Agent:
    return agent_of(shipped_weights(rules, view, stock))


def run_agent(path: Path) -> Agent:
    """The agent of a run's folder, or of one of its `.safetensors` files."""
    return agent_of(weights_of_run(path) if path.is_dir() else read_weights(path))


def agent_of(weights: Weights) -> Agent:
    if weights.config["policy"] == "cards":
        return NetworkAgent(weights.network(), weights.settings())
    from canfield_agents.trained.sb3_models import mlp_agent  # needs torch

    return mlp_agent(weights)


def sb3_agent(path: Path) -> Agent:
    """The agent of a `.zip` that SB3 has saved. SB3 unpickles it, so it must be trusted."""
    from canfield_agents.trained.sb3_models import saved_agent  # needs torch

    return saved_agent(path)
