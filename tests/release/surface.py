"""What a release promises, as data: its episodes by hash, and its names, arguments and flags.

This uses only what is public, so that it runs under every release.
"""

import argparse
import hashlib
import inspect
import random
from contextlib import suppress
from enum import IntEnum
from importlib import import_module
from unittest.mock import patch

import gymnasium as gym
import numpy as np

from canfield_train.cli import main

IDS = ("Canfield-v0", "CanfieldStrict-v0", "CanfieldMoves-v0")
OPTIONS = {
    "default": {},
    "table": {"view": "table"},
    "press": {"stock": "press", "reward": "win"},
    "oracle": {"view": "oracle", "repeats": "allow", "stall_limit": 10},
    "house": {"rules": {"preset": "published-whole", "auto_fill": False, "worry_back": True}},
}
MODULES = ("canfield_env", "canfield_env.wrappers", "canfield_agents", "canfield_train")
ENV_CLASSES = ("canfield_env.envs.single:CanfieldEnv", "canfield_env.envs.vector:CanfieldVectorEnv")
COMMANDS = ("train", "eval", "compare", "solve", "play", "replay", "speed", "sweep", "export")


def episodes_digest(env_id, options):
    """Of 8 games side by side for 400 steps, with a masked action now and then."""
    envs, rng = gym.make_vec(f"canfield_env:{env_id}", 8, **options), random.Random(0)
    digest, actions = hashlib.sha256(), envs.single_action_space.n
    *shown, infos = envs.reset(seed=0)
    for _ in range(400):
        for array in (*shown, *(infos[key] for key in sorted(infos))):
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        offered = [np.flatnonzero(mask).tolist() for mask in infos["action_mask"]]
        choices = [range(actions) if rng.random() < 0.03 else each for each in offered]
        *shown, infos = envs.step([each[int(rng.random() * len(each))] for each in choices])
    return digest.hexdigest()


def parameters_of(function):
    """Each parameter's name, kind, and default where that is a plain value."""
    found = []
    for each in inspect.signature(function).parameters.values():
        plain = each.default is None or isinstance(each.default, str | int | float)
        default = "required" if each.default is each.empty else repr(each.default) if plain else "?"
        found.append([each.name, each.kind.name, default])
    return found


def public_names():
    """From each name, and each public member of a class, to its parameters or its value."""
    objects = {
        f"{module}.{name}": getattr(import_module(module), name)
        for module in MODULES
        for name in import_module(module).__all__
    }
    for path in ENV_CLASSES:
        module, name = path.split(":")
        objects[f"{module}.{name}"] = getattr(import_module(module), name)
    found = {}
    for name, value in objects.items():
        found[name] = parameters_of(value) if inspect.isfunction(value) else None
        if isinstance(value, type):
            found |= {f"{name}.{member}": each for member, each in _members(value).items()}
    return found


def _members(kind):
    if issubclass(kind, IntEnum):
        return {member.name: member.value for member in kind}
    members = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("canfield_"):
            members |= dict.fromkeys(getattr(base, "__dataclass_fields__", ()))
            for name, value in vars(base).items():
                members[name] = parameters_of(value) if inspect.isfunction(value) else None
    made_by_users = not hasattr(kind, "__dataclass_fields__") or kind.__name__ == "Rules"
    return {
        name: value
        for name, value in members.items()
        if not name.startswith("_") or (name == "__init__" and made_by_users)
    }


def flags_of(command):
    """From each flag or positional argument to how many values it takes."""
    found = {}

    def note(parser):
        for action in parser._actions:
            found.update(dict.fromkeys(action.option_strings or [action.metavar], action.nargs))
        return ""

    with patch.object(argparse.ArgumentParser, "format_help", note), suppress(SystemExit):
        main([command, "--help"])
    return found
