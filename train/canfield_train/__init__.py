"""Training, the benchmark, reports and the `canfield` command."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from canfield_train.benchmark.evaluate import evaluate
    from canfield_train.benchmark.result import Result
    from canfield_train.benchmark.scorecard import Scorecard
    from canfield_train.reviewing import Review, review
    from canfield_train.sb3_env import make_sb3_env
    from canfield_train.training.callback import ValidationCallback
    from canfield_train.training.run import Run, train

__all__ = [
    "Result",
    "Review",
    "Run",
    "Scorecard",
    "ValidationCallback",
    "evaluate",
    "make_sb3_env",
    "review",
    "train",
]

# Imported on first use, so that the command starts at once and only training needs torch.
__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "benchmark.evaluate": ["evaluate"],
        "benchmark.result": ["Result"],
        "training.callback": ["ValidationCallback"],
        "training.run": ["Run", "train"],
        "benchmark.scorecard": ["Scorecard"],
        "reviewing": ["Review", "review"],
        "sb3_env": ["make_sb3_env"],
    },
)
