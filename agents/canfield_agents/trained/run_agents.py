"""The torch policies of `canfield train` as agents, recurrent ones too."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from stable_baselines3.common.policies import BasePolicy

from canfield_agents.network.checkpoints import Weights
from canfield_agents.protocol import Agent, Turn
from canfield_agents.runs import History
from canfield_agents.trained.agents import PolicyAgent, choose_actions
from canfield_agents.trained.own_policy import OwnPolicy
from canfield_agents.trained.run_policies import blank_policy, load_tensors
from canfield_env.envs.settings import Settings
from canfield_env.jit.structs import Array

# A matrix product rounds by the shape of its batch, so every pass has this many rows.
_ROWS_PER_PASS = 64


def run_agent(weights: Weights) -> Agent:
    """The agent of a run whose policy is an MLP or a user's own network."""
    settings, history = weights.settings(), History.from_json(weights.about, weights.path)
    policy = blank_policy(weights.config, history.source, settings)
    load_tensors(policy, weights)
    return agent_of(policy, settings)


def agent_of(policy: BasePolicy, settings: Settings) -> Agent:
    if isinstance(policy, OwnPolicy) and policy.is_recurrent:
        return RecurrentAgent(policy, settings)
    return PolicyAgent(partial(_logits, policy), settings)


@torch.no_grad()
def _logits(policy: Any, observations: Array, masks: Array) -> Array:
    policy.set_training_mode(False)
    inputs = torch.tensor(observations, device=policy.device)
    return np.asarray(policy.get_distribution(inputs, masks).distribution.logits.cpu())


class RecurrentAgent:
    """Keeps a state for each game, which sees every step, also those with one move alone."""

    def __init__(self, policy: OwnPolicy, settings: Settings) -> None:
        self._policy = policy
        self._states: dict[int, torch.Tensor] = {}
        self.rules, self.view, self.stock = settings.rules_as_given, settings.view, settings.stock
        self.repeats, self.encoding = settings.repeats, settings.encoding
        self.env_options = {"extended": settings.extended}

    @torch.no_grad()
    def act(self, turn: Turn) -> NDArray[np.intp]:
        self._policy.set_training_mode(False)
        passes = np.split(np.arange(len(turn)), range(_ROWS_PER_PASS, len(turn), _ROWS_PER_PASS))
        logits = np.concatenate([self._logits(turn, rows) for rows in passes])
        return choose_actions(logits, turn)

    def _logits(self, turn: Turn, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        policy, padded = self._policy, np.resize(rows, _ROWS_PER_PASS)
        (initial,) = policy.initial_state(1)
        states = [self._states[turn.slots[row]] if turn.steps[row] else initial for row in padded]
        observations, masks = (
            torch.as_tensor(each[padded], device=policy.device)
            for each in (turn.observations, turn.masks)
        )
        logits, _, after = policy.step(observations, masks, torch.stack(states))
        assert after is not None
        self._states.update(zip(turn.slots[rows].tolist(), map(torch.clone, after), strict=False))
        return logits[: len(rows)].numpy(force=True)
