"""Training, the benchmark, reports and the `canfield` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from canfield_train.benchmark.evaluate import evaluate
    from canfield_train.benchmark.results import Result
    from canfield_train.training.sb3_env import make_sb3_env

__all__ = ["Result", "evaluate", "make_sb3_env"]

_MODULE_OF = {
    "Result": "benchmark.results",
    "evaluate": "benchmark.evaluate",
    "make_sb3_env": "training.sb3_env",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts at once and only training needs torch."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
