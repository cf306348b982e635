"""Vector values inside kernels, which numba lacks. LLVM fits them to the processor's registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model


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


def compiles_for(feature: str) -> bool:
    """Whether numba's target, which is this processor unless the user says so, has `feature`."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


def shuffled(builder: Any, left: Any, right: Any, order: list[int] | range) -> Any:
    """The elements of `left` and then `right` that `order` picks."""
    indexes = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return builder.shuffle_vector(left, right, indexes)


def repeated(builder: Any, value: Any, length: int) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, length), None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return shuffled(builder, first, zeros, [0] * length)
