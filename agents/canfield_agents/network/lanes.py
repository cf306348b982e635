"""Several floats as one value inside a kernel, so that sums can stay in vector registers.

LLVM splits the value into whatever registers the processor has. Arrays are float32, C-ordered and
two-dimensional; `row` and `column` are not checked and may not be negative.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

MAX_LANES = 32
# Two registers' worth: a tile of four such values then keeps both multipliers of a core busy.
LANES = MAX_LANES if binding.get_host_cpu_features().get("avx512f") else MAX_LANES // 2

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = ir.Constant(_VECTOR, None)
_ROWS = types.Array(types.float32, 2, "C")
_READ_ROWS = _ROWS.copy(readonly=True)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = _Lanes()


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)`, which writes LLVM code, into a function for kernels."""

    def generate_with(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(parameters, values, strict=True)
            ]
            return emit(builder, *unpacked)

        typed = result(*parameters), generate
        # numba reads the number of arguments off the typing function.
        by_count = (
            lambda _: typed,
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        )
        return intrinsic(by_count[len(parameters)])

    return generate_with


def _address(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    start = builder.gep(rows.data, [builder.mul(row, builder.extract_value(rows.shape, 1))])
    return builder.gep(start, [column])


def _vector_address(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return builder.bitcast(_address(builder, rows, row, column), _VECTOR.as_pointer())


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZEROS, number, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    )


@_operation(_LANES, types.float32)
def repeat(builder: Any, number: Any) -> Any:
    return _repeat(builder, number)


@_operation(_LANES, _READ_ROWS, types.intp, types.intp)
def load_repeated(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return _repeat(builder, builder.load(_address(builder, rows, row, column)))


@_operation(_LANES, _READ_ROWS, types.intp, types.intp)
def load(builder: Any, rows: Any, row: Any, column: Any) -> Any:
    return builder.load(_vector_address(builder, rows, row, column), align=4)


@_operation(types.none, _ROWS, types.intp, types.intp, _LANES)
def store(builder: Any, rows: Any, row: Any, column: Any, value: Any) -> Any:
    builder.store(value, _vector_address(builder, rows, row, column), align=4)


@_operation(types.none, _ROWS, types.intp, types.intp, _LANES)
def accumulate(builder: Any, rows: Any, row: Any, column: Any, value: Any) -> Any:
    address = _vector_address(builder, rows, row, column)
    builder.store(builder.fadd(builder.load(address, align=4), value), address, align=4)


@_operation(_LANES, _LANES, _LANES)
def add(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right)


@_operation(_LANES, _LANES, _LANES)
def multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right)


@_operation(_LANES, _LANES, _LANES, _LANES)
def multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    fused = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(fused, [left, right, addend])


@_operation(_LANES, _LANES, _LANES, _LANES, _LANES)
def if_greater(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


@_operation(types.float32, _LANES)
def total(builder: Any, value: Any) -> Any:
    numbers = [builder.extract_element(value, ir.IntType(32)(lane)) for lane in range(LANES)]
    while len(numbers) > 1:
        numbers = [builder.fadd(*pair) for pair in zip(numbers[::2], numbers[1::2], strict=True)]
    return numbers[0]
