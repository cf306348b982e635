"""An asymmetric critic: a second network, which values the same games under another view."""

from copy import copy

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import update_learning_rate

from canfield_env.jit.structs import Array
from canfield_train.training.buffer import SubsampledBuffer
from canfield_train.training.env import TrainingEnv


class Critic(BaseCallback):
    """Replaces the policy's values in each rollout's advantages, and then learns their returns.

    The policy never sees its view, and it is no part of the trained agent.
    """

    model: MaskablePPO

    def __init__(self, model: MaskablePPO, games: TrainingEnv, view: str) -> None:
        super().__init__()
        self._games, self._view = games, view
        self.learning_rate = 0.0
        self.policy: MaskableActorCriticPolicy = model.policy_class(  # type: ignore[assignment]
            model.observation_space, model.action_space, model.lr_schedule, **model.policy_kwargs
        ).to(model.device)
        self._observations: list[Array] = []
        self._values: list[torch.Tensor] = []

    def _on_rollout_start(self) -> None:
        self.policy.set_training_mode(False)
        self._observations, self._values = [], []
        self._on_step()

    @torch.no_grad()
    def _on_step(self) -> bool:
        self._observations.append(self._games.episodes.observe(self._view))
        observations = torch.as_tensor(self._observations[-1], device=self.model.device)
        masks = self._games.action_masks()
        self._values.append(self.policy(observations, True, masks)[1].flatten())
        return True

    def _on_rollout_end(self) -> None:
        rollout = self.model.rollout_buffer
        rollout.values = torch.stack(self._values[:-1]).cpu().numpy()
        rollout.compute_returns_and_advantage(self._values[-1], self.locals["dones"])
        self._learn()

    def _learn(self) -> None:
        """Fit the values to the rollout's returns, with the policy's own minibatch settings."""
        model, policy = self.model, self.policy
        rollout: SubsampledBuffer = copy(self.locals["rollout_buffer"])
        rollout.observations = np.stack(self._observations[:-1])
        policy.set_training_mode(True)
        update_learning_rate(policy.optimizer, self.learning_rate)
        for _ in range(model.n_epochs):
            for batch in rollout.minibatches(model.batch_size or rollout.values.size):
                values = policy.evaluate_actions(batch.observations, batch.actions, batch.masks)[0]
                policy.optimizer.zero_grad()
                batch.value_errors(values).mean().backward()
                torch.nn.utils.clip_grad_norm_(policy.parameters(), model.max_grad_norm)
                policy.optimizer.step()
