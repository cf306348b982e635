"""Working memory for kernels, which cannot allocate."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def stack_array(dtype: Any, *shape: int) -> Any:
    """A function for kernels that gives an array, not zeroed. It lasts until its caller returns."""
    like = np.empty(shape, dtype)
    kind, size, strides = numba.typeof(like), like.itemsize, like.strides

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(ir.IntType(8), size * math.prod(shape)))
        room.align = 32
        array, word = context.make_array(kind)(context, builder), ir.IntType(64)
        data = builder.bitcast(room, array.data.type)
        lengths, steps = ([word(n) for n in each] for each in (shape, strides))
        populate_array(array, data, lengths, steps, word(size), meminfo=None)
        return array._getvalue()  # noqa: SLF001

    return intrinsic(lambda _: (kind(), generate))
