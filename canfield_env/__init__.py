"""Canfield solitaire for reinforcement learning. Importing this registers the environments."""

from typing import TYPE_CHECKING

import gymnasium
import lazy_loader

from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules

if TYPE_CHECKING:
    from canfield_env.envs.encodings.card_features import CardRow, Global
    from canfield_env.game.game import Game
    from canfield_env.solver.solving import Solution, solve

__all__ = ["CanfieldError", "CardRow", "Game", "Global", "Rules", "Solution", "solve"]

# These import numba, which takes longer than all the rest.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "envs.encodings.card_features": ["CardRow", "Global"],
        "game.game": ["Game"],
        "solver.solving": ["Solution", "solve"],
    },
)

for _id, _rules in (("Canfield-v0", "standard"), ("CanfieldStrict-v0", "strict")):
    gymnasium.register(
        _id,
        entry_point="canfield_env.envs.single:CanfieldEnv",
        vector_entry_point="canfield_env.envs.vector:CanfieldVectorEnv",
        kwargs={"rules": _rules},
    )
