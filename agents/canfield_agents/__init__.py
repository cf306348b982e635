"""Canfield players: baselines, the card network, shipped weights and the planner."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from canfield_agents.chat import ChatAgent
    from canfield_agents.loading import load_agent
    from canfield_agents.lstm_policy import MaskedLstmPolicy
    from canfield_agents.network.inputs import CardFeatures, card_features
    from canfield_agents.network.module import CardNetwork
    from canfield_agents.network.recurrent import RecurrentCardNetwork
    from canfield_agents.policy import CardPolicy
    from canfield_agents.protocol import Agent, Turn
    from canfield_agents.suggestions import suggest

__all__ = [
    "Agent",
    "CardFeatures",
    "CardNetwork",
    "CardPolicy",
    "ChatAgent",
    "MaskedLstmPolicy",
    "RecurrentCardNetwork",
    "Turn",
    "card_features",
    "load_agent",
    "suggest",
]

# Imported on first use, so that only the network needs torch.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "chat": ["ChatAgent"],
        "loading": ["load_agent"],
        "lstm_policy": ["MaskedLstmPolicy"],
        "network.inputs": ["CardFeatures", "card_features"],
        "network.module": ["CardNetwork"],
        "network.recurrent": ["RecurrentCardNetwork"],
        "policy": ["CardPolicy"],
        "protocol": ["Agent", "Turn"],
        "suggestions": ["suggest"],
    },
)
