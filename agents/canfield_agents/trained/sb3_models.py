"""Stable-Baselines3 policies as agents."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.dqn.policies import DQNPolicy

from canfield_agents.protocol import Turn
from canfield_agents.trained.checkpoints import Weights
from canfield_env.engine.actions import ACTIONS
from canfield_env.envs.common import observation_space
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError

_NO_LEARNING = ConstantSchedule(0.0)


class PolicyAgent:
    """Plays a policy's most likely move among those of the mask, even if it learned with none."""

    def __init__(self, policy: BasePolicy, settings: Settings) -> None:
        self._policy = policy.eval()
        self.rules, self.view = settings.rules, settings.view
        self.stock, self.repeats = settings.stock, settings.repeats

    @torch.no_grad()
    def act(self, turn: Turn) -> NDArray[np.intp]:
        policy, observations = self._policy, torch.tensor(turn.observations)
        scores: Any
        if isinstance(policy, DQNPolicy):
            scores = policy.q_net(observations)
        else:
            masks = [turn.masks] if isinstance(policy, MaskableActorCriticPolicy) else []
            scores = policy.get_distribution(observations, *masks).distribution.logits  # type: ignore[operator]
        actions: NDArray[np.intp] = np.where(turn.masks, scores.numpy(), -np.inf).argmax(axis=1)
        return actions


def mlp_agent(weights: Weights) -> PolicyAgent:
    """The agent of a run with `policy = "mlp"`."""
    hidden = [weights.config["width"]] * weights.config["layers"]
    policy = _blank(MaskableActorCriticPolicy, {"net_arch": hidden, "ortho_init": False})
    policy.load_state_dict({name: torch.tensor(each) for name, each in weights.tensors.items()})
    return PolicyAgent(policy, weights.settings())


def saved_agent(path: Path) -> PolicyAgent:
    """A model does not record its game, so this agent's own is the environment's default."""
    if not zipfile.is_zipfile(path):
        raise CanfieldError(f"{path} is cut short, or is no zip file")
    try:
        with warnings.catch_warnings(action="ignore"):  # of schedules, which play does not need
            data, parameters, _ = load_from_zip_file(path, device="cpu")
        if not data or "policy" not in parameters:
            raise CanfieldError("it holds no SB3 model")
        _check_model(data)
        policy = _blank(data["policy_class"], data["policy_kwargs"])
        policy.load_state_dict(parameters["policy"])  # type: ignore[arg-type]
    except Exception as error:  # unpickling can raise anything
        cause = error if isinstance(error, CanfieldError) else f"{type(error).__name__}: {error}"
        raise CanfieldError(f"cannot load {path}: {cause}") from error
    return PolicyAgent(policy, Settings.choose())


def _check_model(data: dict[str, Any]) -> None:
    seen, chosen = data["observation_space"], data["action_space"]
    if seen.shape != observation_space().shape or chosen != spaces.Discrete(ACTIONS):
        raise CanfieldError(
            f"it takes observations of shape {seen.shape} and actions from {chosen}, which are not "
            "Canfield's; play a model of a wrapped env through module:factory"
        )
    kind = data["policy_class"]
    known = issubclass(kind, MaskableActorCriticPolicy | ActorCriticPolicy | DQNPolicy)
    if not known or hasattr(kind, "_process_sequence"):  # that of the recurrent policies
        raise CanfieldError(f"a {kind.__name__} is not supported; play it through module:factory")


def _blank(kind: type[Any], options: dict[str, Any]) -> BasePolicy:
    with torch.random.fork_rng(devices=[]):  # loading an agent leaves the caller's stream alone
        policy: BasePolicy = kind(
            observation_space(), spaces.Discrete(ACTIONS), _NO_LEARNING, **options
        )
    return policy
