"""One training run, from its recipe to its checkpoints."""

import platform
import re
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger
from tqdm import tqdm

from canfield_agents.trained.agents import agent_of
from canfield_agents.trained.checkpoints import BEST, LAST, Weights
from canfield_agents.trained.history import History, Point
from canfield_env.deals.streams import validation_deals
from canfield_env.errors import CanfieldError
from canfield_env.files import FilePath, write_atomically
from canfield_env.jit.structs import Array
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.training.folder import (
    CONFIG,
    check_same_run,
    choose_recipe,
    holding,
    last_checkpoint,
    starting_weights,
)
from canfield_train.training.ppo import RecipePPO, checked_device
from canfield_train.training.recipe import Recipe
from canfield_train.training.stopping import DeferredStop
from canfield_train.training.tensorboard import EventWriter

_PACKAGES = (
    "canfield-env",
    "gymnasium",
    "numba",
    "numpy",
    "sb3-contrib",
    "stable-baselines3",
    "torch",
)


def train(
    config: FilePath | None,
    out: FilePath,
    *,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    progress: bool = False,
    start: Weights | None = None,
    pause: bool = False,
) -> History:
    """Train by `config`, a TOML file or a shipped recipe's name, in the folder `out`.

    With `resume`, a run in `out` goes on from its last checkpoint, and a finished one is left as it
    is. Ctrl-C and SIGTERM save a checkpoint before they take their usual course.

    For a run that moves between machines, `start` stands in for the file that `start_from` names,
    and `pause` returns at the first checkpoint after `save_seconds`.
    """
    folder = Path(out)
    changes = dict(overrides or {}) | ({} if seed is None else {"seed": seed})
    recipe = choose_recipe(config, changes, folder, resume)
    checked_device(recipe.device)
    if start is None and not (folder / LAST).exists():
        start = starting_weights(recipe)
    with ExitStack() as stack:
        stop = stack.enter_context(DeferredStop())
        stack.enter_context(holding(folder, resume))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        # The card network has threads of its own, and torch's would spin beside them.
        torch.set_num_threads(1 if recipe.policy == "cards" else recipe.threads)
        last = last_checkpoint(folder)
        history = History({}) if last is None else History.from_json(last.about, last.path)
        check_same_run(recipe, history.config, folder)
        if history.steps >= recipe.steps:
            history.write(folder)  # which a kill may have left behind the checkpoint
            return history
        run = _Run(recipe, folder, history, last or start)
        with run.progress_bar(shown=progress) as bar:
            run.go(stop, bar, pause)
        if stop.requested and progress:
            quoted = shlex.quote(str(folder))
            print(f"Saved. To go on: canfield train --out {quoted} --resume", file=sys.stderr)
    return history


class _Run:
    def __init__(
        self, recipe: Recipe, folder: Path, history: History, start: Weights | None
    ) -> None:
        """`start` is the folder's last checkpoint, another run's weights, or None."""
        self._recipe, self._folder = recipe, folder
        self._clocks = time.monotonic(), time.process_time()
        self._history = history
        history.config = recipe.to_json()
        write_atomically(folder / CONFIG, recipe.to_toml())

        self._model = model = RecipePPO(recipe)
        if start is not None:
            self._load(start)
        if start is not None and history.steps:
            model.restore(start.state, history.steps)
        elif start is not None:
            self._history.started_from = start.about | {"curve": []}
        plan = {"planned_steps": recipe.steps, "threads": recipe.threads}
        history.note_session(plan | describe_machine(model.device))
        self._history.write(folder)
        events = EventWriter(folder / "tensorboard", model.num_timesteps + 1)
        model.set_logger(Logger(None, [events]))

    def progress_bar(self, shown: bool) -> "tqdm[Any]":
        return tqdm(
            desc=str(self._folder),
            initial=min(self._model.num_timesteps, self._recipe.steps),
            total=self._recipe.steps,
            unit="step",
            unit_scale=True,
            smoothing=0.02,
            mininterval=0.5 if sys.stderr.isatty() else 10,
            disable=not shown,
        )

    def go(self, stop: DeferredStop, bar: "tqdm[Any]", pause: bool) -> None:
        recipe, model = self._recipe, self._model
        began = saved = time.monotonic()
        while model.num_timesteps < recipe.steps:
            before = model.num_timesteps
            model.learn_one_rollout()
            self._check_finite()
            steps = model.num_timesteps
            bar.update(min(steps, recipe.steps) - before)
            due = steps // recipe.validate_every > before // recipe.validate_every
            if validated := due or steps >= recipe.steps:
                bar.set_postfix_str(f"wins {self._validate():.1%}", refresh=False)
            model.dump_logs()
            now = time.monotonic()
            stopping = stop.requested or (pause and now >= began + recipe.save_seconds)
            if validated or stopping or now >= saved + recipe.save_seconds:
                self._save()
                saved = now
            if stopping:
                return

    def _check_finite(self) -> None:
        if not all(each.isfinite().all() for each in self._model.policy.parameters()):
            raise CanfieldError(
                f"training diverged at step {self._model.num_timesteps:,}; the checkpoints in "
                f"{self._folder} are from before that. Try a lower learning_rate"
            )

    def _validate(self) -> float:
        deals = validation_deals(self._recipe.validation_games)
        win_rate = evaluate(agent_of(self._weights(BEST)), deals=deals).win_rate
        self._model.logger.record("validation/win_rate", win_rate)
        self._read_clocks()
        point = Point(self._history.steps, self._history.seconds, win_rate)
        self._history.curve.append(point)
        if self._history.best == point:
            self._weights(BEST).write()
        return win_rate

    def _save(self) -> None:
        """The checkpoint holds the history too, so `run.json` may safely lag behind it."""
        self._read_clocks()
        self._weights(LAST, self._model.state()).write()
        self._history.write(self._folder)

    def _read_clocks(self) -> None:
        wall, cpu = now = time.monotonic(), time.process_time()
        self._history.steps = self._model.num_timesteps
        self._history.seconds = round(self._history.seconds + wall - self._clocks[0], 3)
        self._history.cpu_seconds = round(self._history.cpu_seconds + cpu - self._clocks[1], 3)
        self._clocks = now

    def _weights(self, name: str, state: dict[str, Array] | None = None) -> Weights:
        tensors = {key: each.cpu().numpy() for key, each in self._model.policy.state_dict().items()}
        return Weights(self._folder / name, tensors, self._history.to_json(), state or {})

    def _load(self, weights: Weights) -> None:
        tensors = {name: torch.tensor(each) for name, each in weights.tensors.items()}
        self._model.policy.load_state_dict(tensors)


def describe_machine(device: torch.device) -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in _PACKAGES}
    return {
        "processor": _processor(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version()} | versions,
    }


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = listing.exists() and re.search(r"^model name\s*: (.*)", listing.read_text(), re.M)
    return named[1] if named else platform.processor()
