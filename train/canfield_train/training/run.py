"""One training run, from its recipe to its checkpoints."""

import platform
import re
import sys
import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger
from tqdm import tqdm

from canfield_agents.network.checkpoints import BEST, LAST, Weights, game_of
from canfield_agents.trained.history import History, Point
from canfield_agents.trained.run_policies import tensors_of
from canfield_agents.trained.sb3_models import policy_agent
from canfield_env.deals.streams import split_deals
from canfield_env.errors import CanfieldError, enough_memory
from canfield_env.files import FilePath
from canfield_env.jit.structs import Array
from canfield_env.outputs import write_atomically
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.text_table import counted, for_the_shell
from canfield_train.training.folder import (
    CONFIG,
    MAY_CHANGE_ON_RESUME,
    TENSORBOARD,
    check_same_run,
    choose_recipe,
    cleared_if_it_never_starts,
    holding,
    keeping_plan_features,
    last_checkpoint,
    starting_weights,
)
from canfield_train.training.ppo import RecipePPO, device_of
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
    device = device_of(recipe)
    if start is None and not (folder / LAST).exists():
        start = starting_weights(recipe)
    with ExitStack() as stack:
        stop = stack.enter_context(DeferredStop())
        stack.enter_context(holding(folder, resume))
        stack.enter_context(cleared_if_it_never_starts(folder))
        stack.enter_context(enough_memory("this run; lower envs, rollout_steps or minibatch"))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        # The card network has threads of its own, and torch's would spin beside them.
        torch.set_num_threads(1 if recipe.policy == "cards" else recipe.threads)
        last = last_checkpoint(folder)
        history = History({}) if last is None else History.from_json(last.about, last.path)
        check_same_run(recipe, history.config, folder)
        if history.steps >= recipe.steps:
            history.write(folder)  # which a kill may have left behind the checkpoint
            return history
        if start := last or start:
            recipe = keeping_plan_features(recipe, start.config)
        run = _Run(recipe, folder, history, start)
        if progress:
            print(
                f"Training on {device}, with {counted(recipe.threads, 'thread')}.", file=sys.stderr
            )
        with run.progress_bar(shown=progress) as bar:
            run.go(stop, bar, pause)
        if stop.requested and progress:
            quoted = for_the_shell(folder)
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
        self._unsaved_best: Weights | None = None
        # A stored run keeps the record of how it began, whatever has been renamed since.
        changeable = {key: getattr(recipe, key) for key in MAY_CHANGE_ON_RESUME}
        history.config = recipe.to_json() | history.config | changeable
        self._model = model = RecipePPO(recipe)
        if start is not None:
            model.load_weights(start)
        if start is not None and history.steps:
            model.restore(start, history.steps)
        elif start is not None:
            self._history.started_from = start.about | {"curve": []}
        plan = {"planned_steps": recipe.steps, "threads": recipe.threads}
        history.note_session(plan | describe_machine(model.device))
        write_atomically(folder / CONFIG, recipe.to_toml())
        self._history.write(folder)
        events = EventWriter(folder / TENSORBOARD, model.num_timesteps + 1)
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
                self._save(is_last=bool(stopping) or steps >= recipe.steps)
                saved = now
            if stopping:
                return

    def _check_finite(self) -> None:
        if not self._model.is_finite():
            raise CanfieldError(
                f"training diverged at step {self._model.num_timesteps:,}; the checkpoints in "
                f"{self._folder} are from before that. Try a lower learning_rate"
            )

    def _validate(self) -> float:
        deals = split_deals("validation", self._recipe.validation_games)
        agent = policy_agent(self._model.policy, game_of(self._history.config))
        win_rate = evaluate(agent, deals=deals, on_error="raise").win_rate
        self._model.logger.record("validation/win_rate", win_rate)
        self._read_clocks()
        point = Point(self._history.steps, self._history.seconds, win_rate)
        self._history.curve.append(point)
        if self._history.best == point:
            self._unsaved_best = self._weights(BEST)
        return win_rate

    def _save(self, is_last: bool) -> None:
        """The checkpoint holds the history too, so `run.json` may safely lag behind it."""
        self._read_clocks()
        while True:
            try:
                if self._unsaved_best is not None:
                    self._unsaved_best.write()
                    self._unsaved_best = None
                self._weights(LAST, self._model.state()).write()
                self._history.write(self._folder)
            except PermissionError as error:  # on Windows, while another program has the file open
                held = error.filename2 or error.filename
                warnings.warn(
                    f"cannot replace {held}: close the program that has it open", stacklevel=1
                )
                if is_last:
                    continue
            return

    def _read_clocks(self) -> None:
        self._clocks = self._history.advance(self._model.num_timesteps, self._clocks)

    def _weights(self, name: str, state: dict[str, Array] | None = None) -> Weights:
        tensors = tensors_of(self._model.policy)
        return Weights(self._folder / name, tensors, self._history.to_json(), state or {})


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
