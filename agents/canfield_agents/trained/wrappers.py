"""The wrappers that a model learned behind, and putting them around the benchmark's games."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.vec_env import (
    VecCheckNan,
    VecEnv,
    VecMonitor,
    VecNormalize,
    unwrap_vec_normalize,
)

from canfield_agents.user_code import failing_as
from canfield_env.errors import CanfieldError

NO_STATISTICS = (
    "it learned behind VecNormalize, whose statistics a model does not hold. Give evaluate the "
    "live model, the folder of a ValidationCallback, or a vec_env_wrapper that calls "
    "VecNormalize.load"
)


@dataclass(frozen=True)
class Wrappers:
    env_wrapper: Callable[[Any], Any] | None = None
    vec_env_wrapper: Callable[[Any], Any] | None = None
    statistics: bytes | None = None
    """The model's `VecNormalize`, as its `save` writes it."""

    def around(self, base: VecEnv) -> VecEnv:
        """`base` behind `vec_env_wrapper`, and normalised as in training, with no more learning."""
        env = self._wrapped(base)
        learned = None if self.statistics is None else pickle.loads(self.statistics)
        if (own := unwrap_vec_normalize(env)) is not None:
            own.training = False
            if learned is not None:
                own.obs_rms = learned.obs_rms
            elif own.norm_obs and _has_seen_nothing(own):
                raise CanfieldError(NO_STATISTICS)
        elif learned is not None:
            learned.training = False
            with failing_as("put VecNormalize in vec_env_wrapper, where it was in training"):
                learned.set_venv(base if learned.comes_first else env)
            env = self._wrapped(learned) if learned.comes_first else learned
        return env

    def _wrapped(self, env: VecEnv) -> VecEnv:
        if self.vec_env_wrapper is None:
            return env
        with failing_as("vec_env_wrapper failed"):
            wrapped = self.vec_env_wrapper(env)
            if not isinstance(wrapped, VecEnv) or wrapped.unwrapped is not env.unwrapped:
                raise CanfieldError("it must return a wrapper around the VecEnv that it is given")
        return wrapped


def statistics_of(normalizer: VecNormalize | None) -> bytes | None:
    if normalizer is None or not normalizer.norm_obs:
        return None
    _, *beneath, _ = layers_of(normalizer)
    # A pickle keeps this, though not the wrappers that it is about.
    normalizer.comes_first = all(isinstance(each, VecMonitor | VecCheckNan) for each in beneath)  # type: ignore[attr-defined]
    return pickle.dumps(normalizer)


def layers_of(env: Any) -> Iterator[Any]:
    """A `VecEnv`'s wrappers from the outside in, and then what they wrap."""
    while env is not None:
        yield env
        env = vars(env).get("venv")


def _has_seen_nothing(normalizer: VecNormalize) -> bool:
    found = normalizer.obs_rms
    return all(each.count < 1 for each in (found.values() if isinstance(found, dict) else [found]))
