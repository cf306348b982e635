"""Naming a live class as `module:name` or `file.py:name`, so that a run can store its source.

A class of a script or a notebook cannot be imported without running all the rest. So it is written
to a module of its own, with the imports, the constants and the definitions that it uses.
"""

import ast
import hashlib
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

from platformdirs import user_cache_path

from canfield_env.errors import CanfieldError
from canfield_env.io import write_atomically

_ADVICE = "Put the class in a file of its own, and write file.py:Class"


def reference_to(kind: type) -> str:
    """Return a reference from which `load_object` loads this class."""
    if _is_importable(kind):
        return f"{_public_module(kind)}:{kind.__name__}"
    statements: dict[str, str] = {}
    _define(kind.__name__, kind, statements)
    text = "\n\n".join(statements.values()) + "\n"
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    file = user_cache_path("canfield-env", appauthor=False) / "networks" / digest / "network.py"
    write_atomically(file, text)
    return f"{file}:{kind.__name__}"


def _is_importable(value: Any) -> bool:
    module = getattr(value, "__module__", None) or "__main__"
    found = getattr(sys.modules.get(module), getattr(value, "__name__", ""), None)
    return found is value and module != "__main__" and not module.startswith("_canfield_source")


def _public_module(value: Any) -> str:
    """Return the outermost package that exports `value`, as its own module may later move."""
    modules = accumulate(value.__module__.split("."), "{}.{}".format)
    return str(next(m for m in modules if getattr(sys.modules[m], value.__name__, None) is value))


def _define(name: str, value: Any, statements: dict[str, str]) -> None:
    """Add a statement that gives `name` this value, after the statements that it needs."""
    if inspect.ismodule(value):
        statements[name] = f"import {value.__name__} as {name}"
    elif _is_importable(value):
        statements[name] = f"from {_public_module(value)} import {value.__name__} as {name}"
    elif inspect.isclass(value) or inspect.isfunction(value):
        text, namespace = _definition_of(value)
        statements[name] = ""  # in case it uses itself
        for used in _globals_in(symtable.symtable(text, name, "exec")):
            if used in namespace and used not in statements:
                _define(used, namespace[used], statements)
        del statements[name]
        statements[name] = text + f"\n{name} = {value.__name__}" * (name != value.__name__)
    else:
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            raise CanfieldError(
                f"the class uses {name}, a {type(value).__name__} from outside it, which a run "
                f"cannot store. Make it inside the class. Or: {_ADVICE}"
            ) from None
        statements[name] = f"{name} = {value!r}"


def _definition_of(value: Any) -> tuple[str, dict[str, Any]]:
    """Return the source of a class or a function, and the names that it could see.

    `inspect.getsource` finds no class of a notebook, so this goes by the lines of its methods.
    """
    members = vars(value).values() if inspect.isclass(value) else [value]
    functions = [each for each in map(inspect.unwrap, members) if inspect.isfunction(each)]
    namespace = {base.__name__: base for base in getattr(value, "__bases__", ())}
    for function in functions:
        with suppress(ValueError):  # a variable of the enclosing function has no value yet
            namespace |= inspect.getclosurevars(function).nonlocals
    for function in functions:
        code = function.__code__
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                first = min(each.lineno for each in (node, *node.decorator_list))
                if first <= code.co_firstlineno <= (node.end_lineno or first):
                    return ast.unparse(node), function.__globals__ | namespace
    raise CanfieldError(f"cannot find the source of {value.__name__}. {_ADVICE}")


def _globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        yield from _globals_in(child)
