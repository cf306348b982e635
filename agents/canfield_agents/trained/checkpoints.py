"""Weights on disk: one safetensors file, whose header says what they are for. No pickle."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from canfield_agents.network.arrays import Network, aligned_copy, size_of, weight_shapes
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.files import check_format, parse_json, write_atomically
from canfield_env.jit.structs import Array

FORMAT = 1
MAX_BYTES = 2**33
BEST = "best.safetensors"
LAST = "last.safetensors"

_HEADER_KEY = "canfield"
_STATE_PREFIX = "state."
_GAME_KEYS = ("rules", "view", "stock", "repeats")


@dataclass(frozen=True)
class Weights:
    """A policy's `state_dict`, the story of its training and, in a checkpoint, the trainer's state.

    `about["config"]` is the resolved recipe.
    """

    path: Path
    tensors: dict[str, Array]
    about: dict[str, Any]
    state: dict[str, Array] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.about["config"])

    def settings(self) -> Settings:
        """The game that these weights were trained on, with the usual stall limit."""
        return Settings.choose(**{key: self.config[key] for key in _GAME_KEYS})

    def network(self) -> Network:
        """The weights of a card network, for its kernels."""
        network = Network(*(aligned_copy(self.tensors[f"network.{n}"]) for n in Network._fields))
        if tuple(array.shape for array in network) != weight_shapes(*size_of(network)):
            raise CanfieldError(f"{self.path}: its arrays do not fit this version's card network")
        return network

    def write(self) -> None:
        arrays = self.tensors | {_STATE_PREFIX + name: each for name, each in self.state.items()}
        arrays = {name: np.require(each, requirements="C") for name, each in arrays.items()}
        about = json.dumps(self.about)
        header = {"format": FORMAT, "sha256": _digest(arrays, about), "about": about}
        content = safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header)})
        write_atomically(self.path, content)


def read_weights(path: Path) -> Weights:
    header, arrays = _read(path)
    try:
        check_format(header.get("format"), FORMAT, "it")
        if header.get("sha256") != _digest(arrays, str(header.get("about"))):
            raise CanfieldError("it is damaged: its contents do not match their checksum")
    except CanfieldError as error:
        raise CanfieldError(f"{path}: {error}") from None
    state = {
        name.removeprefix(_STATE_PREFIX): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(_STATE_PREFIX)
    }
    return Weights(path, arrays, parse_json(header["about"], path, 1), state)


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
    except safetensors.SafetensorError as error:
        raise CanfieldError(f"{path} is cut short, or is no safetensors file: {error}") from None
    except OSError as error:
        raise CanfieldError(f"cannot read {path}: {error.strerror or error}") from None


def _digest(arrays: dict[str, Array], about: str) -> str:
    digest = hashlib.sha256(about.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
