"""SIMD vectors and prefetching for kernels, neither of which numba provides.

Vectors can have any length. LLVM maps them to the registers that the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

from canfield_env.jit.compiler import inline
from canfield_env.jit.structs import Array


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: "Vector") -> None:
        super().__init__(manager, vector, vector.held_as)  # type: ignore[no-untyped-call]


class Vector(types.Type):
    """The numba type of an LLVM vector."""

    model = _VectorModel  # named here, so that it is part of a kernel's fingerprint

    def __init__(self, held_as: ir.VectorType) -> None:
        super().__init__(name=f"Vector{held_as}")
        self.held_as = held_as


register_model(Vector)(Vector.model)


def operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a decorator that turns an LLVM emitter into a function that kernels can call.

    The emitter is called as `emit(builder, *values)`. `result` and `parameters` are numba types.
    """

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


def target_has_feature(feature: str) -> bool:
    """Return whether numba's target, by default this processor, has a `feature` such as `avx2`."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


def _has_fast_deposit() -> bool:
    _, processor, _ = cpu_target.target_context.codegen().magic_tuple()
    return target_has_feature("bmi2") and processor not in ("bdver4", "znver1", "znver2")


@operation(types.boolean)
def can_deposit(builder: Any) -> Any:
    """Return whether the target has x86's PDEP, and does not emulate it slowly as old AMDs do."""
    return ir.IntType(1)(_has_fast_deposit())


@operation(types.int64, types.int64, types.int64)
def deposit(builder: Any, ranks: Any, members: Any) -> Any:
    """Return the `members` whose rank among them, from 0, is in `ranks`. Needs `can_deposit`."""
    if not _has_fast_deposit():
        return ranks.type(ir.Undefined)
    kind = ir.FunctionType(ranks.type, [ranks.type] * 2)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.bmi.pdep.64")
    return builder.call(function, [ranks, members])


def shuffle_vectors(builder: Any, left: Any, right: Any, order: list[int] | range) -> Any:
    """Emit a vector of the elements that `order` indexes in `left` followed by `right`."""
    indexes = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return builder.shuffle_vector(left, right, indexes)


def broadcast(builder: Any, value: Any, length: int) -> Any:
    """Emit a vector of `length` copies of `value`."""
    zeros = ir.Constant(ir.VectorType(value.type, length), None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return shuffle_vectors(builder, first, zeros, [0] * length)


# --- Prefetching ---

CACHE_LINE = 64

_FOR_WRITING, _NEAREST_CACHE, _DATA = map(ir.IntType(32), (1, 3, 1))


def _prefetch_line(typing_context: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [args[1]])
        given = [address, _FOR_WRITING, _NEAREST_CACHE, _DATA]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in given])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, given)

    return types.none(array, types.intp), generate


_line: Any = intrinsic(_prefetch_line)


@inline
def prefetch(array: Array, size: int, start: int = 0) -> None:
    """Start loading `size` bytes of `array`, from byte `start`, into the CPU cache.

    It is safe for them to reach past the end of the array.
    """
    for offset in range(0, size, CACHE_LINE):
        _line(array, start + offset)
