"""For trainers that look for the action mask in the observation."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from canfield_env.errors import CanfieldError

__all__ = ["MaskInObservation"]

_Observation = dict[str, NDArray[Any]]


class MaskInObservation(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Observe a `Dict` of the observation, as float32, and the mask.

    The defaults are what RLlib expects. Tianshou takes `observation_key="obs", mask_key="mask"`,
    and both it and TorchRL take `mask_dtype="bool"`.
    """

    def __init__(
        self,
        env: gym.Env[NDArray[Any], Any],
        observation_key: str = "observations",
        mask_key: str = "action_mask",
        mask_dtype: str = "float32",
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, observation_key=observation_key, mask_key=mask_key, mask_dtype=mask_dtype
        )
        super().__init__(env)
        box, choices = env.observation_space, env.action_space
        if not (isinstance(box, gym.spaces.Box) and isinstance(choices, gym.spaces.Discrete)):
            raise CanfieldError(
                "MaskInObservation wraps one environment, whose observation is a Box"
            )
        if observation_key == mask_key:
            raise CanfieldError(f"the observation and the mask cannot both be {mask_key!r}")
        self._observation_key, self._mask_key = observation_key, mask_key
        self._mask_dtype: Any = np.dtype(mask_dtype).type
        self.observation_space = gym.spaces.Dict(
            {
                observation_key: gym.spaces.Box(
                    box.low.astype(np.float32), box.high.astype(np.float32)
                ),
                mask_key: gym.spaces.Box(0, 1, (int(choices.n),), self._mask_dtype),
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._joined(observation, info), info

    def step(self, action: Any) -> tuple[_Observation, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._joined(observation, info), reward, terminated, truncated, info

    def _joined(self, observation: NDArray[Any], info: dict[str, Any]) -> _Observation:
        return {
            self._observation_key: observation.astype(np.float32),
            self._mask_key: info["action_mask"].astype(self._mask_dtype),
        }
