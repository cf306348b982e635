"""Canfield solitaire for reinforcement learning. Importing this registers the environments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules

if TYPE_CHECKING:
    from canfield_env.envs.encodings.card_features import CardRow, Global
    from canfield_env.game.game import Game
    from canfield_env.solver.solving import Solution, solve

__all__ = ["CanfieldError", "CardRow", "Game", "Global", "Rules", "Solution", "solve"]

# These import numba, which takes longer than all the rest.
_HOMES = {
    "CardRow": "canfield_env.envs.encodings.card_features",
    "Global": "canfield_env.envs.encodings.card_features",
    "Game": "canfield_env.game.game",
    "Solution": "canfield_env.solver.solving",
    "solve": "canfield_env.solver.solving",
}

for _id, _rules in (("Canfield-v0", "standard"), ("CanfieldStrict-v0", "strict")):
    gymnasium.register(
        _id,
        entry_point="canfield_env.envs.single:CanfieldEnv",
        vector_entry_point="canfield_env.envs.vector:CanfieldVectorEnv",
        kwargs={"rules": _rules},
    )


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
