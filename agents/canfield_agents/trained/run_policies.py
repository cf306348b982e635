"""The torch policy that a run's config describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.policies import BasePolicy
from torch import nn

from canfield_agents.network.arrays import MAX_LAYERS, MAX_WIDTH
from canfield_agents.network.checkpoints import Weights
from canfield_agents.policy import CardPolicy, OwnPolicy
from canfield_agents.user_code import REFERENCE, failing_as, import_object
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.files import is_file
from canfield_env.jit.structs import Array

_ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}

brought_along: dict[str, type[nn.Module]] = {}
"""The networks that came with a job from another machine, where their files are."""


def policy_of(config: Mapping[str, Any]) -> tuple[type[MaskableActorCriticPolicy], dict[str, Any]]:
    """Its class, and its `policy_kwargs`."""
    if config["policy"] == "cards":
        return CardPolicy, {
            key: config[key] for key in ("width", "layers", "threads", "plan_features")
        }
    if config["policy"] == "mlp":
        width = whole_number("width", config["width"], 1, MAX_WIDTH)
        hidden = [width] * whole_number("layers", config["layers"], 1, MAX_LAYERS)
        activation = _ACTIVATIONS[one_of("activation", config["activation"], tuple(_ACTIVATIONS))]
        return MaskableActorCriticPolicy, {"net_arch": hidden, "activation_fn": activation}
    return OwnPolicy, {"kind": network_class(config["policy"]), "options": config["policy_kwargs"]}


def network_class(reference: str) -> type[nn.Module]:
    """This imports the user's code. A file that has gone is looked for in the current folder."""
    if reference in brought_along:
        return brought_along[reference]
    with failing_as(f"cannot load the network {reference}"):
        if not (parts := REFERENCE.fullmatch(reference)):
            raise CanfieldError("write file.py:Class or module:Class")
        module = parts["module"]
        if module.endswith(".py") and not is_file(module) and is_file(Path(module).name):
            module = Path(module).name
        kind = import_object(f"{module}:{parts['name']}")
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise CanfieldError("it is not a subclass of torch.nn.Module")
    return kind


def tensors_of(policy: BasePolicy) -> dict[str, Array]:
    return {name: each.cpu().numpy().copy() for name, each in policy.state_dict().items()}


def load_tensors(policy: BasePolicy, weights: Weights) -> None:
    own = {name: tuple(each.shape) for name, each in policy.state_dict().items()}
    stored = {name: each.shape for name, each in weights.tensors.items()}
    for name in sorted(own.keys() | stored.keys()):
        if own.get(name) != stored.get(name):
            raise CanfieldError(
                f"{weights.path} does not fit the network: the shape of {name} is "
                f"{stored.get(name, 'missing')} in the file and "
                f"{own.get(name, 'missing')} in the network"
            )
    policy.load_state_dict({name: torch.tensor(each) for name, each in weights.tensors.items()})
