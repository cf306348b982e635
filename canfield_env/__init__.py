"""Canfield solitaire for reinforcement learning. Importing this registers the environments."""

from typing import TYPE_CHECKING

import gymnasium
import lazy_loader

from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules

if TYPE_CHECKING:
    from canfield_env.deals.streams import load_deals
    from canfield_env.envs.encodings.card_features import CardRow, Global
    from canfield_env.envs.encodings.move_features import MoveGlobal, MoveRow
    from canfield_env.game.game import Game
    from canfield_env.solver.solving import Solution, solve

__all__ = [
    "CanfieldError",
    "CardRow",
    "Game",
    "Global",
    "MoveGlobal",
    "MoveRow",
    "Rules",
    "Solution",
    "load_deals",
    "solve",
]

# These import numba, which takes longer than all the rest.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "envs.encodings.card_features": ["CardRow", "Global"],
        "envs.encodings.move_features": ["MoveGlobal", "MoveRow"],
        "deals.streams": ["load_deals"],
        "game.game": ["Game"],
        "solver.solving": ["Solution", "solve"],
    },
)

for _id, _options in {
    "Canfield-v0": {"rules": "standard"},
    "CanfieldStrict-v0": {"rules": "strict"},
    "CanfieldMoves-v0": {"rules": "standard", "encoding": "moves"},
}.items():
    gymnasium.register(
        _id,
        entry_point="canfield_env.envs.single:CanfieldEnv",
        vector_entry_point="canfield_env.envs.vector:CanfieldVectorEnv",
        kwargs=_options,
    )
