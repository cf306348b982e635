"""The loop of one run: rollouts, validations and checkpoints."""

import hashlib
import platform
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from tqdm import tqdm

from canfield_agents.network.checkpoints import BEST, LAST, Weights
from canfield_agents.runs import History, Point
from canfield_agents.trained.own_policy import OwnPolicy
from canfield_agents.trained.run_agents import agent_of
from canfield_agents.trained.run_policies import tensors_of
from canfield_env import __version__
from canfield_env.errors import CanfieldError, enough_memory
from canfield_env.io import write_atomically
from canfield_env.jit.structs import Array
from canfield_train.tables import counted, for_the_shell
from canfield_train.training.folder import (
    CONFIG,
    MAY_CHANGE_ON_RESUME,
    TENSORBOARD,
    check_same_run,
    keeping_plan_features,
    last_checkpoint,
)
from canfield_train.training.inputs import Inputs
from canfield_train.training.logs import tensorboard_logger
from canfield_train.training.ppo import RecipePPO, device_of
from canfield_train.training.recipe import Recipe
from canfield_train.training.recurrence import refuse_hidden_state
from canfield_train.training.stopping import DeferredStop
from canfield_train.training.validation import validation_win_rate

_PACKAGES = "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch"


def train_in(
    folder: Path,
    recipe: Recipe,
    inputs: Inputs,
    on_validation: Callable[[int, float], object] | None = None,
    *,
    pause: bool = False,
    progress: bool = False,
) -> History:
    """Begin or go on with the run in a claimed `folder`.

    With `pause`, this returns at the first checkpoint after `save_seconds`.
    """
    device, last = device_of(recipe), last_checkpoint(folder)
    history = History({}, 0) if last is None else History.from_json(last.about, last.path)
    check_same_run(recipe, history.config, folder)
    if history.steps >= recipe.steps:
        history.write(folder)  # which a kill may have left behind the checkpoint
        return history
    if start := last or inputs.weights:
        recipe = keeping_plan_features(recipe, start.config)
    with ExitStack() as stack:
        stop = stack.enter_context(DeferredStop())
        stack.enter_context(enough_memory("this run; lower envs, rollout_steps or minibatch"))
        # The card network has threads of its own, and torch's would spin beside them.
        stack.enter_context(_borrowing_globals(1 if recipe.policy == "cards" else recipe.threads))
        trainer = _Trainer(recipe, folder, history, inputs, last)
        logs = tensorboard_logger(folder / TENSORBOARD, history.steps + 1)
        trainer.model.set_logger(stack.enter_context(logs))
        if progress:
            threads = counted(recipe.threads, "thread")
            print(f"Training on {device}, with {threads}.", file=sys.stderr)
        with _progress_bar(folder, history.steps, recipe.steps, shown=progress) as bar:
            trainer.run(stop, bar, on_validation, pause)
        if stop.requested and progress:
            quoted = for_the_shell(folder)
            print(f"Saved. To go on: canfield train --out {quoted} --resume", file=sys.stderr)
    return history


@contextmanager
def _borrowing_globals(threads: int) -> Iterator[None]:
    """SB3 seeds the global generators, from which a caller may draw its next hyperparameters."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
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


class _Trainer:
    def __init__(
        self, recipe: Recipe, folder: Path, history: History, inputs: Inputs, last: Weights | None
    ) -> None:
        self._recipe, self._folder, self._history = recipe, folder, history
        self._clocks = time.monotonic(), time.process_time()
        self._unsaved_best: Weights | None = None
        # A stored run keeps the record of how it began, whatever has been renamed since.
        changeable = {key: getattr(recipe, key) for key in MAY_CHANGE_ON_RESUME}
        history.config = recipe.to_json() | history.config | changeable
        history.source = history.source or inputs.source
        self.model = model = RecipePPO(recipe, inputs.deals, history.source)
        settings = model.games.episodes.settings
        if history.game and history.game.get("pool") != settings.stamp().get("pool"):
            raise CanfieldError(f"cannot resume {folder}: the deals in {recipe.deals} have changed")
        history.game = settings.stamp()
        if last is not None:
            model.restore(last, history.steps)
        elif inputs.weights is not None:
            model.load_weights(inputs.weights.extended(recipe.plan_features))
            history.started_from = _lineage(inputs.weights)
        if last is None and isinstance(model.policy, OwnPolicy):
            refuse_hidden_state(model.policy, recipe.settings())
            if inputs.weights is None:
                model.policy.pretrain(settings)
        plan = {"planned_steps": recipe.steps, "threads": recipe.threads}
        session = plan | _describe_machine(model.device)
        if not (history.sessions and session.items() <= history.sessions[-1].items()):
            history.sessions.append({"from_step": history.steps} | session)
        write_atomically(folder / CONFIG, recipe.to_toml())
        history.write(folder)

    def run(
        self,
        stop: DeferredStop,
        bar: "tqdm[Any]",
        on_validation: Callable[[int, float], object] | None,
        pause: bool,
    ) -> None:
        recipe, model = self._recipe, self.model
        began = saved = time.monotonic()
        while model.num_timesteps < recipe.steps:
            before = model.num_timesteps
            model.learn_one_rollout()
            self._check_finite()
            steps = model.num_timesteps
            bar.update(min(steps, recipe.steps) - before)
            due = steps // recipe.validate_every > before // recipe.validate_every
            if validated := due or steps >= recipe.steps:
                win_rate = self._validate()
                bar.set_postfix_str(f"wins {win_rate:.1%}", refresh=False)
            model.dump_logs()
            now = time.monotonic()
            stopping = stop.requested or (pause and now >= began + recipe.save_seconds)
            if validated or stopping or now >= saved + recipe.save_seconds:
                self._save()
                saved = now
            if (validated and on_validation and on_validation(steps, win_rate)) or stopping:
                return

    def _check_finite(self) -> None:
        if not self.model.is_finite():
            raise CanfieldError(
                f"training diverged at step {self.model.num_timesteps:,}; the checkpoints in "
                f"{self._folder} are from before that. Try a lower learning_rate"
            )

    def _validate(self) -> float:
        win_rate = validation_win_rate(partial(agent_of, self.model.policy), self._history.config)
        self.model.logger.record("validation/win_rate", win_rate)
        self._read_clocks()
        point = Point(self._history.steps, self._history.seconds, win_rate)
        self._history.curve.append(point)
        if self._history.best == point:
            self._unsaved_best = self._weights(BEST)
        return win_rate

    def _save(self) -> None:
        """The checkpoint holds the history too, so `run.json` may safely lag behind it."""
        self._read_clocks()
        if self._unsaved_best is not None:
            self._unsaved_best.write()
            self._unsaved_best = None
        self._weights(LAST, self.model.state()).write()
        self._history.write(self._folder)

    def _read_clocks(self) -> None:
        history = self._history
        now = time.monotonic(), time.process_time()
        history.steps = self.model.num_timesteps
        history.seconds = round(history.seconds + now[0] - self._clocks[0], 3)
        history.cpu_seconds = round(history.cpu_seconds + now[1] - self._clocks[1], 3)
        self._clocks = now

    def _weights(self, name: str, state: dict[str, Array] | None = None) -> Weights:
        tensors = tensors_of(self.model.policy)
        return Weights(self._folder / name, tensors, self._history.to_json(), state or {})


def _lineage(weights: Weights) -> dict[str, Any]:
    digest = hashlib.sha256(safetensors.numpy.save(weights.tensors)).hexdigest()
    return weights.about | {"curve": [], "source": {}, "sha256": digest}


def _describe_machine(device: torch.device) -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in _PACKAGES}
    return {
        "processor": _processor(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), "canfield-env": __version__} | versions,
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"^model name\s*: (.*)", listing.read_text(), re.M)
    return named[1] if named else platform.processor()
