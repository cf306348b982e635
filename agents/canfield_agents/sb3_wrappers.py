"""The wrappers that an SB3 model learned behind, and putting them around the benchmark's games."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnv,
    VecMonitor,
    VecNormalize,
    unwrap_vec_normalize,
)

from canfield_agents.user_code import failing_as
from canfield_env.errors import CanfieldError

Wrapper = Callable[[Any], Any]

NO_STATISTICS = (
    "it learned behind VecNormalize, whose statistics a model does not hold. Give evaluate the "
    "live model, the folder of a ValidationCallback, or a vec_env_wrapper that calls "
    "VecNormalize.load"
)


@dataclass(frozen=True)
class Wrappers:
    """What lay between the environment and a model in its training."""

    env_wrapper: Wrapper | None = None
    vec_env_wrapper: Wrapper | None = None
    statistics: bytes | None = None
    """The model's `VecNormalize`, as its `save` writes it."""

    def around_env(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """`env` behind `env_wrapper`. A `NormalizeObservation` in it stops learning."""
        with failing_as("env_wrapper failed"):
            wrapped = layer = env if self.env_wrapper is None else self.env_wrapper(env)
            if not isinstance(wrapped, gym.Env) or wrapped.unwrapped is not env.unwrapped:
                raise CanfieldError("it must return a wrapper around the env that it is given")
        while isinstance(layer, gym.Wrapper):
            if isinstance(layer, gym.wrappers.NormalizeObservation):
                layer.update_running_mean = False
                if _is_fresh(layer.obs_rms):
                    raise CanfieldError(
                        "it learned behind NormalizeObservation, whose statistics a model does "
                        "not hold. Let env_wrapper set that wrapper's obs_rms to those of the "
                        "training, or train behind VecNormalize"
                    )
            layer = layer.env
        return wrapped

    def around_vec_env(self, base: VecEnv) -> VecEnv:
        """`base` behind `vec_env_wrapper`, and normalised by the training's frozen statistics."""
        env = self._wrap(base)
        learned = None if self.statistics is None else pickle.loads(self.statistics)
        if (own := unwrap_vec_normalize(env)) is not None:
            own.training = False
            if learned is not None:
                own.obs_rms = learned.obs_rms
            elif own.norm_obs and _is_fresh(own.obs_rms):
                raise CanfieldError(NO_STATISTICS)
        elif learned is not None:
            learned.training = False
            with failing_as("put VecNormalize in vec_env_wrapper, where it was in training"):
                learned.set_venv(base if learned.comes_first else env)
            env = self._wrap(learned) if learned.comes_first else learned
        return env

    def _wrap(self, env: VecEnv) -> VecEnv:
        with failing_as("vec_env_wrapper failed"):
            wrapped = env if self.vec_env_wrapper is None else self.vec_env_wrapper(env)
            if not isinstance(wrapped, VecEnv) or wrapped.unwrapped is not env.unwrapped:
                raise CanfieldError("it must return a wrapper around the VecEnv that it is given")
        return wrapped


def statistics_of(normalizer: VecNormalize | None) -> bytes | None:
    """A `VecNormalize` as a pickle, if it normalises observations."""
    if normalizer is None or not normalizer.norm_obs:
        return None
    _, *beneath, _ = layers_of(normalizer)
    # The pickle leaves out the wrappers beneath, so note whether any of them changed observations.
    normalizer.comes_first = all(isinstance(each, VecMonitor | VecCheckNan) for each in beneath)  # type: ignore[attr-defined]
    return pickle.dumps(normalizer)


def layers_of(env: Any) -> Iterator[Any]:
    """A `VecEnv`'s wrappers from the outside in, and then what they wrap."""
    while env is not None:
        yield env
        env = vars(env).get("venv")


def _is_fresh(statistics: Any) -> bool:
    """Whether a running mean, or each of a dict of them, has seen no observation."""
    each_key = statistics.values() if isinstance(statistics, dict) else [statistics]
    return all(each.count < 1 for each in each_key)
