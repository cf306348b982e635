"""The torch policy that a run's config describes."""

from collections.abc import Mapping
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from torch import nn

from canfield_agents.network.arrays import MAX_LAYERS, MAX_WIDTH
from canfield_agents.network.checkpoints import Weights
from canfield_agents.policy import CardPolicy
from canfield_agents.runs import SourceFile
from canfield_agents.trained.own_policy import OwnPolicy
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.jit.structs import Array

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}


def policy_of(
    config: Mapping[str, Any], source: dict[str, SourceFile] | None = None
) -> tuple[type[MaskableActorCriticPolicy], dict[str, Any]]:
    """Its class, and its `policy_kwargs`. `source` is what the run keeps of a user's network."""
    if config["policy"] == "cards":
        return CardPolicy, {
            key: config[key] for key in ("width", "layers", "threads", "plan_features")
        }
    if config["policy"] == "mlp":
        width = whole_number("width", config["width"], 1, MAX_WIDTH)
        hidden = [width] * whole_number("layers", config["layers"], 1, MAX_LAYERS)
        activation = _ACTIVATIONS[one_of("activation", config["activation"], tuple(_ACTIVATIONS))]
        return MaskableActorCriticPolicy, {"net_arch": hidden, "activation_fn": activation}
    source = {} if source is None else source
    options = {"reference": config["policy"], "source": source, "options": config["policy_kwargs"]}
    return OwnPolicy, options


def blank_policy(
    config: Mapping[str, Any], source: dict[str, SourceFile], settings: Settings
) -> MaskableActorCriticPolicy:
    kind, options = policy_of(config, source)
    with torch.random.fork_rng(devices=[]):  # which leaves the caller's random stream alone
        return kind(*settings.spaces(), lambda _: 0.0, **options)


def tensors_of(policy: BasePolicy) -> dict[str, Array]:
    return {name: each.cpu().numpy().copy() for name, each in policy.state_dict().items()}


def load_tensors(policy: BasePolicy, weights: Weights) -> None:
    try:
        policy.load_state_dict({name: torch.tensor(each) for name, each in weights.tensors.items()})
    except RuntimeError as error:  # its first line is a heading
        cause = " ".join(str(error).partition("\n")[2].split())
        raise CanfieldError(f"{weights.path} does not fit the network: {cause:.300}") from None
