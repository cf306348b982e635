"""The card network as an sb3-contrib policy, and the base class of such policies."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import (
    MaskableCategorical,
    MaskableCategoricalDistribution,
    MaskableDistribution,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from canfield_agents.network.module import CardNetwork
from canfield_agents.network.observations import check_spaces
from canfield_env.engine.actions import ACTIONS
from canfield_env.errors import CanfieldError


class ModulePolicy(MaskableActorCriticPolicy):
    """The base of policies that wrap one torch module, which gives both logits and values."""

    network: nn.Module

    def _network(self) -> nn.Module:
        raise NotImplementedError

    def _outputs(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """Run the module, and return its masked logits and its values."""
        logits, values = self.network(observations, masks)
        return logits, values

    def _build(self, lr_schedule: Schedule) -> None:
        self.network = self._network()
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits, values = self.logits_and_values(obs, action_masks)
        log_probs = logits.log_softmax(-1)
        actions = logits.argmax(-1) if deterministic else _sample(logits.softmax(-1))
        return actions, values, log_probs.gather(1, actions[:, None])[:, 0]

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        logits, values = self.logits_and_values(obs, action_masks)
        return values, *log_probs_and_entropy(logits, actions)

    def get_distribution(self, obs: PyTorchObs, action_masks: Any = None) -> MaskableDistribution:
        logits = self.logits_and_values(obs, action_masks)[0]
        validate = None if len(logits) else False  # torch's own check fails on an empty batch
        distribution = MaskableCategoricalDistribution(logits.shape[1])
        distribution.distribution = MaskableCategorical(
            logits=logits, validate_args=validate, masks=action_masks
        )
        return distribution

    def logits_and_values(self, obs: Any, action_masks: Any) -> tuple[Tensor, Tensor]:
        """Return masked logits (batch, actions) and values (batch, 1)."""
        observations = torch.atleast_2d(torch.as_tensor(obs))
        shape = len(observations), int(self.action_space.n)  # type: ignore[attr-defined]
        masks = torch.ones(shape) if action_masks is None else torch.as_tensor(action_masks)
        logits, values = self._outputs(observations, masks.reshape(shape).bool())
        return logits, values.reshape(-1, 1)


class CardPolicy(ModulePolicy):
    """`CardNetwork` as a policy: `MaskablePPO(CardPolicy, env)`.

    Observations must come as the `cards` encoding makes them, not normalised. These, and SB3's
    `optimizer_class` and `optimizer_kwargs`, can be set in `policy_kwargs`:

    Args:
        width: The length of a card's vector: a multiple of 32.
        layers: How many rounds of message passing there are.
        threads: How many CPU threads share a batch.
        plan_features: Whether its inputs include relaxed plans, which makes it learn faster.
    """

    network: CardNetwork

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
        use_sde: bool | None = None,
        plan_features: bool = False,
    ) -> None:
        if use_sde is not None:  # which PPO and A2C pass, and MaskablePPO does not
            raise CanfieldError(
                "CardPolicy needs sb3-contrib's MaskablePPO. For a trainer without masks, use "
                "MlpPolicy on CanfieldMoves-v0"
            )
        check_spaces(observation_space, action_space)
        self.width, self.layers, self.threads = width, layers, threads
        self.plan_features = plan_features
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    def _network(self) -> nn.Module:
        return CardNetwork(self.width, self.layers, self.threads, self.plan_features)

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        """Return the values. They do not depend on the mask, and an empty one skips the logits."""
        return self.logits_and_values(obs, np.zeros((len(obs), ACTIONS), np.bool_))[1]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("observation_space", "action_space", "width", "layers", "threads", "plan_features")
        options = {
            name: getattr(self, name) for name in (*names, "optimizer_class", "optimizer_kwargs")
        }
        return options | {"lr_schedule": self._dummy_schedule}


def log_probs_and_entropy(logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log-probability of each row's action, and each row's entropy, both (batch,)."""
    log_probs = logits.log_softmax(-1)
    entropy = -(logits.softmax(-1) * log_probs).sum(-1)
    return log_probs.gather(1, actions.long().reshape(-1, 1))[:, 0], entropy


def _sample(probs: Tensor) -> Tensor:
    """Sample each row's action. `torch.multinomial` would use a random number per action."""
    cumulative = probs.cumsum(-1)
    # A threshold in (0, total] can never pick an action whose probability is zero.
    threshold = (1 - torch.rand_like(cumulative[:, -1:])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, threshold)[:, 0]
