"""An SB3 model's hyperparameters and wrappers, by which `compare` tells one experiment's seeds."""

import hashlib
import inspect
import re
from contextlib import suppress
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv

from canfield_agents.runs import SourceFile
from canfield_agents.trained.kept_source import KeptSource
from canfield_agents.trained.wrappers import layers_of
from canfield_train.parallel.serialization import users_modules

_WITHOUT_EFFECT = ("verbose", "device", "tensorboard_log", "stats_window_size", "filename")
_DESCRIBED_APART = ("policy", "env", "venv")
_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def config_of(model: Any) -> dict[str, Any]:
    env = model.get_env()
    *wrappers, base = layers_of(env)
    single = base.envs[0] if isinstance(base, DummyVecEnv) else None
    while isinstance(single, gym.Wrapper):
        wrappers.append(single)
        single = single.env
    return _arguments_of(model) | {
        "algorithm": type(model).__name__,
        "policy": str(model.policy),
        "policy_class": _plain(type(model.policy)),
        "envs": model.n_envs,
        "env_seed": _attribute(env, "np_random_seed"),
        "max_episode_steps": getattr(_attribute(env, "spec"), "max_episode_steps", None)
        or _attribute(env, "max_episode_steps"),
        "wrappers": [{"class": _plain(type(each))} | _arguments_of(each) for each in wrappers],
    }


def source_of(model: Any) -> dict[str, SourceFile]:
    """The user's modules that its policy is made from. SB3 pickles those of a script whole."""
    source: dict[str, SourceFile] = {}
    kept, users = KeptSource(source), {module.__name__ for module in users_modules()}
    for name in sorted(
        {type(each).__module__ for each in model.policy.modules()} & users - {"__main__"}
    ):
        with suppress(ImportError):  # it was not imported by that name
            kept.module(name)
    return source


def _attribute(env: Any, name: str) -> Any:
    return env.get_attr(name, [0])[0] if env.has_attr(name) else None


def _arguments_of(made: Any) -> dict[str, Any]:
    """Those of its constructor's arguments that it keeps under the same name."""
    names = inspect.signature(type(made).__init__).parameters.keys() & vars(made).keys()
    arguments = {}
    for name in sorted(names - {*_WITHOUT_EFFECT, *_DESCRIBED_APART}):
        value = vars(made)[name]
        if name in _SCHEDULES and callable(value):
            value = [float(value(remaining)) for remaining in (1.0, 0.5, 0.0)]
        arguments[name] = _plain(value)
    return arguments


def _plain(value: Any) -> Any:
    """As JSON that is the same in every process. Code counts by its text."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if inspect.isclass(value) or inspect.isfunction(value):
        with suppress(OSError, TypeError):  # it was typed at a prompt, or is built in
            text = inspect.getsource(value).encode()
            return f"{value.__qualname__} {hashlib.sha256(text).hexdigest()[:12]}"
        return value.__qualname__
    return _ADDRESS.sub("", str(value))
