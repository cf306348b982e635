"""Training, the benchmark, reports and the `canfield` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from canfield_train.benchmark.evaluation import evaluate
    from canfield_train.benchmark.result import Result
    from canfield_train.sb3_env import make_sb3_env

__all__ = ["Result", "evaluate", "make_sb3_env"]

_MODULE_OF = {
    "Result": "benchmark.result",
    "evaluate": "benchmark.evaluation",
    "make_sb3_env": "sb3_env",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts at once and only training needs torch."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
