"""Working memory for the `moves` encoding. Kernels cannot allocate, so it is on their stack."""

from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir

from canfield_env.engine.state import Position
from canfield_env.jit.bits import WORD_BITS
from canfield_env.jit.simd import operation
from canfield_env.jit.structs import Array, Struct


class Scratch(Struct):
    ahead: Position
    slots: Annotated[Array, np.uint8, WORD_BITS]  # `MOST_MOVES`, padded to whole words


@operation(numba.from_dtype(Scratch.dtype))
def new_scratch(builder: Any) -> Any:
    """A `Scratch` that lasts until the kernel that asks for it returns."""
    with builder.goto_entry_block():
        room = builder.alloca(ir.ArrayType(ir.IntType(8), Scratch.dtype.itemsize))
    room.align = 8
    return room
