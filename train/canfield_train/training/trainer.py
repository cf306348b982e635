"""The loop of one run: rollouts, validations, checkpoints and logs."""

import hashlib
import platform
import random
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from canfield_agents.network.weights import Weights
from canfield_agents.run_policies import OwnPolicy, tensors_of
from canfield_agents.torch_players import agent_of
from canfield_env import __version__
from canfield_env.errors import CanfieldError, explain_memory_errors
from canfield_env.io import naming
from canfield_train.tables import counted, shell_quote
from canfield_train.training.plan import (
    MAY_CHANGE_ON_RESUME,
    Inputs,
    Plan,
    check_resumable,
    names_a_deals_file,
)
from canfield_train.training.ppo import RecipePPO, device_of
from canfield_train.training.recipe import Recipe
from canfield_train.training.recurrence import check_network, fork_rng
from canfield_train.training.run_folder import TENSORBOARD, RunFolder
from canfield_train.training.validation import validation_win_rate

_PACKAGES = "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# One request may arrive twice, as from `timeout`, which signals its child and then its group.
_ECHO_SECONDS = 2.0


def train_in(
    folder: RunFolder,
    plan: Plan,
    inputs: Inputs,
    on_validation: Callable[[int, float], object] | None = None,
    *,
    pause: bool = False,
    progress: bool = False,
) -> None:
    """Begin or go on with the run in `folder`.

    With `pause`, this returns at the first checkpoint after `save_seconds`.
    """
    recipe, history, device = plan.recipe, folder.history, device_of(plan.recipe)
    check_resumable(folder.path, plan, history.config)
    if history.steps >= recipe.steps:
        folder.write_history()  # a kill may have left run.json behind the checkpoint
        return
    with (
        _DeferredStop() as stop,
        explain_memory_errors("this run; lower envs, rollout_steps or minibatch"),
        _restoring_globals(device),
    ):
        # The card network has threads of its own, and torch's would spin beside them.
        torch.set_num_threads(1 if recipe.policy == "cards" else recipe.threads)
        model = _set_up(folder, recipe, inputs)
        if progress:
            threads = counted(recipe.threads, "thread")
            print(f"Training on {device}, with {threads}.", file=sys.stderr)
        with (
            tensorboard_logger(folder.path / TENSORBOARD, history.steps + 1) as logger,
            _progress_bar(folder.path, history.steps, recipe.steps, shown=progress) as bar,
        ):
            model.set_logger(logger)
            _learn(model, folder, stop, bar, on_validation, pause)
        if stop.requested and progress:
            quoted = shell_quote(folder.path)
            print(f"Saved. To go on: canfield train --out {quoted} --resume", file=sys.stderr)


def _set_up(folder: RunFolder, recipe: Recipe, inputs: Inputs) -> RecipePPO:
    """Make the model, as it starts or as it was saved, and record this session in the folder."""
    folder.start_clock()
    history = folder.history
    # A stored run keeps the record of how it began, whatever has been renamed since.
    changeable = {key: getattr(recipe, key) for key in MAY_CHANGE_ON_RESUME}
    history.config = recipe.to_json() | history.config | changeable
    history.source = history.source or inputs.source
    model = RecipePPO(recipe, inputs.deals, history.source)

    settings = model.games.episodes.settings
    if history.game and history.game.get("pool") != settings.stamp().get("pool"):
        raise CanfieldError(
            f"cannot resume {folder.path}: the deals in {recipe.deals} have changed"
        )
    history.game = settings.stamp()

    if folder.checkpoint is not None:
        model.restore(folder.checkpoint, history.steps)
    elif inputs.weights is not None:
        model.load_weights(inputs.weights.extended(recipe.plan_features))
        history.started_from = _lineage(inputs.weights)
    if folder.checkpoint is None and isinstance(model.policy, OwnPolicy):
        check_network(model.policy, recipe.settings())
        if inputs.weights is None:
            model.policy.pretrain(settings)

    session = {"planned_steps": recipe.steps, "threads": recipe.threads} | _machine(model.device)
    if not (history.sessions and session.items() <= history.sessions[-1].items()):
        history.sessions.append({"from_step": history.steps} | session)
    deals = inputs.deals if names_a_deals_file(recipe) else None
    folder.write_recipe(recipe.to_toml(), deals, inputs.weights)
    return model


def _learn(
    model: RecipePPO,
    folder: RunFolder,
    stop: "_DeferredStop",
    bar: "tqdm[Any]",
    on_validation: Callable[[int, float], object] | None,
    pause: bool,
) -> None:
    """Learn one rollout at a time, until the run is finished or is asked to stop."""
    recipe = model.recipe
    began = saved = time.monotonic()
    while model.num_timesteps < recipe.steps:
        before = model.num_timesteps
        model.learn_one_rollout()
        steps = model.num_timesteps
        if not model.is_finite():
            raise CanfieldError(
                f"training diverged at step {steps:,}; the checkpoints in {folder.path} are from "
                "before that. Try a lower learning_rate"
            )
        bar.update(min(steps, recipe.steps) - before)

        win_rate = None
        is_due = steps // recipe.validate_every > before // recipe.validate_every
        if is_due or steps >= recipe.steps:
            win_rate = validation_win_rate(partial(agent_of, model.policy), folder.history.config)
            model.logger.record("validation/win_rate", win_rate)
            bar.set_postfix_str(f"wins {win_rate:.1%}", refresh=False)
        model.dump_logs()

        now = time.monotonic()
        stopping = stop.requested or (pause and now >= began + recipe.save_seconds)
        if win_rate is not None or stopping or now >= saved + recipe.save_seconds:
            folder.advance(steps)
            is_best = win_rate is not None and folder.add_validation(win_rate)
            folder.write_checkpoint(tensors_of(model.policy), model.state(), is_best)
            saved = now
        if (win_rate is not None and on_validation and on_validation(steps, win_rate)) or stopping:
            return


def _lineage(weights: Weights) -> dict[str, Any]:
    """Describe the run that made `weights`, for the `started_from` of a later one."""
    digest = hashlib.sha256(safetensors.numpy.save(weights.tensors)).hexdigest()
    return weights.about | {"curve": [], "best_index": None, "source": {}, "sha256": digest}


def _machine(device: torch.device) -> dict[str, Any]:
    """Describe the hardware and the versions of the libraries."""
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"^model name\s*: (.*)", cpuinfo.read_text(), re.M)
    versions = {name: metadata.version(name) for name in _PACKAGES}
    return {
        "processor": model[1] if model else platform.processor(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), "canfield-env": __version__} | versions,
    }


@contextmanager
def _restoring_globals(device: torch.device) -> Iterator[None]:
    """Restore the global generators and torch's threads, as a caller may sample its next trial."""
    with fork_rng(device), ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        yield


def _progress_bar(folder: Path, steps: int, total: int, shown: bool) -> "tqdm[Any]":
    return tqdm(
        desc=str(folder),
        initial=steps,
        total=total,
        unit="step",
        unit_scale=True,
        smoothing=0.02,
        mininterval=0.5 if sys.stderr.isatty() else 10,
        disable=not shown,
    )


class _PurgingOutput(TensorBoardOutputFormat):
    """Hides the logs from `first_step` on, which a resumed run would otherwise show twice."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self.writer, self._is_closed = SummaryWriter(str(folder), purge_step=first_step), False


@contextmanager
def tensorboard_logger(folder: Path, first_step: int) -> Iterator[Logger]:
    """Open an SB3 logger that writes TensorBoard's files in `folder`."""
    usual = threading.excepthook

    def report_once(failure: threading.ExceptHookArgs) -> None:
        # The writer's thread also hands its errors, such as a full disk, to the next write.
        if not type(failure.thread).__module__.startswith("tensorboard."):
            usual(failure)

    threading.excepthook = report_once
    try:
        with naming(folder), closing(Logger(None, [_PurgingOutput(folder, first_step)])) as logger:
            yield logger
    finally:
        threading.excepthook = usual


class _DeferredStop:
    """Puts off Ctrl-C and SIGTERM until the end of its block, so that the run can save first.

    A signal sets `requested`. A second one is delivered at once.
    """

    def __init__(self) -> None:
        self.requested: int | None = None
        self._asked_at = 0.0
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # only it can take signals
            self._handlers = {
                number: signal.signal(number, self._request) for number in _STOP_SIGNALS
            }
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._restore()
        if failure is None:
            self._deliver()

    def _request(self, number: int, _: object) -> None:
        if self.requested is None:
            self.requested, self._asked_at = number, time.monotonic()
        elif time.monotonic() > self._asked_at + _ECHO_SECONDS:
            self._restore()
            self._deliver()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _deliver(self) -> None:
        if self.requested is not None:
            signal.raise_signal(self.requested)
            raise KeyboardInterrupt  # even where the signal is ignored, the run is not finished
