"""Checking a value of a recipe against its type, with msgspec."""

import json
import os
from contextlib import suppress
from typing import Any

import msgspec
import tomli_w
from msgspec import inspect

from canfield_env.errors import CanfieldError


def converted(key: str, value: Any, annotation: Any) -> Any:
    """A lone value may stand for a list of one."""
    kind = inspect.type_info(annotation)
    try:
        plain = msgspec.to_builtins(value, enc_hook=_builtin)
        if isinstance(kind, inspect.VarTupleType) and not (
            isinstance(plain, list | tuple) and plain
        ):
            plain = [plain]
        # Only lax conversion takes 1e6 for a whole number.
        return msgspec.convert(plain, annotation, strict=not isinstance(kind, inspect.IntType))
    except (TypeError, ValueError, RecursionError):
        raise CanfieldError(f"{key} must be {_in_words(kind)}, not {value!r:.40}") from None


def _builtin(value: Any) -> Any:
    """From Python come NumPy's numbers, and paths."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _in_words(kind: inspect.Type) -> str:
    match kind:
        case inspect.IntType():
            return f"a whole number from {kind.ge} to {kind.le:,}"
        case inspect.FloatType():
            return f"a number from {kind.ge} to {kind.le}"
        case inspect.VarTupleType():
            return f"{_in_words(kind.item_type)}, or a list of them"
    return "true or false" if isinstance(kind, inspect.BoolType) else "printable text"


def plain_table(value: Any) -> dict[str, Any]:
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(value := msgspec.to_builtins(value, enc_hook=_builtin), dict):
            tomli_w.dumps(value).encode()
            return dict(json.loads(json.dumps(value, allow_nan=False)))
    raise CanfieldError(
        f"policy_kwargs must be a table of numbers, text and lists, not {value!r:.40}"
    )
