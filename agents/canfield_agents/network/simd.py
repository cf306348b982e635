"""Vector arithmetic for the kernels: operations on `LANES` floats at once, on rows, and on edges.

Arrays are float32, C-ordered and two-dimensional. `row` and `column` are not checked, and may not
be negative.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from canfield_agents.network.graph import Floats
from canfield_agents.network.spec import MAX_LANES
from canfield_env.jit.compiler import inline, kernel
from canfield_env.jit.simd import Vector, broadcast, operation

# Two registers' worth: a tile of four such values then keeps both multipliers of a core busy.
LANES = MAX_LANES if binding.get_host_cpu_features().get("avx512f") else MAX_LANES // 2

Nodes = NDArray[np.uint8]

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LANES = Vector(_VECTOR)
_ROWS = types.Array(types.float32, 2, "C")
_READ_ROWS = _ROWS.copy(readonly=True)


def _address(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    start = builder.gep(rows.data, [builder.mul(row, builder.extract_value(rows.shape, 1))])
    return builder.gep(start, [column])


def _vector_address(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return builder.bitcast(_address(builder, rows, row, column), _VECTOR.as_pointer())


@operation(_LANES, types.float32)
def repeat(builder: Any, number: Any) -> Any:
    return broadcast(builder, number, LANES)


@operation(_LANES, _READ_ROWS, types.intp, types.intp)
def load_repeated(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return broadcast(builder, builder.load(_address(builder, rows, row, column)), LANES)


@operation(_LANES, _READ_ROWS, types.intp, types.intp)
def load(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return builder.load(_vector_address(builder, rows, row, column), align=4)


@operation(types.none, _ROWS, types.intp, types.intp, _LANES)
def store(builder: Any, rows: Any, row: Any, column: Any, value: Any) -> Any:
    builder.store(value, _vector_address(builder, rows, row, column), align=4)


@operation(types.none, _ROWS, types.intp, types.intp, _LANES)
def accumulate(builder: Any, rows: Any, row: Any, column: Any, value: Any) -> Any:
    address = _vector_address(builder, rows, row, column)
    builder.store(builder.fadd(builder.load(address, align=4), value), address, align=4)


@operation(_LANES, _LANES, _LANES)
def add(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right)


@operation(_LANES, _LANES, _LANES)
def multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right)


@operation(_LANES, _LANES, _LANES, _LANES)
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fused = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(fused, [left, right, addend])


@operation(_LANES, _LANES, _LANES, _LANES, _LANES)
def if_greater(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


@operation(types.float32, _LANES)
def total(builder: Any, value: Any) -> Any:
    numbers = [builder.extract_element(value, ir.IntType(32)(lane)) for lane in range(LANES)]
    while len(numbers) > 1:
        numbers = [builder.fadd(*pair) for pair in zip(numbers[::2], numbers[1::2], strict=True)]
    return numbers[0]


@inline
def leaky(sign: Any, value: Any, slope: Any) -> Any:
    """Return `value`, times `slope` where `sign` is not positive: a leaky ReLU, or its gradient."""
    return if_greater(sign, repeat(np.float32(0)), value, multiply(value, slope))


@inline
def clear(rows: Floats, start: int, stop: int) -> None:
    """`rows[start:stop] = 0`"""
    for row in range(start, stop):
        for column in range(0, rows.shape[1], LANES):
            store(rows, row, column, repeat(np.float32(0)))


@inline
def add_row(source: Floats, sender: int, target: Floats, receiver: int, scale: float) -> None:
    """`target[receiver] += scale * source[sender]`"""
    factor = repeat(np.float32(scale))
    for column in range(0, source.shape[1], LANES):
        sent, held = load(source, sender, column), load(target, receiver, column)
        store(target, receiver, column, multiply_add(sent, factor, held))


@inline
def add_product(
    source: Floats, sender: int, factors: Floats, row: int, target: Floats, receiver: int
) -> None:
    """`target[receiver] += source[sender] * factors[row]`"""
    for column in range(0, source.shape[1], LANES):
        product = multiply(load(source, sender, column), load(factors, row, column))
        accumulate(target, receiver, column, product)


@kernel
def send(
    source: Floats, senders: Nodes, matrix: Floats, target: Floats, receivers: Nodes, count: int
) -> None:
    """`target[receiver] += source[sender] @ matrix` for the first `count` edges.

    Nearly all of the network's time is spent here and in `add_outer_products`. Both work on tiles
    of four rows by `LANES` columns, whose sums stay in registers.
    """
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
    source: Floats, senders: Nodes, matrix: Floats, target: Floats, receivers: Nodes, count: int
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
