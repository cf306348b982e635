"""`MaskInObservation`, for trainers that look for the action mask in the observation."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from canfield_env.errors import CanfieldError

__all__ = ["MaskInObservation"]

_Observation = dict[str, NDArray[Any]]

VECTOR_WRAPPERS: dict[type, type] = {}
"""For each kind of vector environment, the wrapper that `MaskInObservation` makes in its place.

`canfield_train.sb3_env` adds SB3's kind, as this package cannot import SB3.
"""


def refuse_truncated(space: Any) -> None:
    """Raise if a wrapper has rescaled a space of bytes to a smaller range.

    `RescaleObservation` keeps the dtype, so on bytes it rounds every count down to 0 or 1.
    """
    if isinstance(space, gym.spaces.Box) and space.dtype == np.uint8:
        spans = np.unique(space.high - space.low)
        if len(spans) == 1 and spans[0] < np.iinfo(np.uint8).max:
            raise CanfieldError(
                "a wrapper such as RescaleObservation has squeezed the observation's bytes into "
                "a smaller range, which destroys its counts. Put DtypeObservation(env, "
                "np.float32) under that wrapper; the card network needs neither"
            )


class MaskJoiner:
    """Joins an observation and its mask into one dict. `space` is the space of those dicts."""

    def __init__(
        self,
        box: Any,
        actions: Any,
        observation_key: str = "observations",
        mask_key: str = "action_mask",
        mask_dtype: str = "float32",
    ) -> None:
        if not (isinstance(box, gym.spaces.Box) and isinstance(actions, gym.spaces.Discrete)):
            raise CanfieldError("MaskInObservation wraps an environment whose observation is a Box")
        refuse_truncated(box)
        if observation_key == mask_key:
            raise CanfieldError(f"the observation and the mask cannot both be {mask_key!r}")
        self._observation_key, self._mask_key = observation_key, mask_key
        self._mask_dtype: Any = np.dtype(mask_dtype).type
        floats = gym.spaces.Box(box.low.astype(np.float32), box.high.astype(np.float32))
        mask = gym.spaces.Box(0, 1, (int(actions.n),), self._mask_dtype)
        self.space = gym.spaces.Dict({observation_key: floats, mask_key: mask})
        if stamp := getattr(actions, "canfield", None):
            self.space.canfield = stamp  # type: ignore[attr-defined]

    def __call__(self, observation: NDArray[Any], mask: NDArray[Any]) -> _Observation:
        return {
            self._observation_key: observation.astype(np.float32),
            self._mask_key: mask.astype(self._mask_dtype),
        }


class MaskInObservation(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Observe a `Dict` of the observation, as float32, and the mask.

    The defaults are what RLlib expects.

    Args:
        env: An environment. For a vector environment or one from `make_sb3_env`, the result is a
            wrapper of that kind.
        observation_key: Tianshou wants `obs`.
        mask_key: Tianshou wants `mask`.
        mask_dtype: Tianshou and TorchRL want `bool`.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        for kind, wrapper in VECTOR_WRAPPERS.items():
            if isinstance(env, kind):
                return wrapper(env, *args, **kwargs)
        return super().__new__(cls)

    def __init__(
        self,
        env: gym.Env[NDArray[Any], Any],
        observation_key: str = "observations",
        mask_key: str = "action_mask",
        mask_dtype: str = "float32",
    ) -> None:
        if not isinstance(env, gym.Env):
            raise CanfieldError(
                "MaskInObservation wraps a Gymnasium environment or one from make_sb3_env, not "
                f"{env!r:.60}. Give it to SB3's make_vec_env as the wrapper_class"
            )
        gym.utils.RecordConstructorArgs.__init__(
            self, observation_key=observation_key, mask_key=mask_key, mask_dtype=mask_dtype
        )
        super().__init__(env)
        spaces = env.observation_space, env.action_space
        self._join = MaskJoiner(*spaces, observation_key, mask_key, mask_dtype)
        self.observation_space = self._join.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._join(observation, info["action_mask"]), info

    def step(self, action: Any) -> tuple[_Observation, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._join(observation, info["action_mask"]), reward, terminated, truncated, info


class _VectorMaskInObservation(gym.vector.VectorWrapper):
    """`MaskInObservation` for a Gymnasium vector environment."""

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any], *args: Any, **kwargs: Any) -> None:
        super().__init__(env)
        spaces = env.single_observation_space, env.single_action_space
        self._join = MaskJoiner(*spaces, *args, **kwargs)
        self.single_observation_space = self._join.space
        self.observation_space = batch_space(self._join.space, env.num_envs)
        self.autoreset_mode = env.metadata.get("autoreset_mode")  # where TorchRL looks for it

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        if infos["_action_mask"].all():
            return self._join(observations, infos["action_mask"]), infos
        # The infos of a partial reset have no masks for the other envs.
        inner: Any = self.env.unwrapped
        return self._join(observations, np.array(inner.call("action_masks"))), infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        masks = infos["action_mask"]
        for row in np.flatnonzero(infos.get("_final_obs", ())):
            final_mask = infos["final_info"]["action_mask"][row]
            infos["final_obs"][row] = self._join(infos["final_obs"][row], final_mask)
        return self._join(observations, masks), rewards, terminated, truncated, infos


VECTOR_WRAPPERS[gym.vector.VectorEnv] = _VectorMaskInObservation
