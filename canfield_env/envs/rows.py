"""From features of all cards to a row of bytes for each card, by vector instructions.

Byte by byte, this would take half of a step.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from canfield_env.engine.pack import CARDS
from canfield_env.engine.vectors import shuffled
from canfield_env.envs.counts import LENGTH, flags

_LANE = 16  # processors shuffle bytes fastest within lanes of this many


def _write_rows(typing_context: Any, array: Any, features: Any) -> Any:
    """Fill the start of a contiguous array of bytes with 52 rows, one column for each feature.

    `features` is a tuple of `Counts`, and of sets of cards, which are written as 0 and 1.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        planes = [
            flags(builder, feature) if isinstance(feature.type, ir.IntType) else feature
            for feature in cgutils.unpack_tuple(builder, args[1])
        ]
        _store(builder, context.make_array(array)(context, builder, args[0]).data, planes)

    return (types.none(array, features), generate) if array.layout == "C" else None


write_rows: Any = intrinsic(_write_rows)


def _store(builder: Any, start: Any, planes: list[Any]) -> None:
    """Transpose the planes, in groups whose size is a power of two. The last two may overlap."""
    width, done = len(planes), 0
    while done < width:
        size = min(1 << (width - done - 1).bit_length(), 1 << width.bit_length() - 1, _LANE)
        column = min(done, width - size)
        vectors = _transpose(builder, planes[column : column + size])
        per_lane = _LANE // size
        together = per_lane if size == width else 1  # whole rows follow each other in memory
        for card in range(0, CARDS, together):
            lane, within = divmod(card, _LANE)
            vector, at = vectors[within // per_lane], lane * _LANE + within % per_lane * size
            piece = shuffled(builder, vector, vector, range(at, at + size * together))
            target = builder.gep(start, [ir.IntType(64)(card * width + column)])
            builder.store(piece, builder.bitcast(target, piece.type.as_pointer()), align=1)
        done = column + size


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Riffle the two halves together, byte by byte, until each card's bytes are adjacent."""
    half, lanes, places = len(vectors) // 2, range(0, LENGTH, _LANE), range(_LANE // 2)
    riffles = [
        [lane + part + at + side for lane in lanes for at in places for side in (0, LENGTH)]
        for part in (0, _LANE // 2)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffled(builder, *pair, riffle) for pair in pairs for riffle in riffles]
    return vectors
