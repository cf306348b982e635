"""Records with named fields, which kernels take by reference and type checkers understand."""

from typing import Annotated, Any, Self, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SCALARS = {int: np.int64, bool: np.bool_, float: np.float64}


class Struct:
    """The layout of a NumPy record. Subclasses list the fields and are never instantiated.

    A field is an `int`, `bool`, `float`, another `Struct`, or `Annotated[Array, dtype, length]`.
    Masks and hashes are signed too, as numba turns mixed signed and unsigned sums into floats.
    """

    dtype: np.dtype[Any]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = [(name, _field_type(hint)) for name, hint in hints.items() if name != "dtype"]
        cls.dtype = np.dtype((np.record, np.dtype(fields, align=True)))

    @classmethod
    def array(cls, length: int) -> Array:
        """Zeroed records."""
        return np.zeros(length, cls.dtype)

    @classmethod
    def new(cls) -> Self:
        """One zeroed record."""
        return cls.array(1)[0]  # type: ignore[no-any-return]

    def copy(self) -> Self:
        """Supplied by NumPy, outside kernels."""
        raise NotImplementedError

    def tobytes(self) -> bytes:
        """Supplied by NumPy, outside kernels."""
        raise NotImplementedError


def _field_type(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        _, element, length = get_args(hint)
        return element, (length,)
    return _SCALARS.get(hint) or hint.dtype
