"""The network's weights and working memory, in the form that kernels take."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.features import EMBEDDINGS
from canfield_agents.network.graph import (
    GRAPH,
    HEAD_NODES,
    HEAD_RELATIONS,
    LAYER_MATRICES,
    NODES,
    OUTPUT_KINDS,
    OUTPUTS,
    Rows,
)
from canfield_agents.network.plans.features import PLAN_EMBEDDINGS
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.jit.compiler import inline
from canfield_env.jit.prefetch import CACHE_LINE

MAX_LANES = 32  # the most floats that a kernel takes at once
MAX_WIDTH = 512
MAX_LAYERS = 32

# The rows of `Network.vectors`, after the embeddings. Those of the plan features come last.
FIRST_OUTPUT_BIAS = EMBEDDINGS
FIRST_READOUT = FIRST_OUTPUT_BIAS + OUTPUT_KINDS
FIRST_LAYER_BIAS = FIRST_READOUT + OUTPUT_KINDS


class Network(NamedTuple):
    """All weights, in two arrays, which keeps an optimiser's step short."""

    matrices: Rows  # those of each layer, then those of the head
    vectors: Rows


class Scratch(NamedTuple):
    """What the forward pass computes, for each of several positions."""

    graphs: NDArray[Any]
    states: Rows  # the nodes before each layer, and after the last
    hidden: Rows
    head: Rows
    outputs: Rows


def weight_shapes(
    width: int, layers: int, plan_features: bool = False
) -> tuple[tuple[int, int, int], tuple[int, int]]:
    """The shapes of `Network.matrices` and `Network.vectors`."""
    if whole_number("width", width, 1, MAX_WIDTH) % MAX_LANES:
        raise CanfieldError(f"width must be a multiple of {MAX_LANES}, not {width}")
    whole_number("layers", layers, 1, MAX_LAYERS)
    matrices = layers * LAYER_MATRICES + HEAD_RELATIONS
    return (matrices, width, width), (
        FIRST_LAYER_BIAS + layers + PLAN_EMBEDDINGS * plan_features,
        width,
    )


def size_of(network: Network) -> tuple[int, int, bool]:
    """The arguments that `weight_shapes` had."""
    rows, width = network.vectors.shape
    layers = (len(network.matrices) - HEAD_RELATIONS) // LAYER_MATRICES
    return width, layers, rows > FIRST_LAYER_BIAS + layers


@inline
def first_plan_row(layers: int, rows: int) -> int:
    """Where the plan features begin among `rows` vectors, or 0 if there are none."""
    first = FIRST_LAYER_BIAS + layers
    return first if first < rows else 0


def aligned_zeros(*shape: int) -> Rows:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = 4 * math.prod(shape)
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)


def aligned_copy(array: NDArray[Any]) -> Rows:
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy


def smallest_network() -> Network:
    """All zeros. Kernels that are compiled for it serve every size."""
    return Network(*(aligned_zeros(*shape) for shape in weight_shapes(MAX_LANES, layers=1)))


def make_scratch(network: Network, positions: int = 1) -> Scratch:
    """Working memory for one thread."""
    width, layers, _ = size_of(network)
    return Scratch(
        graphs=np.zeros(positions, GRAPH),
        states=aligned_zeros(positions, layers + 1, NODES, width),
        hidden=aligned_zeros(positions, layers, NODES, width),
        head=aligned_zeros(positions, HEAD_NODES, width),
        outputs=aligned_zeros(positions, OUTPUTS),
    )
