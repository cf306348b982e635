"""What a release promises, as data: its episodes by hash, and its names, arguments and flags.

This uses only what is public, so that it runs under every release.
"""

import argparse
import hashlib
import inspect
import json
import random
from contextlib import suppress
from enum import IntEnum
from importlib import import_module
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import canfield_env  # noqa: F401  # registers the ids
from canfield_train.cli import main

TEXT_IDS = ("CanfieldText-v0", "CanfieldText-v1")
OPTIONS = {
    "default": {},
    "table": {"view": "table", "stock": "press"},
    "press": {"stock": "press", "reward": "win"},
    "oracle": {"view": "oracle", "repeats": "allow", "stall_limit": 10},
    "house": {"rules": {"preset": "published-whole", "auto_fill": False, "worry_back": True}},
    "extended": {"extended": True},
    "mixed": {"rules": ["standard", "classic", "superior"]},
}
INFO_KEYS = ("action_mask", "cards_home", "illegal_action", "is_success")
MODULES = ("canfield_env", "canfield_env.wrappers", "canfield_agents", "canfield_train")
ENV_CLASSES = (
    "canfield_env.envs.single:CanfieldEnv",
    "canfield_env.envs.text:CanfieldTextEnv",
    "canfield_env.envs.vector:CanfieldVectorEnv",
)
NOT_IN_THE_MANUAL = (
    "Agent.__init__",
    "CardPolicy.logits_and_values",
    "Result.checked",
    "Result.is_random_sample",
    "Result.labels",
    "Result.of",
    "Result.outcomes",
    "Result.track",
    "Turn.of",
)
COMMANDS = (
    "train",
    "eval",
    "compare",
    "solve",
    "play",
    "replay",
    "review",
    "speed",
    "sweep",
    "export",
)


def registered_ids():
    return [
        env_id
        for env_id, spec in gym.registry.items()
        if str(spec.entry_point).startswith("canfield_env.")
    ]


def spaces_digest(env_id, options):
    """Hash the bounds of the spaces. SB3 loads a model only into the spaces that it saved."""
    env = gym.make(env_id, **options)
    seen, actions = env.observation_space, env.action_space
    if env_id in TEXT_IDS:
        bounds = [(space.min_length, space.max_length) for space in (seen, actions)]
    else:
        bounds = [str(seen.dtype), seen.low.tolist(), seen.high.tolist(), int(actions.n)]
    return hashlib.sha256(json.dumps(bounds).encode()).hexdigest()[:16]


def episodes_digest(env_id, options):
    """Hash all that seeded random play is shown, with an illegal action now and then."""
    steps = _text_steps if env_id in TEXT_IDS else _array_steps
    return hashlib.sha256(b"".join(steps(env_id, options, random.Random(0)))).hexdigest()


def _array_steps(env_id, options, rng):
    envs = gym.make_vec(env_id, 8, **options)
    actions, keys = range(envs.single_action_space.n), [f"_{key}" for key in INFO_KEYS]
    *shown, infos = envs.reset(seed=0)
    for _ in range(400):
        for array in (*shown, *(infos[key] for key in (*keys, *INFO_KEYS))):
            yield f"{array.dtype}{array.shape}".encode() + array.tobytes()
        legal = [np.flatnonzero(mask).tolist() for mask in infos["action_mask"]]
        choices = [actions if rng.random() < 0.03 else each for each in legal]
        *shown, infos = envs.step([each[int(rng.random() * len(each))] for each in choices])


def _text_steps(env_id, options, rng):
    env = gym.make(env_id, **options)
    anywhere = ["draw", "KS-home", "2H-3C", "9D-space"]  # mostly refused, each for its own reason
    for seed in range(3):
        shown = env.reset(seed=seed)
        yield _text_shown(*shown)
        for _ in range(50):
            moves = shown[-1]["moves"]
            choices = moves if moves and rng.random() > 0.15 else anywhere
            shown = env.step(choices[int(rng.random() * len(choices))])
            yield _text_shown(*shown)
            if shown[2]:
                break


def _text_shown(*shown):
    facts = [shown[-1][key] for key in ("moves", *INFO_KEYS[1:])]
    return json.dumps([*shown[:-1], *facts]).encode()


def play_first_actions(card):
    """Play all of a scorecard's games, always with the first legal action."""
    env = card.make()
    while not card.done:
        (_, info), ended = env.reset(), False
        while not ended:
            _, _, ended, _, info = env.step(info["action_mask"].argmax())


def parameters_of(function):
    """List each parameter's name and kind, and its default if that is a plain value."""
    found = []
    for each in inspect.signature(function).parameters.values():
        plain = each.default is None or isinstance(each.default, str | int | float)
        default = "required" if each.default is each.empty else repr(each.default) if plain else "?"
        found.append([each.name, each.kind.name, default])
    return found


def public_names():
    """Map each public name, and each member of a class, to its parameters or its value."""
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
    return {name: each for name, each in found.items() if not name.endswith(NOT_IN_THE_MANUAL)}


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
    """Map each flag or positional argument to the number of values that it takes."""
    found = {}

    def note(parser):
        for action in parser._actions:
            found.update(dict.fromkeys(action.option_strings or [action.metavar], action.nargs))
        return ""

    with patch.object(argparse.ArgumentParser, "format_help", note), suppress(SystemExit):
        main([command, "--help"])
    return found
