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

from canfield_agents.network.module import as_array
from canfield_agents.network.observations import card_rows, checked_batch
from canfield_agents.network.recurrent import RecurrentCardNetwork, fill_from_memory, memory_inputs
from canfield_agents.players import PolicyPlayer, PressingPlayer, choose_actions
from canfield_agents.protocol import Turn
from canfield_agents.run_policies import OwnPolicy
from canfield_agents.spec import AgentSpec, digest_of
from canfield_env.engine.pack import CARDS
from canfield_env.envs.encodings.card_features import CardRow
from canfield_env.envs.settings import Settings
from canfield_env.jit.structs import Array

# A matrix product rounds by the shape of its batch, so every recurrent pass has this many rows.
_ROWS_PER_PASS = 64
_CARDS_PER_PASS = 1024


def agent_of(policy: BasePolicy, settings: Settings) -> AgentSpec:
    """A policy of `canfield train` as an agent that plays `settings`."""
    return AgentSpec.playing(_player_of(policy), settings, extended=settings.extended)


def agent_of_module(module: nn.Module) -> AgentSpec:
    """A module with the interface that `canfield train` asks of a user's network, as an agent."""
    state = module.state_dict().items()
    digest = digest_of({name: as_array(each) for name, each in state if isinstance(each, Tensor)})
    return AgentSpec(player=_player_of(module), name=type(module).__name__, digest=digest)


def _player_of(module: nn.Module) -> Any:
    network = module.network if isinstance(module, OwnPolicy) else module
    if type(network) is RecurrentCardNetwork:
        return _RecallingPlayer(network)
    is_recurrent = hasattr(network, "initial_state")
    return _RecurrentPlayer(module) if is_recurrent else _FeedforwardPlayer(module)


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
            return PolicyPlayer(self.logits).act(turn)

    def logits(self, observations: Array, masks: Array) -> Array:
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


class _RecallingPlayer:
    """Plays as `RecurrentCardNetwork.forward` would, but leaves out the work that has no effect."""

    def __init__(self, network: RecurrentCardNetwork) -> None:
        self._memory = network.memory
        self._pressing = PressingPlayer(_FeedforwardPlayer(network.cards).logits)
        # The LSTM's hidden and cell states, each with 52 rows for each slot.
        self._states = network.memory.readout.weight.new_zeros(2, 0, self._memory.lstm.hidden_size)

    @torch.no_grad()
    def act(self, turn: Turn) -> NDArray[np.intp]:
        table, _ = checked_batch(turn.observations, turn.masks)
        if len(new_games := turn.slots[turn.steps == 0]):
            missing = max((new_games.max() + 1) * CARDS - self._states.shape[1], 0)
            self._states = nn.functional.pad(self._states, (0, 0, 0, missing))
            self._states.unflatten(1, (-1, CARDS))[:, new_games] = 0

        # A card that has reached a column or a foundation is never out of sight again.
        cards = card_rows(table)
        hideable = np.flatnonzero((cards[..., CardRow.HOME] | cards[..., CardRow.COLUMN]) == 0)
        padded = np.pad(hideable, (0, -len(hideable) % _CARDS_PER_PASS), "edge")
        places = torch.from_numpy(turn.slots[padded // CARDS] * CARDS + padded % CARDS)
        inputs = memory_inputs(table).flatten(0, 1).index_select(0, torch.from_numpy(padded))
        outputs = np.zeros((len(turn) * CARDS, 2), np.float32)
        for first in range(0, len(padded), _CARDS_PER_PASS):
            own = slice(first, first + _CARDS_PER_PASS)
            outputs[padded[own]] = self._remember(inputs[own], places[own])
        filled = fill_from_memory(table, outputs.reshape(-1, CARDS, 2))
        return self._pressing.act_on(filled, turn)

    def _remember(self, inputs: Tensor, places: Tensor) -> Array:
        """Step the LSTM's states at `places`, and return the memory's outputs for them."""
        places, (weights,) = places.to(self._states.device), self._memory.lstm.all_weights
        before = [each.index_select(0, places) for each in self._states]
        after = torch.lstm_cell(inputs.to(self._states), before, *weights)
        for stored, each in zip(self._states, after, strict=True):
            stored.index_copy_(0, places, each)
        return as_array(self._memory.readout(after[0]))


def _as_tensors(module: nn.Module, observations: Array, masks: Array) -> tuple[Tensor, Tensor]:
    device = _device_of(module)
    return torch.as_tensor(observations).to(device).float(), torch.as_tensor(masks).to(device)


def _seed_of(turn: Turn) -> int:
    """For a network that adds noise of its own."""
    return int(turn.steps.sum())
