"""Weights on disk: reading and writing them, and finding those that come with the package.

A weights file is one safetensors file, whose metadata says what it holds. It has no pickle.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from canfield_agents.migrations import ADDED_KEYS, SPEC_KEY, added_card_tensors
from canfield_agents.network.spec import Network, NetworkSpec, aligned_zeros
from canfield_agents.runs import FILE_NAME, History
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, one_of, prefix_errors, unknown_name
from canfield_env.io import FilePath, check_format, parse_json, write_atomically
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules, rules_from_json

FORMAT = 3
"""Format 3 added the card network's spec, and format 2 changed how a checkpoint holds its games."""
MAX_BYTES = 2**33
BEST = "best.safetensors"
LAST = "last.safetensors"

_HEADER_KEY = "canfield"
_STATE_PREFIX = "state."
_NETWORK_PREFIX = "network."
_GAME_KEYS = ("rules", "view", "stock", "repeats", "encoding")

_FOLDER = files("canfield_agents.network") / "weights"
_SUFFIX = ".safetensors"
SHIPPED_NAMES = tuple(
    sorted(each.name.removesuffix(_SUFFIX) for each in _FOLDER.iterdir() if _SUFFIX in each.name)
)


class _Header(msgspec.Struct):
    """The metadata of a file. `about` is JSON too, but kept as text, which the checksum covers."""

    format: int
    sha256: str
    about: str


class _Config(msgspec.Struct):
    """The keys of a recipe that every file must have, or that loading relies on."""

    policy: str
    width: int
    layers: int
    policy_kwargs: dict[str, Any] = {}


class _About(msgspec.Struct):
    config: _Config


@dataclass(frozen=True)
class Weights:
    """The contents of a weights file."""

    path: Path
    tensors: dict[str, Array]  # the policy's `state_dict`
    about: dict[str, Any]  # the run's history as JSON, with its recipe under "config"
    state: dict[str, Array] = field(default_factory=dict)  # the trainer's, in a checkpoint
    format: int = FORMAT  # that the file had

    @property
    def config(self) -> dict[str, Any]:
        """The run's recipe, with the keys that were added since it was written."""
        return ADDED_KEYS | dict(self.about["config"])

    def settings(self) -> Settings:
        """Return the game that these weights were trained on, with the default stall limit."""
        return game_of(self.config)

    def module_tensors(self) -> dict[str, Array]:
        """Return the tensors as the network itself names them, without the policy around it."""
        tensors = self.extended().tensors
        return {name.removeprefix(_NETWORK_PREFIX): each for name, each in tensors.items()}

    def as_ancestor(self) -> dict[str, Any]:
        """Describe the run that made these weights, for the `started_from` of later ones."""
        digest = hashlib.sha256(safetensors.numpy.save(self.tensors)).hexdigest()
        return self.about | {"curve": [], "best_index": None, "source": {}, "sha256": digest}

    def card_tensors(self) -> tuple[NetworkSpec, dict[str, Array]]:
        """Return the card network's spec, and its `state_dict`, which is checked against it."""
        if self.config["policy"] != "cards":
            raise CanfieldError(f"{self.path} holds no card network, but {self.config['policy']!r}")
        stored = self.tensors | added_card_tensors(self.tensors, _NETWORK_PREFIX)
        names = "matrices", "vectors", "negative_slope", SPEC_KEY
        with prefix_errors(self.path):
            try:
                tensors = {name: stored[_NETWORK_PREFIX + name] for name in names}
            except KeyError:
                raise CanfieldError("its arrays do not fit a card network") from None
            spec, slope = NetworkSpec.from_array(tensors[SPEC_KEY]), tensors["negative_slope"]
            spec.check_shapes(tensors["matrices"].shape, tensors["vectors"].shape)
            if slope.shape or not 0 <= slope <= 1:
                raise CanfieldError(f"slopes of {slope!s:.40} do not fit a leaky ReLU")
        return spec, tensors

    def network(self) -> Network:
        spec, tensors = self.card_tensors()
        matrices, vectors = aligned_zeros(*spec.matrices_shape), aligned_zeros(*spec.vectors_shape)
        matrices[...], vectors[...] = tensors["matrices"], tensors["vectors"]
        return Network(matrices, vectors, float(tensors["negative_slope"]), spec.layout)

    def extended(self, plan_features: bool = False) -> "Weights":
        """Return a card network with rule embeddings and, if asked, plan embeddings.

        Those that it lacked are zero, so it plays as before, and training can then learn them.
        The weights of any other policy are returned as they are.
        """
        if self.config["policy"] != "cards":
            return self
        old, tensors = self.card_tensors()
        plan_features = plan_features or old.plan_features
        new = msgspec.structs.replace(old, plan_features=plan_features, rule_features=True)
        vectors = np.zeros(new.vectors_shape, np.float32)
        vectors[: old.rule_rows.start] = tensors["vectors"][: old.rule_rows.start]
        if old.rule_features:
            vectors[new.rule_rows] = tensors["vectors"][old.rule_rows]
        tensors |= {"vectors": vectors, SPEC_KEY: new.to_array()}
        return replace(
            self,
            tensors={_NETWORK_PREFIX + name: each for name, each in tensors.items()},
            about=self.about | {"config": self.config | {"plan_features": plan_features}},
        )

    def write(self) -> None:
        arrays = self.tensors | {_STATE_PREFIX + name: each for name, each in self.state.items()}
        arrays = {name: np.require(each, requirements="C") for name, each in arrays.items()}
        about = json.dumps(self.about)
        header = msgspec.json.encode(_Header(FORMAT, _digest(arrays, about), about)).decode()
        write_atomically(self.path, safetensors.numpy.save(arrays, {_HEADER_KEY: header}))


def save_card_network(
    path: Path, tensors: dict[str, Array], game: dict[str, Any], ancestor: dict[str, Any] | None
) -> None:
    """Write a card network's `state_dict` as the weights of a run of no steps."""
    file = path if path.suffix.lower() == _SUFFIX else path / BEST
    in_a_run = file.name in (BEST, LAST) and os.path.lexists(file.with_name(FILE_NAME))
    if in_a_run or (os.path.lexists(file) and read_weights(file).about.get("steps") != 0):
        raise CanfieldError(f"{path} holds a run, which would be replaced: choose another place")
    for name in game:
        one_of("option", name, _GAME_KEYS[:-1])
    settings = game_of(ancestor["config"]) if ancestor and not game else Settings.choose(**game)
    spec = NetworkSpec.from_array(tensors[SPEC_KEY])
    config = {key: value for key, value in settings.to_json().items() if key in _GAME_KEYS}
    config |= {"policy": "cards", "width": spec.width, "layers": spec.layers}
    config["plan_features"] = spec.plan_features
    floats = {name: each.astype(np.float32) for name, each in tensors.items()}
    check_numbers(floats)
    stored = floats | {SPEC_KEY: spec.to_array()}
    about = History(config, 0, started_from=ancestor).to_json()
    Weights(file, {_NETWORK_PREFIX + name: each for name, each in stored.items()}, about).write()


def find_weights(source: FilePath) -> Weights:
    """Read the weights of a shipped name, a run's folder or a `.safetensors` file.

    A shipped name always means the shipped weights, whatever the current folder holds. For a
    folder of that name, give `./standard` or a `Path`.
    """
    if not isinstance(source, str | os.PathLike):
        raise CanfieldError(
            f"expected a shipped name, a run's folder or a file, not {source!r:.40}"
        )
    if isinstance(source, str) and source in SHIPPED_NAMES:
        return read_shipped(source)
    if not os.path.exists(source):  # noqa: PTH110 (never raises)
        raise CanfieldError(
            f"no such file or folder, and {unknown_name('name', str(source), SHIPPED_NAMES)}"
        )
    path = Path(source)
    if not path.is_dir():
        return read_weights(path)
    for name in (BEST, LAST):  # a run has no best weights before its first validation
        if (path / name).exists():
            return read_weights(path / name)
    raise CanfieldError(f"{path} is not the folder of a trained run: it has no {BEST}")


def read_weights(path: Path) -> Weights:
    """Read a weights file, and check its format, its checksum and its numbers."""
    metadata, arrays = _read(path)
    with prefix_errors(path):
        check_format(metadata.get("format"), FORMAT, "it")
        _check_keys(metadata, _Header)
        if metadata["sha256"] != _digest(arrays, metadata["about"]):
            raise CanfieldError("it is damaged: its contents do not match their checksum")
    about = parse_json(metadata["about"], path, 1)
    state = {
        name.removeprefix(_STATE_PREFIX): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(_STATE_PREFIX)
    }
    with prefix_errors(path):
        _check_keys(about, _About)
        game_of(about["config"])
        check_numbers(arrays)
    return Weights(path, arrays, about, state, metadata["format"])


def shipped_name(rules: Rules, view: str | None = None, stock: str | None = None) -> str:
    """Return the name of the shipped weights that `ppo` plays this game with."""
    view = Settings.choose(rules, view or "memory", stock).view
    if view == "oracle":
        raise CanfieldError(
            "no weights are shipped for the view oracle, only for memory and table. "
            "`canfield train` makes others"
        )
    if rules.passes:  # all other weights rely on a first look through the stock
        return "rainfall"
    if view == "table":
        return "strict-table" if rules.name == "strict" else "standard-table"
    return rules.name if rules.name in ("standard", "published", "strict") else "general"


def shipped_path(file_name: str) -> AbstractContextManager[Path]:
    """Give `NAME.safetensors` or `NAME.json` as a real file, even if the package is in a zip."""
    return as_file(_FOLDER / file_name)


def read_shipped(name: str) -> Weights:
    with shipped_path(name + _SUFFIX) as path:
        return read_weights(path)


def game_of(config: Mapping[str, Any]) -> Settings:
    """Return the game that a stored recipe describes."""
    options = {key: config[key] for key in _GAME_KEYS if key in config}
    stored = options.pop("rules", "standard")
    rule_sets = stored if isinstance(stored, list) else [stored]
    return Settings.choose([rules_from_json(each) for each in rule_sets], **options)


def check_numbers(arrays: Mapping[str, Array]) -> None:
    """Raise if a weight is NaN or +inf. Attention masks may hold -inf."""
    for name, array in arrays.items():
        if not (array < np.inf).all():
            raise CanfieldError(f"the weights {name} hold NaN or infinity; did training diverge?")


def _check_keys(found: dict[str, Any], schema: type[msgspec.Struct]) -> None:
    try:
        msgspec.convert(found, schema)
    except msgspec.ValidationError as error:
        raise CanfieldError(f"it does not say what network it holds: {error}") from None


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the metadata and the arrays of a file."""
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
