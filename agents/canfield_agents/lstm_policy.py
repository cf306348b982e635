"""Action masks for sb3-contrib's RecurrentPPO, which has none of its own."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentMultiInputActorCriticPolicy
from stable_baselines3.common.distributions import Distribution
from torch import Tensor

from canfield_agents.network.graph import MASKED_LOGIT
from canfield_env.errors import CanfieldError


class MaskedLstmPolicy(RecurrentMultiInputActorCriticPolicy):
    """sb3-contrib's `MultiInputLstmPolicy`, which never takes a masked action.

    The mask comes in the observation: `RecurrentPPO(MaskedLstmPolicy, MaskInObservation(env))`,
    where `env` may come from `make_sb3_env`. So `predict` needs no more arguments than usual.
    `policy_kwargs` takes all the arguments of `MultiInputLstmPolicy`, and this one:

    Args:
        mask_key: The mask's key in the observation.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        *args: Any,
        mask_key: str = "action_mask",
        **kwargs: Any,
    ) -> None:
        parts = observation_space.spaces if isinstance(observation_space, spaces.Dict) else {}
        if mask_key not in parts:
            raise CanfieldError(
                f"MaskedLstmPolicy needs a Dict observation with the key {mask_key!r}: wrap the "
                "environment in MaskInObservation, or give mask_key in policy_kwargs"
            )
        shape = parts[mask_key].shape
        if not isinstance(action_space, spaces.Discrete) or shape != (action_space.n,):
            raise CanfieldError(
                f"a mask of shape {shape} does not fit the actions {action_space}; a frame stack "
                "must leave the mask out"
            )
        super().__init__(observation_space, action_space, *args, **kwargs)
        self.mask_key = mask_key
        self._masked = torch.empty(0)

    def forward(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().forward(self._remember_mask(obs), *args, **kwargs)

    def get_distribution(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().get_distribution(self._remember_mask(obs), *args, **kwargs)

    def evaluate_actions(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().evaluate_actions(self._remember_mask(obs), *args, **kwargs)

    def _remember_mask(self, observations: Any) -> Any:
        """Keep the observations' mask for `_get_action_dist_from_latent`, and return them.

        SB3 builds the distribution in that method, and does not give it the observations.
        """
        masks = observations[self.mask_key]
        self._masked = masks == 0
        if not (self._masked | (masks == 1)).all():
            raise CanfieldError(
                f"the mask must hold only 0 and 1: leave {self.mask_key!r} out of the "
                "norm_obs_keys of VecNormalize"
            )
        return observations

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        # A finite logit, as the rows that pad a sequence have every action masked.
        logits = self.action_net(latent_pi).masked_fill(self._masked, MASKED_LOGIT)
        return self.action_dist.proba_distribution(action_logits=logits)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        """Return the arguments for `policy.save`, with the LSTM's, which sb3-contrib omits."""
        return super()._get_constructor_parameters() | {
            "mask_key": self.mask_key,
            "lstm_hidden_size": self.lstm_actor.hidden_size,
            "n_lstm_layers": self.lstm_actor.num_layers,
            "shared_lstm": self.shared_lstm,
            "enable_critic_lstm": self.enable_critic_lstm,
            "lstm_kwargs": self.lstm_kwargs,
        }
