"""Canfield players: baselines, the card network, shipped weights and the planner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from canfield_agents.loading import load_agent
    from canfield_agents.policy import CardPolicy
    from canfield_agents.protocol import Agent, Turn

__all__ = ["Agent", "CardPolicy", "Turn", "load_agent"]

_MODULE_OF = {
    "Agent": "protocol",
    "Turn": "protocol",
    "CardPolicy": "policy",
    "load_agent": "loading",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that only the network needs torch."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
