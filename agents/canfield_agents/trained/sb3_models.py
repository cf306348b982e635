"""Stable-Baselines3 models and policies as agents, and the check that they fit what they see."""

import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy

from canfield_agents.network.checkpoints import Weights, check_numbers
from canfield_agents.trained.agents import Policy, PolicyAgent
from canfield_agents.trained.run_policies import load_tensors, policy_of
from canfield_agents.user_code import failing_as, make_importable
from canfield_env.envs.encodings.registry import ENCODINGS
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array

_NO_LEARNING = ConstantSchedule(0.0)
_OTHERWISE = "Give evaluate a function that prepares the observations as in training"


def policy_agent(
    policy: BasePolicy, settings: Settings, normalizer: VecNormalize | None = None
) -> PolicyAgent:
    kind = type(policy)
    known = issubclass(kind, MaskableActorCriticPolicy | ActorCriticPolicy | DQNPolicy)
    if not known or hasattr(kind, "_process_sequence"):  # that of the recurrent policies
        raise CanfieldError(f"a {kind.__name__} is not supported; play it through module:factory")
    check_numbers(
        {name: each.float().numpy(force=True) for name, each in policy.named_parameters()}
    )
    masked, stochastic = (
        issubclass(kind, MaskableActorCriticPolicy),
        not issubclass(kind, DQNPolicy),
    )
    return PolicyAgent(Policy(partial(_logits, policy, normalizer), masked, stochastic), settings)


def run_agent(weights: Weights) -> PolicyAgent:
    """The agent of a run whose policy is an MLP or a user's own network."""
    settings = weights.settings()
    policy = _blank(*policy_of(weights.config), settings.encoding)
    load_tensors(policy, weights)
    return policy_agent(policy, settings)


def live_agent(model: Any) -> PolicyAgent:
    """A model in memory plays the game of its environment, behind any `VecNormalize` of that."""
    normalizer, seen = model.get_vec_normalize_env(), vars(model)
    if normalizer is not None:
        seen = seen | {"_last_obs": normalizer.old_obs, "_last_original_obs": None}
    encoding, env = _encoding_that_fits(seen), model.get_env()
    settings = Settings.choose(encoding=encoding)
    if env is not None and env.has_attr("settings"):
        own = env.get_attr("settings", [0])[0]
        settings = Settings.choose(own.rules, own.view, own.stock, own.repeats, encoding=encoding)
    return policy_agent(model.policy, settings, normalizer)


def saved_agent(path: Path, settings: Settings) -> PolicyAgent:
    """A model does not record its game, but its spaces tell its encoding."""
    if not zipfile.is_zipfile(path):
        raise CanfieldError(f"{path} is cut short, or is no zip file")
    for folder in (path.parent, Path()):  # the policy's class may be in a module of the user's
        make_importable(folder)
    with failing_as(f"cannot load {path}"):  # unpickling can raise anything
        with warnings.catch_warnings(action="ignore"):  # of schedules, which play does not need
            data, parameters, _ = load_from_zip_file(path, device="cpu")
        if not data or "policy" not in parameters:
            raise CanfieldError("it holds no SB3 model")
        encoding = _encoding_that_fits(data)
        policy = _blank(data["policy_class"], data["policy_kwargs"], encoding)
        policy.load_state_dict(parameters["policy"])  # type: ignore[arg-type]
        return policy_agent(policy, replace(settings, encoding=encoding))


def _encoding_that_fits(model: Mapping[str, Any]) -> str:
    """The same shape does not prove the same observation, so the last that it saw is looked at."""
    seen, chosen, last = model["observation_space"], model["action_space"], model.get("_last_obs")
    for name, encoding in ENCODINGS.items():
        if chosen != encoding.action_space() or seen.shape != encoding.high.shape:
            continue
        has_bounds = isinstance(seen, spaces.Box) and np.array_equal(seen.high, encoding.high)
        is_raw = model.get("_last_original_obs") is None
        if last is not None and len(last):
            is_raw = encoding.could_be(np.asarray(last))
        if not (has_bounds and is_raw):
            raise CanfieldError(
                f"it learned from observations that were changed, as by VecNormalize. "
                f"{_OTHERWISE}, or the live model with its VecNormalize"
            )
        return name
    raise CanfieldError(
        f"it takes observations of shape {seen.shape} and actions from {chosen}, which are not "
        f"Canfield's. {_OTHERWISE}, or play it through module:factory"
    )


@torch.no_grad()
def _logits(policy: Any, normalizer: VecNormalize | None, observations: Any, masks: Array) -> Array:
    if normalizer is not None:
        observations = normalizer.normalize_obs(observations)
    was_training, inputs = policy.training, torch.tensor(observations, device=policy.device)
    policy.set_training_mode(False)
    try:
        if isinstance(policy, DQNPolicy):
            return np.asarray(policy.q_net(inputs).cpu())
        given = [masks] if isinstance(policy, MaskableActorCriticPolicy) else []
        return np.asarray(policy.get_distribution(inputs, *given).distribution.logits.cpu())
    finally:
        policy.set_training_mode(was_training)


def _blank(kind: type[Any], options: dict[str, Any], encoding: str) -> BasePolicy:
    both = ENCODINGS[encoding].observation_space(), ENCODINGS[encoding].action_space()
    with torch.random.fork_rng(devices=[]):  # loading an agent leaves the caller's stream alone
        policy: BasePolicy = kind(*both, _NO_LEARNING, **options)
    return policy
