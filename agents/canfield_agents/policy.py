"""The card network as an sb3-contrib policy."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor

from canfield_agents.network.module import CardNetwork
from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.encodings.card_features import OBSERVATION_SIZE
from canfield_env.errors import CanfieldError


class CardPolicy(MaskableActorCriticPolicy):
    """A policy and a value on one vector a card: `MaskablePPO(CardPolicy, env)`.

    `policy_kwargs` may set `width` (a multiple of 32), `layers`, `threads` for its CPU kernels,
    and SB3's `optimizer_class` and `optimizer_kwargs`. Observations must come as the environment
    makes them, not normalised.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        width: int = 32,
        layers: int = 3,
        threads: int = 1,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if observation_space.shape != (OBSERVATION_SIZE,) or action_space != spaces.Discrete(
            ACTIONS
        ):
            raise CanfieldError("CardPolicy needs the spaces of a Canfield environment, unwrapped")
        self.width, self.layers, self.threads = width, layers, threads
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    def _build(self, lr_schedule: Schedule) -> None:
        self.network = CardNetwork(self.width, self.layers, self.threads)
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {
            "observation_space": self.observation_space,
            "action_space": self.action_space,
            "lr_schedule": self._dummy_schedule,
            "width": self.width,
            "layers": self.layers,
            "threads": self.threads,
            "optimizer_class": self.optimizer_class,
            "optimizer_kwargs": self.optimizer_kwargs,
        }

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits, values = self._assess(obs, action_masks)
        log_chances = logits.log_softmax(-1)
        actions = logits.argmax(-1) if deterministic else _sample(logits.softmax(-1))
        return actions, values, log_chances.gather(1, actions[:, None])[:, 0]

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits, values = self._assess(obs, action_masks)
        log_chances = logits.log_softmax(-1)
        entropy = -(logits.softmax(-1) * log_chances).sum(-1)
        return values, log_chances.gather(1, actions.long().reshape(-1, 1))[:, 0], entropy

    def get_distribution(self, obs: PyTorchObs, action_masks: Any = None) -> MaskableDistribution:
        distribution = self.action_dist.proba_distribution(self._assess(obs, action_masks)[0])
        distribution.apply_masking(action_masks)
        return distribution

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self._assess(obs, np.zeros((len(obs), ACTIONS), np.bool_))[1]

    def _assess(self, obs: PyTorchObs, action_masks: Any) -> tuple[Tensor, Tensor]:
        if isinstance(obs, Tensor) and obs.is_floating_point() and obs.frac().any():
            raise CanfieldError("CardPolicy needs observations as they come, not normalised")
        observations = _as_array(obs, np.uint8).reshape(-1, OBSERVATION_SIZE)
        if action_masks is None:
            action_masks = np.ones((len(observations), ACTIONS), np.bool_)
        masks = _as_array(action_masks, np.bool_).reshape(len(observations), ACTIONS)
        logits, values = self.network(observations, masks)
        return logits, values[:, None]


def _as_array(values: Any, dtype: type) -> Any:
    array = values.cpu().numpy() if isinstance(values, Tensor) else values
    return np.require(array, dtype, ["C", "W"])


def _sample(chances: Tensor) -> Tensor:
    """One random number a row, where `torch.multinomial` draws one an action."""
    running = chances.cumsum(-1)
    # A threshold in (0, total] can never pick an action whose chance is zero.
    threshold = (1 - torch.rand_like(running[:, -1:])) * running[:, -1:]
    return torch.searchsorted(running, threshold)[:, 0]
