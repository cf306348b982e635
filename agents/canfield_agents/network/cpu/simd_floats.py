"""Several floats as one value inside a kernel, so that sums can stay in vector registers.

Arrays are float32, C-ordered and two-dimensional; `row` and `column` are not checked and may not be
negative.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from canfield_agents.network.arrays import MAX_LANES
from canfield_agents.network.graph import Rows
from canfield_env.jit.compiler import inline
from canfield_env.jit.simd import Vector, operation, repeated

# Two registers' worth: a tile of four such values then keeps both multipliers of a core busy.
LANES = MAX_LANES if binding.get_host_cpu_features().get("avx512f") else MAX_LANES // 2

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
    return repeated(builder, number, LANES)


@operation(_LANES, _READ_ROWS, types.intp, types.intp)
def load_repeated(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return repeated(builder, builder.load(_address(builder, rows, row, column)), LANES)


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
def leaked(sign: Any, value: Any, slope: Any) -> Any:
    """`value`, times `slope` where `sign` is not positive: a leaky ReLU, or its gradient."""
    return if_greater(sign, repeat(np.float32(0)), value, multiply(value, slope))


@inline
def clear(rows: Rows, start: int, stop: int) -> None:
    for row in range(start, stop):
        for column in range(0, rows.shape[1], LANES):
            store(rows, row, column, repeat(np.float32(0)))


@inline
def add_row(source: Rows, sender: int, target: Rows, receiver: int, scale: float) -> None:
    factor = repeat(np.float32(scale))
    for column in range(0, source.shape[1], LANES):
        sent, held = load(source, sender, column), load(target, receiver, column)
        store(target, receiver, column, multiply_add(sent, factor, held))


@inline
def add_product(
    source: Rows, sender: int, factors: Rows, row: int, target: Rows, receiver: int
) -> None:
    for column in range(0, source.shape[1], LANES):
        product = multiply(load(source, sender, column), load(factors, row, column))
        accumulate(target, receiver, column, product)
