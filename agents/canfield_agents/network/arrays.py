"""The network's weights and working memory, in the form that kernels take."""

import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.features import EMBEDDINGS, RULE_EMBEDDINGS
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

# The rows of `Network.vectors`, after the embeddings. Last come those of the plan features, if any,
# and those of the rules, which weights from before release 0.3.0 lack.
FIRST_OUTPUT_BIAS = EMBEDDINGS
FIRST_READOUT = FIRST_OUTPUT_BIAS + OUTPUT_KINDS
FIRST_LAYER_BIAS = FIRST_READOUT + OUTPUT_KINDS


class Network(NamedTuple):
    """All weights, in two arrays, which keeps an optimiser's step short."""

    matrices: Rows  # those of each layer, then those of the head
    vectors: Rows
    negative_slope: float  # of the leaky ReLUs; weights from before release 0.3.0 have none


class Scratch(NamedTuple):
    """What the forward pass computes, for each of several positions."""

    graphs: NDArray[Any]
    states: Rows  # the nodes before each layer, and after the last
    hidden: Rows
    head: Rows
    outputs: Rows


def weight_shapes(
    width: int, layers: int, plan_features: bool = False, rule_features: bool = True
) -> tuple[tuple[int, int, int], tuple[int, int]]:
    """The shapes of `Network.matrices` and `Network.vectors`."""
    if whole_number("width", width, 1, MAX_WIDTH) % MAX_LANES:
        raise CanfieldError(f"width must be a multiple of {MAX_LANES}, not {width}")
    whole_number("layers", layers, 1, MAX_LAYERS)
    matrices = layers * LAYER_MATRICES + HEAD_RELATIONS
    optional = PLAN_EMBEDDINGS * plan_features + RULE_EMBEDDINGS * rule_features
    return (matrices, width, width), (FIRST_LAYER_BIAS + layers + optional, width)


def layers_of(matrices: Sized) -> int:
    return (len(matrices) - HEAD_RELATIONS) // LAYER_MATRICES


@inline
def optional_features(layers: int, rows: int) -> tuple[bool, bool]:
    """Whether so many `rows` of vectors include the plan features', and the rules'."""
    optional = rows - FIRST_LAYER_BIAS - layers
    return optional >= PLAN_EMBEDDINGS, optional % PLAN_EMBEDDINGS == RULE_EMBEDDINGS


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
    matrices, vectors = weight_shapes(MAX_LANES, layers=1)
    return Network(aligned_zeros(*matrices), aligned_zeros(*vectors), 0.0)


def make_scratch(network: Network, positions: int = 1) -> Scratch:
    """Working memory for one thread."""
    width, layers = network.vectors.shape[1], layers_of(network.matrices)
    return Scratch(
        graphs=np.zeros(positions, GRAPH),
        states=aligned_zeros(positions, layers + 1, NODES, width),
        hidden=aligned_zeros(positions, layers, NODES, width),
        head=aligned_zeros(positions, HEAD_NODES, width),
        outputs=aligned_zeros(positions, OUTPUTS),
    )
