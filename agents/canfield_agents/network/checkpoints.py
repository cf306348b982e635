"""Weights on disk: one safetensors file, whose header says what they are for. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from canfield_agents.network.arrays import Network, aligned_copy, weight_shapes
from canfield_agents.network.features import RULE_EMBEDDINGS
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.io import check_format, parse_json, write_atomically
from canfield_env.jit.structs import Array
from canfield_env.rules import stored_rules

FORMAT = 2
"""Format 1 differs only in how a checkpoint holds its games."""
MAX_BYTES = 2**33
BEST = "best.safetensors"
LAST = "last.safetensors"

_HEADER_KEY = "canfield"
_STATE_PREFIX = "state."
_GAME_KEYS = ("rules", "view", "stock", "repeats", "encoding")
# The values of the keys that the configs of release 0.1.0 did not have.
ADDED_KEYS = {
    "encoding": "cards",
    "activation": "tanh",
    "policy_kwargs": {},
    "critic_view": "none",
    "adjudicate_at": 0.0,
    "plan_features": False,
    "deals": "any",
    "reward": "progress",
    "slot_prior": 0.0,
    "solver_weight": [0.0],
}


@dataclass(frozen=True)
class Weights:
    """A policy's `state_dict`, the story of its training and, in a checkpoint, the trainer's state.

    `about["config"]` is the resolved recipe.
    """

    path: Path
    tensors: dict[str, Array]
    about: dict[str, Any]
    state: dict[str, Array] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def config(self) -> dict[str, Any]:
        return ADDED_KEYS | dict(self.about["config"])

    def settings(self) -> Settings:
        """The game that these weights were trained on, with the usual stall limit."""
        return game_of(self.config)

    def network(self) -> Network:
        """The weights of a card network, for its kernels."""
        if self.config["policy"] != "cards":
            raise CanfieldError(f"{self.path} holds no card network, but {self.config['policy']!r}")
        matrices, vectors, slope = (
            self.tensors.get(f"network.{name}", np.zeros(())) for name in Network._fields
        )
        size = self.config["width"], self.config["layers"], self.config["plan_features"] is True
        known = [weight_shapes(*size, rule_features) for rule_features in (True, False)]
        if (matrices.shape, vectors.shape) not in known or slope.shape or not 0 <= slope <= 1:
            raise CanfieldError(f"{self.path}: its arrays do not fit the network of its config")
        return Network(aligned_copy(matrices), aligned_copy(vectors), float(slope))

    def extended(self, plan_features: bool = False) -> "Weights":
        """The same play, with zero vectors for the rules, and any `plan_features`, to learn."""
        if self.config["policy"] != "cards":
            return self
        vectors, had_plans = self.network().vectors, self.config["plan_features"] is True
        size = self.config["width"], self.config["layers"]
        before_rules = weight_shapes(*size, had_plans, rule_features=False)[1][0]
        longer = np.zeros(weight_shapes(*size, had_plans or plan_features)[1], np.float32)
        longer[:before_rules] = vectors[:before_rules]
        if len(vectors) > before_rules:
            longer[-RULE_EMBEDDINGS:] = vectors[-RULE_EMBEDDINGS:]
        config = self.config | {"plan_features": had_plans or plan_features}
        tensors = self.tensors | {"network.vectors": longer}
        return replace(self, tensors=tensors, about=self.about | {"config": config})

    def write(self) -> None:
        arrays = self.tensors | {_STATE_PREFIX + name: each for name, each in self.state.items()}
        arrays = {name: np.require(each, requirements="C") for name, each in arrays.items()}
        about = json.dumps(self.about)
        header = {"format": FORMAT, "sha256": _digest(arrays, about), "about": about}
        content = safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header)})
        write_atomically(self.path, content)


def game_of(config: Mapping[str, Any]) -> Settings:
    options = {key: config[key] for key in _GAME_KEYS if key in config}
    stored = options.pop("rules", "standard")
    rule_sets = [stored_rules(each) for each in (stored if isinstance(stored, list) else [stored])]
    return Settings.choose(rule_sets, **options)


def read_weights(path: Path) -> Weights:
    header, arrays = _read(path)
    with blamed_on(path):
        version = check_format(header.get("format"), FORMAT, "it")
        if header.get("sha256") != _digest(arrays, str(header.get("about"))):
            raise CanfieldError("it is damaged: its contents do not match their checksum")
    about = parse_json(str(header["about"]), path, 1)
    state = {
        name.removeprefix(_STATE_PREFIX): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(_STATE_PREFIX)
    }
    with blamed_on(path):
        config = about.get("config")
        if not (isinstance(config, dict) and config.keys() >= {"policy", "width", "layers"}):
            raise CanfieldError("it does not say what network it holds")
        if not (
            isinstance(config["policy"], str) and isinstance(config.get("policy_kwargs", {}), dict)
        ):
            raise CanfieldError("its policy is not text, or its policy_kwargs are no table")
        game_of(config)
        check_numbers(arrays)
    return Weights(path, arrays, about, state, version)


def check_numbers(arrays: Mapping[str, Array]) -> None:
    """Only minus infinity may be meant, as in an attention mask."""
    for name, array in arrays.items():
        if not (array < np.inf).all():
            raise CanfieldError(f"the weights {name} hold NaN or infinity; did training diverge?")


def weights_of_run(folder: Path) -> Weights:
    """A run's best weights, or its last where none has been validated yet."""
    for name in (BEST, LAST):
        if (folder / name).exists():
            return read_weights(folder / name)
    raise CanfieldError(f"{folder} is not the folder of a trained run: it has no {BEST}")


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise CanfieldError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
        with safetensors.safe_open(path, "numpy") as file:
            header = (file.metadata() or {}).get(_HEADER_KEY)
            if header is None:
                raise CanfieldError(f"{path} holds weights, but not those of `canfield train`")
            names = file.keys()
            return parse_json(header, path, 1), {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, TypeError) as error:  # the second for a dtype NumPy lacks
        raise CanfieldError(f"{path} is cut short, or is no safetensors file: {error}") from None
    except OSError as error:
        raise CanfieldError(f"cannot read {path}: {error.strerror or error}") from None


def _digest(arrays: dict[str, Array], about: str) -> str:
    digest = hashlib.sha256(about.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
