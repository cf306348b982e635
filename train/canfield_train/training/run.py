"""`train`: our trainer, for a script, a notebook and the command.

Torch is imported only once the recipe and the folder have been checked, so mistakes show at once.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from canfield_agents.network.weights import find_weights
from canfield_agents.runs import History, Point
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.io import FilePath, highest_number
from canfield_train.training.plan import plan_run, read_inputs
from canfield_train.training.recipe import DEFAULT_RECIPE, RecipeLike
from canfield_train.training.run_folder import TRAINER, RunFolder, trainer_code

_RUNS = Path("runs")
_training = threading.RLock()


@dataclass(frozen=True, repr=False)
class Run:
    """What `train` returns. It can be given wherever its folder can, as to `evaluate`."""

    folder: Path
    history: History
    """All that the folder's `run.json` holds."""

    @property
    def steps(self) -> int:
        return self.history.steps

    @property
    def curve(self) -> list[Point]:
        """Each validation's `steps`, `seconds`, `win_rate`, `cards_home` and `by_rules`."""
        return self.history.curve

    def network(self) -> Any:
        """Load the torch module with the weights that the run plays. For `mlp` it is SB3's."""
        from canfield_agents.run_policies import trained_policy  # needs torch

        weights = find_weights(self.folder)
        trainer_code(History.from_json(weights.about, weights.path)).check(self.folder, trust=False)
        policy = trained_policy(weights).eval()
        return getattr(policy, "network", policy)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, steps={self.steps})"


def train(
    recipe: RecipeLike = None,
    out: FilePath | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    trust: bool = False,
    on_validation: Callable[[int, float], object] | None = None,
    progress: bool = False,
) -> Run:
    """Train as `canfield train` does. Ctrl-C and SIGTERM save before they take their usual course.

    Args:
        recipe: A shipped recipe's name, a TOML file or a dict of keys. The default is `quick`.
            In a dict or in `overrides`, `policy` may be a class.
        out: The run's folder. The default is a new one in `runs/`, or the newest to resume.
        overrides: Keys in place of the recipe's own.
        resume: Go on from the folder's last checkpoint. A finished run is left as it is.
        trust: Run the Python code that someone else's run holds, to resume or repeat that run.
        on_validation: Is called with the steps and the win rate, once they are saved. If it
            returns true or raises, the run stops, and can be resumed.
        progress: Whether to show a progress bar.
    """
    if not (on_validation is None or callable(on_validation)):
        raise CanfieldError(f"on_validation must be a function, not {on_validation!r:.40}")
    name = DEFAULT_RECIPE if recipe is None else "recipe"
    if isinstance(recipe, str | os.PathLike):
        name = Path(recipe).stem
    if out is None and resume:
        out = _RUNS / f"{name}-{highest_number(_RUNS, name) or 1}"
    path = None if out is None else Path(out)

    with _one_thread_at_a_time():
        plan = plan_run(recipe, overrides or {}, path if resume else None, trust)
        folder = RunFolder(path, TRAINER, resume) if path else RunFolder.new(_RUNS, name)
        with folder:
            inputs = read_inputs(plan, folder.path)
            if plan.recipe.policy == "cards":
                _compile_on_two_cores(with_solver=any(plan.recipe.solver_weight))
            from canfield_train.training.trainer import train_in

            train_in(folder, plan, inputs, on_validation, progress=progress)
    return Run(folder.path, folder.history)


@contextmanager
def _one_thread_at_a_time() -> Iterator[None]:
    if not _training.acquire(blocking=False):
        raise CanfieldError(
            "another thread of this process is training. Two runs would share torch's random "
            "numbers, so neither would repeat its seed: give each run a process of its own"
        )
    try:
        yield
    finally:
        _training.release()


@cache  # as looking into the cache of kernels takes a while
def _compile_on_two_cores(with_solver: bool) -> None:
    """Compile the kernels that are not in the cache yet, with the help of a second process."""
    from canfield_agents.network.kernels import compile_forward_pass
    from canfield_env.jit.compiler import compile_in_parallel
    from canfield_train.training.move_verdicts import compile_move_verdicts

    network = partial(compile_in_parallel, _prepare_all_but_the_forward_pass, compile_forward_pass)
    if with_solver:
        compile_in_parallel(network, compile_move_verdicts)
    network()


def _prepare_all_but_the_forward_pass() -> None:
    """Import torch and compile the other kernels, which takes about as long as that pass."""
    from canfield_agents.network.kernels import compile_backward_pass
    from canfield_train.training.env import TrainingEnv

    import_module("canfield_train.training.trainer")
    compile_backward_pass()
    games = TrainingEnv(Settings.choose(), 1, skip_forced=False, step_cost=0)
    games.reset()
    games.step(games.action_masks().argmax(axis=1))
