"""Matrix products along the edges of a graph. Nearly all of the network's time is spent here.

Both kernels work on tiles of four rows by `LANES` columns, whose sums stay in registers.
"""

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.cpu.simd_floats import (
    LANES,
    accumulate,
    load,
    load_repeated,
    multiply_add,
    repeat,
)
from canfield_agents.network.graph import Rows
from canfield_env.jit.compiler import kernel

Nodes = NDArray[np.uint8]


@kernel
def send(
    source: Rows, senders: Nodes, matrix: Rows, target: Rows, receivers: Nodes, count: int
) -> None:
    """`target[receiver] += source[sender] @ matrix` for the first `count` edges."""
    width = matrix.shape[1]
    last = count - 1
    for edge in range(0, count, 4):
        # A short last tile repeats its last row, and drops the copies.
        row0, row1 = senders[edge], senders[min(edge + 1, last)]
        row2, row3 = senders[min(edge + 2, last)], senders[min(edge + 3, last)]
        for column in range(0, width, LANES):
            sum0 = sum1 = sum2 = sum3 = repeat(np.float32(0))
            for start in range(0, width, LANES):
                for offset in range(LANES):  # a constant length, which LLVM unrolls
                    inner = start + offset
                    weights = load(matrix, inner, column)
                    sum0 = multiply_add(load_repeated(source, row0, inner), weights, sum0)
                    sum1 = multiply_add(load_repeated(source, row1, inner), weights, sum1)
                    sum2 = multiply_add(load_repeated(source, row2, inner), weights, sum2)
                    sum3 = multiply_add(load_repeated(source, row3, inner), weights, sum3)
            accumulate(target, receivers[edge], column, sum0)
            if edge + 1 < count:
                accumulate(target, receivers[edge + 1], column, sum1)
            if edge + 2 < count:
                accumulate(target, receivers[edge + 2], column, sum2)
            if edge + 3 < count:
                accumulate(target, receivers[edge + 3], column, sum3)


@kernel
def add_outer_products(
    source: Rows, senders: Nodes, matrix: Rows, target: Rows, receivers: Nodes, count: int
) -> None:
    """`matrix += outer(source[sender], target[receiver])` for the first `count` edges."""
    if count == 0:
        return
    width = matrix.shape[1]
    for inner in range(0, width, 4):
        for column in range(0, width, LANES):
            sum0 = sum1 = sum2 = sum3 = repeat(np.float32(0))
            for edge in range(count):
                row = senders[edge]
                received = load(target, receivers[edge], column)
                sum0 = multiply_add(load_repeated(source, row, inner), received, sum0)
                sum1 = multiply_add(load_repeated(source, row, inner + 1), received, sum1)
                sum2 = multiply_add(load_repeated(source, row, inner + 2), received, sum2)
                sum3 = multiply_add(load_repeated(source, row, inner + 3), received, sum3)
            accumulate(matrix, inner, column, sum0)
            accumulate(matrix, inner + 1, column, sum1)
            accumulate(matrix, inner + 2, column, sum2)
            accumulate(matrix, inner + 3, column, sum3)
