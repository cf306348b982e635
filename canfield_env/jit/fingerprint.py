"""Hashes of what a kernel is compiled from: the code and the constants that are now in memory.

No source file is read, so neither a later edit, a comment nor the path of the install counts.
"""

import hashlib
import sys
from enum import EnumMeta
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

# Their versions stand for their code.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}


def fingerprint(value: object) -> str:
    """Of `value` and all that it refers to. Kernels count by their names alone."""
    return _hash(_Describer().describe(value))


def fingerprints(kernel: Any) -> dict[Any, str]:
    """Of `kernel` and of each kernel that it can reach, in a fixed order."""
    found, waiting = {}, [kernel]
    while waiting:
        each = waiting.pop()
        if each not in found:
            describer = _Describer()
            found[each] = _hash(describer.describe((each.py_func, each.targetoptions)))
            waiting += describer.kernels
    return found


def _hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:20]


class _Describer:
    """Turns objects into nested plain values, whose `repr` is the same in every process."""

    def __init__(self) -> None:
        self.kernels: list[Any] = []
        self._met: dict[Any, int] = {}

    def describe(self, value: Any, attributes: tuple[str, ...] = ()) -> object:
        """`attributes` are the names that may be looked up, if `value` is a module."""
        match value:
            case tuple() | list():
                return self.describe(type(value)), [self.describe(each) for each in value]
            case dict():
                return [self.describe(item) for item in value.items()]
            case set() | frozenset():
                return sorted(repr(self.describe(each)) for each in value)
            case np.ndarray() | np.void():
                content = hashlib.sha256(value.tobytes()).hexdigest()
                return str(value.dtype), value.shape, value.strides, content
            case CodeType():
                counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
                names = value.co_names, value.co_varnames, value.co_freevars
                return value.co_code, counts, names, self.describe(value.co_consts)
            case staticmethod() | classmethod():
                return self.describe(value.__func__)
            case property():
                return self.describe(value.fget)
            case partial():
                return self.describe((value.func, value.args, value.keywords))
            case Dispatcher():
                self.kernels.append(value)
                return _name_of(value)
            case types.Type():
                # The name of a named tuple's type leaves out the names of its fields.
                parts = [getattr(value, part, None) for part in ("instance_class", "types")]
                return str(value), self.describe((type(value), *parts))
            case ModuleType() if _is_library(value.__name__):
                return value.__name__
            case ModuleType():
                return self._named(vars(value), attributes)
            case _ if hasattr(value, "__qualname__"):
                return self._definition(value)
            case _ if repr(value) == object.__repr__(value):  # which holds its address
                state = None if _is_library(type(value).__module__) else vars(value)
                return self.describe((type(value), state))
        return repr(value)

    def _definition(self, value: Any) -> object:
        """A function, a class, or a wrapper of a function such as an intrinsic."""
        if _is_library(getattr(value, "__module__", None) or "builtins"):
            return _name_of(value)
        if value in self._met:
            return self._met[value]
        self._met[value] = len(self._met)
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            code = value.__code__
            if value.__doc__ and code.co_consts[:1] == (value.__doc__,):
                code = code.replace(co_consts=(None, *code.co_consts[1:]))
            parts = code, value.__defaults__, value.__kwdefaults__, cells
            used = self._named(value.__globals__, _names_in(code))
            return _name_of(value), self.describe(parts), used
        if isinstance(value, EnumMeta):
            return _name_of(value), repr(value.__members__)
        if isinstance(value, type):
            members = vars(value).items()
            own = {name: each for name, each in members if name[0] != "_" or callable(each)}
            return _name_of(value), self.describe((value.__bases__, own))
        return self.describe(getattr(value, "__wrapped__", None) or repr(value))

    def _named(self, scope: dict[str, Any], names: tuple[str, ...]) -> object:
        return [(name, self.describe(scope[name], names)) for name in names if name in scope]


def _names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that it or an inner function uses."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return sum(map(_names_in, inner), code.co_names)


def _name_of(value: Any) -> str:
    return f"{getattr(value, '__module__', '')}.{value.__qualname__}"


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
