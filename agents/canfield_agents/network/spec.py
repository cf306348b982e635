"""What a card network is: its sizes, the layout of its weights, and the version of its inputs.

All weights lie in two arrays, which keeps an optimiser's step short.

    matrices: (12 * layers + 14, width, width)     vectors: (rows, width)
    +--------------------------------------+       +------------------------------------+
    | layer 0: 11 relations, then 1 result |       |    225  card and game embeddings   |
    | layer 1: 11 relations, then 1 result |       |      6  output biases              |
    | ...                                  |       |      6  read-out vectors           |
    +--------------------------------------+       | layers  layer biases               |
    | the head: 14 relations               |       |    355  plan embeddings (optional) |
    +--------------------------------------+       |     15  rule embeddings (optional) |
                                                   +------------------------------------+
"""

import math
from typing import NamedTuple, Self

import msgspec
import numpy as np

from canfield_agents.network.features import EMBEDDINGS, PLAN_EMBEDDINGS, RULE_EMBEDDINGS
from canfield_agents.network.graph import HEAD_RELATIONS, LAYER_MATRICES, OUTPUT_KINDS, Floats
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.jit.simd import CACHE_LINE
from canfield_env.jit.structs import Array

MAX_LANES = 32  # the most floats that a kernel takes at once
MAX_WIDTH = 512
MAX_LAYERS = 32

INPUTS_VERSION = 2
"""Version 2 added plan features for moves into a space once the reserve is empty."""

FIRST_OUTPUT_BIAS = EMBEDDINGS
FIRST_READOUT = FIRST_OUTPUT_BIAS + OUTPUT_KINDS
FIRST_LAYER_BIAS = FIRST_READOUT + OUTPUT_KINDS
ABSENT = -1  # in place of the first row of features that a network lacks


class Layout(NamedTuple):
    """A `NetworkSpec` in the form that kernels take."""

    width: int
    layers: int
    first_plan_row: int
    first_rule_row: int
    inputs_version: int


class Network(NamedTuple):
    """A card network's weights, in the form that kernels take."""

    matrices: Floats
    vectors: Floats
    negative_slope: float  # of the leaky ReLUs
    layout: Layout


class NetworkSpec(msgspec.Struct, frozen=True):
    """The shape of a card network, and the inputs that it gets. It is stored with the weights.

    Weights keep the `inputs_version` that they were trained on, so they always play the same.
    """

    width: int
    layers: int
    plan_features: bool = False
    rule_features: bool = True
    inputs_version: int = INPUTS_VERSION

    def __post_init__(self) -> None:
        if whole_number("width", self.width, 1, MAX_WIDTH) % MAX_LANES:
            raise CanfieldError(f"width must be a multiple of {MAX_LANES}, not {self.width}")
        whole_number("layers", self.layers, 1, MAX_LAYERS)
        if whole_number("inputs_version", self.inputs_version, 1) > INPUTS_VERSION:
            raise CanfieldError(
                f"the network's inputs have version {self.inputs_version}, but this release "
                f"knows up to version {INPUTS_VERSION}; upgrade canfield-env"
            )

    @property
    def plan_rows(self) -> range:
        """The rows of `vectors` that hold the plan embeddings."""
        start = FIRST_LAYER_BIAS + self.layers
        return range(start, start + PLAN_EMBEDDINGS * self.plan_features)

    @property
    def rule_rows(self) -> range:
        """The rows of `vectors` that hold the rule embeddings."""
        start = self.plan_rows.stop
        return range(start, start + RULE_EMBEDDINGS * self.rule_features)

    @property
    def matrices_shape(self) -> tuple[int, int, int]:
        return self.layers * LAYER_MATRICES + HEAD_RELATIONS, self.width, self.width

    @property
    def vectors_shape(self) -> tuple[int, int]:
        return self.rule_rows.stop, self.width

    @property
    def layout(self) -> Layout:
        return Layout(
            self.width,
            self.layers,
            self.plan_rows.start if self.plan_features else ABSENT,
            self.rule_rows.start if self.rule_features else ABSENT,
            self.inputs_version,
        )

    def check_shapes(self, matrices: tuple[int, ...], vectors: tuple[int, ...]) -> None:
        """Raise unless arrays of these shapes fit the spec. Kernels check no bounds."""
        if (matrices, vectors) != (self.matrices_shape, self.vectors_shape):
            raise CanfieldError(
                f"weights of shapes {tuple(matrices)} and {tuple(vectors)} do not fit {self}"
            )

    def to_array(self) -> Array:
        """Return the fields as int64, of shape (5,), since a `state_dict` holds only tensors."""
        return np.array(msgspec.structs.astuple(self), np.int64)

    @classmethod
    def from_array(cls, fields: Array) -> Self:
        """Read what `to_array` gave, even if it has since been cast to floats."""
        try:
            width, layers, plans, rules, version = map(round, fields.tolist())
        except (TypeError, ValueError, OverflowError):
            raise CanfieldError(f"the stored spec {fields!s:.60} does not fit a network") from None
        return cls(width, layers, bool(plans), bool(rules), version)


def aligned_zeros(*shape: int) -> Floats:
    """Return float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = 4 * math.prod(shape)
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)
