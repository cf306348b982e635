"""Torch policies and modules as agents. Play changes neither them nor torch's random state."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor, nn

from canfield_agents.players import PolicyPlayer, choose_actions
from canfield_agents.protocol import Turn
from canfield_agents.run_policies import OwnPolicy
from canfield_agents.spec import AgentSpec, digest_of
from canfield_env.envs.settings import Settings
from canfield_env.jit.structs import Array

# A matrix product rounds by the shape of its batch, so every recurrent pass has this many rows.
_ROWS_PER_PASS = 64


def agent_of(policy: BasePolicy, settings: Settings) -> AgentSpec:
    """A policy of `canfield train` as an agent that plays `settings`."""
    is_recurrent = isinstance(policy, OwnPolicy) and policy.is_recurrent
    player = _RecurrentPlayer(policy) if is_recurrent else _FeedforwardPlayer(policy)
    return AgentSpec.playing(player, settings, extended=settings.extended)


def agent_of_module(module: nn.Module) -> AgentSpec:
    """A module with the interface that `canfield train` asks of a user's network, as an agent."""
    is_recurrent = hasattr(module, "initial_state")
    player = _RecurrentPlayer(module) if is_recurrent else _FeedforwardPlayer(module)
    return AgentSpec(
        player=player, name=type(module).__name__, digest=digest_of(parameters_of(module))
    )


def parameters_of(module: nn.Module) -> dict[str, Array]:
    """A module's parameters as float32 arrays, by name."""
    return {name: each.float().numpy(force=True) for name, each in module.named_parameters()}


@contextmanager
def evaluating(module: nn.Module, seed: int) -> Iterator[None]:
    """Put `module` in evaluation mode and seed its devices, and restore both afterwards.

    Each submodule gets its own mode back, since a DQN's target network is never in training mode.
    A device that the module does not use is not touched, as that would start it.
    """
    with ExitStack() as restore:
        if in_training := [each for each in module.modules() if each.training]:
            restore.callback(_set_training, in_training)
            module.eval()
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if (device := _device_of(module)).type != "cpu":
            backend = torch.get_device_module(device)
            restore.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield


def _set_training(modules: list[nn.Module]) -> None:
    for each in modules:
        each.training = True


def _device_of(module: nn.Module) -> torch.device:
    return next(module.parameters(), torch.empty(0)).device


@dataclass(frozen=True)
class _FeedforwardPlayer:
    module: Any

    @torch.no_grad()
    def act(self, turn: Turn) -> NDArray[np.intp]:
        with evaluating(self.module, _seed_of(turn)):
            return PolicyPlayer(self._logits).act(turn)

    def _logits(self, observations: Array, masks: Array) -> Array:
        inputs = _as_tensors(self.module, observations, masks)
        if isinstance(self.module, BasePolicy):
            logits = self.module.get_distribution(inputs[0], masks).distribution.logits  # type: ignore[operator]
        else:
            logits, _ = self.module(*inputs)
        return np.asarray(logits.float().cpu())


@dataclass(frozen=True)
class _RecurrentPlayer:
    """Keeps a state for each game. The state sees every step, forced moves too."""

    module: Any
    states: dict[int, Tensor] = field(default_factory=dict)

    @torch.no_grad()
    def act(self, turn: Turn) -> NDArray[np.intp]:
        if len(turn) == 0:
            return np.zeros(0, np.intp)
        passes = np.split(np.arange(len(turn)), range(_ROWS_PER_PASS, len(turn), _ROWS_PER_PASS))
        with evaluating(self.module, _seed_of(turn)):
            logits = np.concatenate([self._logits(turn, rows) for rows in passes])
        return choose_actions(logits, turn)

    def _logits(self, turn: Turn, rows: NDArray[np.intp]) -> Array:
        module, padded = self.module, np.resize(rows, _ROWS_PER_PASS)
        (initial,) = module.initial_state(1).to(_device_of(module))
        states = [self.states[turn.slots[row]] if turn.steps[row] else initial for row in padded]
        inputs = _as_tensors(module, turn.observations[padded], turn.masks[padded])
        step: Any = module.step if isinstance(module, OwnPolicy) else module
        logits, _, after = step(*inputs, torch.stack(states))
        self.states.update(zip(turn.slots[rows].tolist(), map(torch.clone, after), strict=False))
        return np.asarray(logits[: len(rows)].float().cpu())


def _as_tensors(module: nn.Module, observations: Array, masks: Array) -> tuple[Tensor, Tensor]:
    device = _device_of(module)
    return torch.as_tensor(observations).to(device).float(), torch.as_tensor(masks).to(device)


def _seed_of(turn: Turn) -> int:
    """For a network that adds noise of its own."""
    return int(turn.steps.sum())
