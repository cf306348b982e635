"""Torch modules as sb3-contrib policies: the card network, and a user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.network.module import CardNetwork
from canfield_agents.user_code import failing_as
from canfield_env.envs.encodings.registry import ENCODINGS
from canfield_env.errors import CanfieldError


class _ModulePolicy(MaskableActorCriticPolicy):
    """A policy and a value from one module, whose `forward` gives logits and values."""

    network: nn.Module

    def _network(self) -> nn.Module:
        raise NotImplementedError

    def _outputs(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The masked logits, and the values."""
        raise NotImplementedError

    def _build(self, lr_schedule: Schedule) -> None:
        self.network = self._network()
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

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

    def _assess(self, obs: Any, action_masks: Any) -> tuple[Tensor, Tensor]:
        observations = torch.atleast_2d(torch.as_tensor(obs))
        shape = len(observations), int(self.action_space.n)  # type: ignore[attr-defined]
        masks = torch.ones(shape) if action_masks is None else torch.as_tensor(action_masks)
        logits, values = self._outputs(observations, masks.reshape(shape).bool())
        return logits, values.reshape(-1, 1)


class CardPolicy(_ModulePolicy):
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
        cards = ENCODINGS["cards"]
        if observation_space.shape != cards.high.shape or action_space != cards.action_space():
            raise CanfieldError("CardPolicy needs the spaces of the encoding 'cards', unwrapped")
        self.width, self.layers, self.threads = width, layers, threads
        self.plan_features = plan_features
        # For a trainer that reads the cards' vectors of a rollout's step, without a second pass.
        self.keeps_cards, self.last_cards = False, torch.empty(0)
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )

    def _network(self) -> nn.Module:
        return CardNetwork(self.width, self.layers, self.threads, self.plan_features)

    def _outputs(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        if self.keeps_cards and not self.training:
            logits, values, self.last_cards = self.network._run(observations, masks, True)  # noqa: SLF001
        else:
            logits, values = self.network(observations, masks)
        return logits, values

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        """The value does not depend on the mask, and an empty one saves computing logits."""
        return self._assess(obs, np.zeros((len(obs), ENCODINGS["cards"].actions), np.bool_))[1]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ("observation_space", "action_space", "width", "layers", "threads", "plan_features")
        options = {
            name: getattr(self, name) for name in (*names, "optimizer_class", "optimizer_kwargs")
        }
        return options | {"lr_schedule": self._dummy_schedule}


class OwnPolicy(_ModulePolicy):
    """A user's module, made as `kind(observation_space, action_space, **options)`."""

    def __init__(
        self, *args: Any, kind: type[nn.Module], options: dict[str, Any], **kwargs: Any
    ) -> None:
        self._kind, self._options = kind, options
        self.current_masks: Callable[[], Any] = _no_masks
        super().__init__(*args, **kwargs)

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self._assess(obs, self.current_masks())[1]

    def _network(self) -> nn.Module:
        with failing_as(f"cannot make {self._kind.__name__}"):
            network = self._kind(self.observation_space, self.action_space, **self._options)
            self._try_out(network)
            if not any(each.requires_grad for each in network.parameters()):
                raise CanfieldError("it has no parameter to train")
        return network

    def _outputs(self, observations: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        masks = masks.to(observations.device)
        with failing_as(f"{self._kind.__name__}.forward failed"):
            logits, values = self.network(observations.float(), masks)
        return logits.masked_fill(~masks, MASKED_LOGIT), values

    @torch.no_grad()
    def _try_out(self, network: nn.Module) -> None:
        """Two sizes of batch, so that no shape is right by chance. This also sizes lazy layers."""
        for batch in (2, 3):
            shape = batch, int(self.action_space.n)  # type: ignore[attr-defined]
            observations = torch.zeros(batch, *self.observation_space.shape or ())
            found = network.eval()(observations, torch.ones(shape, dtype=torch.bool))
            parts = found if isinstance(found, tuple | list) else [found]
            shapes = [
                tuple(each.shape) if isinstance(each, Tensor) else type(each) for each in parts
            ]
            if shapes not in ([shape, (batch,)], [shape, (batch, 1)]):
                raise CanfieldError(
                    f"for a batch of {batch}, forward must return logits of shape {shape} and "
                    f"values of shape ({batch},), not {' and '.join(map(str, shapes))}"
                )
        network.train()


def _no_masks() -> None:
    """Unlike a lambda, this can be pickled."""


def _sample(chances: Tensor) -> Tensor:
    """One random number a row, where `torch.multinomial` draws one an action."""
    running = chances.cumsum(-1)
    # A threshold in (0, total] can never pick an action whose chance is zero.
    threshold = (1 - torch.rand_like(running[:, -1:])) * running[:, -1:]
    return torch.searchsorted(running, threshold)[:, 0]
