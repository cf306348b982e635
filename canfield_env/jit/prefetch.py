"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from canfield_env.jit.compiler import inline
from canfield_env.jit.structs import Array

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
def prefetch(array: Array, size: int) -> None:
    """Start to bring `size` bytes into the cache. Those past the array's end do no harm."""
    for offset in range(0, size, CACHE_LINE):
        _line(array, offset)
