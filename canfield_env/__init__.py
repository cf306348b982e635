"""Canfield solitaire for reinforcement learning. Importing this registers the environments."""

from typing import TYPE_CHECKING

import gymnasium
import lazy_loader

from canfield_env.errors import CanfieldError
from canfield_env.rules import Rules

if TYPE_CHECKING:
    from canfield_env.deals import load_deals
    from canfield_env.envs.encodings.card_features import CardRow, Global
    from canfield_env.envs.encodings.extras import ExtraGlobal
    from canfield_env.envs.encodings.move_features import MoveGlobal, MoveRow
    from canfield_env.game.game import Game
    from canfield_env.solver.solving import Solution, solve

__version__ = "0.4.0"

__all__ = [
    "CanfieldError",
    "CardRow",
    "ExtraGlobal",
    "Game",
    "Global",
    "MoveGlobal",
    "MoveRow",
    "Rules",
    "Solution",
    "__version__",
    "load_deals",
    "solve",
]

# These are imported on first use, because importing numba is slow.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "envs.encodings.card_features": ["CardRow", "Global"],
        "envs.encodings.extras": ["ExtraGlobal"],
        "envs.encodings.move_features": ["MoveGlobal", "MoveRow"],
        "deals": ["load_deals"],
        "game.game": ["Game"],
        "solver.solving": ["Solution", "solve"],
    },
)

_TABLE_OPTIONS = {"rules": "standard", "stock": "press", "repeats": "allow"}
ENV_IDS = {
    "Canfield-v0": {"rules": "standard"},
    "CanfieldStrict-v0": {"rules": "strict"},
    "CanfieldMoves-v0": {"rules": "standard", "encoding": "moves"},
    "CanfieldDrawOne-v0": {"rules": "draw-one", "encoding": "moves"},
    "CanfieldClassic-v0": {"rules": "classic", "encoding": "moves"},
    "CanfieldRainfall-v0": {"rules": "rainfall", "encoding": "moves"},
    "CanfieldCasino-v0": {"rules": "casino", "encoding": "moves", "reward": "cards"},
    "CanfieldSuperior-v0": {"rules": "superior", "encoding": "moves"},
    "CanfieldTable-v0": _TABLE_OPTIONS | {"view": "table"},
    "CanfieldTableNotes-v0": _TABLE_OPTIONS | {"view": "memory"},
    "CanfieldText-v0": {"rules": "standard"},
    "CanfieldText-v1": {"rules": "standard"},
}
"""The default options of each id."""

# The entry points for `gym.make` and for `gym.make_vec`.
_ARRAY_ENVS = "canfield_env.envs.single:CanfieldEnv", "canfield_env.envs.vector:CanfieldVectorEnv"
_TEXT_ENVS = {
    "CanfieldText-v0": ("canfield_env.envs.text:CanfieldTextEnv", None),
    "CanfieldText-v1": ("canfield_env.envs.text:CanfieldTextEnvV1", None),
}

for _id, _options in ENV_IDS.items():
    _single, _vector = _TEXT_ENVS.get(_id, _ARRAY_ENVS)
    # After a first reset that fails, Gymnasium's passive checker would crash the next step.
    gymnasium.register(
        _id, _single, disable_env_checker=True, kwargs=_options, vector_entry_point=_vector
    )
