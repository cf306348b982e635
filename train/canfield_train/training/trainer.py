"""The loop of one run: rollouts, validations, checkpoints and logs."""

import platform
import random
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from canfield_agents.run_policies import OwnPolicy, tensors_of
from canfield_env import __version__
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, explain_memory_errors
from canfield_env.io import naming
from canfield_train.tables import counted, shell_quote
from canfield_train.training.env import TrainingEnv
from canfield_train.training.plan import (
    MAY_CHANGE_ON_RESUME,
    Inputs,
    Plan,
    check_resumable,
    names_a_deals_file,
)
from canfield_train.training.ppo import RecipePPO, device_of
from canfield_train.training.recipe import Recipe
from canfield_train.training.run_folder import TENSORBOARD, RunFolder
from canfield_train.training.validation import log_scores, validate

_PACKAGES = "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch"
# One request may arrive twice, as from `timeout`, which signals its child and then its group.
_ECHO_SECONDS = 2.0
_HOW_TO_KEEP_A_STATE = (
    "A network with memory defines initial_state(games), and its forward(observations, masks, "
    "state) returns the next state after the logits and the values"
)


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
        _deferred_signals() as signals,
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
            _learn(model, folder, signals, bar, on_validation, pause)
        if signals and progress:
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
        history.started_from = inputs.weights.as_ancestor()
    if folder.checkpoint is None and isinstance(model.policy, OwnPolicy):
        _check_network(model.policy, recipe.settings())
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
    signals: list[int],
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
        if not model.has_finite_weights():
            raise CanfieldError(
                f"training diverged at step {steps:,}; the checkpoints in {folder.path} are from "
                "before that. Try a lower learning_rate"
            )
        bar.update(min(steps, recipe.steps) - before)

        win_rate, scores = None, None
        is_due = steps // recipe.validate_every > before // recipe.validate_every
        if is_due or steps >= recipe.steps:
            scores = log_scores(validate(model.policy, folder.history.config), model.logger)
            win_rate = scores[0].win_rate
            bar.set_postfix_str(f"wins {win_rate:.1%}", refresh=False)
        model.dump_logs()

        now = time.monotonic()
        stopping = signals or (pause and now >= began + recipe.save_seconds)
        if win_rate is not None or stopping or now >= saved + recipe.save_seconds:
            folder.advance(steps)
            is_best = scores is not None and folder.add_validation(*scores)
            folder.write_checkpoint(tensors_of(model.policy), model.state(), is_best)
            saved = now
        if (win_rate is not None and on_validation and on_validation(steps, win_rate)) or stopping:
            return


@torch.no_grad()
def _check_network(policy: OwnPolicy, settings: Settings) -> None:
    """Raise if a user's network cannot be trained, saved and resumed.

    A game's outputs must not depend on earlier calls, or on the other games of the batch.
    """
    games = TrainingEnv(settings, 6, skip_forced=False, step_cost=0)
    games.seed(0)
    observations = torch.as_tensor(games.reset(), device=policy.device)
    masks = torch.as_tensor(games.action_masks(), device=policy.device).bool()
    policy.set_training_mode(False)

    def step(rows: list[int]) -> tuple[Tensor, Tensor]:
        with _fork_rng(policy.device):  # the same noise each time, as noise is no state
            state = policy.initial_state(len(rows)) if policy.is_recurrent else None
            return policy.step(observations[rows], masks[rows], state)[:2]

    def outputs(rows: list[int]) -> Tensor:
        return torch.column_stack(step(rows))

    first, held = outputs([0, 1, 2, 3]), list(_held_tensors(policy.network))
    among_others, again = outputs([4, 1, 2, 5]), outputs([0, 1, 2, 3])
    now_held = list(_held_tensors(policy.network))
    name = type(policy.network).__name__
    if any(each.dtype == torch.bfloat16 for each in (*step([0, 1]), *policy.state_dict().values())):
        raise CanfieldError(
            f"{name} has weights or outputs in bfloat16, which NumPy cannot hold. Keep those in "
            "float32, and use torch.autocast inside forward"
        )
    if len(held) != len(now_held) or not all(map(_close, [first, *held], [again, *now_held])):
        raise CanfieldError(
            f"{name} keeps a state from one call to the next. {_HOW_TO_KEEP_A_STATE}"
        )
    if not _close(first[1:3], among_others[1:3]):
        raise CanfieldError(
            f"what {name} gives for one game depends on the other games of its batch, as when an "
            f"RNN takes the batch for a sequence. {_HOW_TO_KEEP_A_STATE}"
        )


def _fork_rng(device: torch.device) -> AbstractContextManager[None]:
    """Restore torch's generators of the CPU and of `device` afterwards, and start no other."""
    if device.type == "cpu":
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)


def _held_tensors(network: nn.Module) -> Iterator[Tensor]:
    """Yield copies of its buffers and attributes, as a state may not show in untrained outputs."""
    for module in network.modules():
        for value in (*vars(module).values(), *module.buffers(recurse=False)):
            for each in value if isinstance(value, list | tuple) else (value,):
                if isinstance(each, Tensor):
                    yield each.detach().to_dense().clone()


def _close(one: Tensor, other: Tensor) -> bool:
    same_form = (one.shape, one.dtype) == (other.shape, other.dtype)
    return same_form and torch.allclose(one, other, atol=1e-6, equal_nan=True)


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
    with _fork_rng(device), ExitStack() as restore:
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


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Put off Ctrl-C and SIGTERM until the end of the block, so that the run can save first.

    The first signal goes into the yielded list. A second one is delivered at once.
    """
    received: list[int] = []
    first_at = 0.0

    def receive(number: int, _: object) -> None:
        nonlocal first_at
        if not received:
            received.append(number)
            first_at = time.monotonic()
        elif time.monotonic() > first_at + _ECHO_SECONDS:
            deliver()

    def deliver() -> None:
        usual_handlers.close()
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # even where the signal is ignored, the run is not finished

    with ExitStack() as usual_handlers:
        if threading.current_thread() is threading.main_thread():  # only it can take signals
            for number in (signal.SIGINT, signal.SIGTERM):
                usual = signal.signal(number, receive) or signal.SIG_DFL
                usual_handlers.callback(signal.signal, number, usual)
        yield received
    if received:
        deliver()
