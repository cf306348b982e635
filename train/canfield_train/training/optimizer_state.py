"""A network's optimiser, as the named arrays of a checkpoint."""

import torch
from stable_baselines3.common.policies import BasePolicy

from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array

Moments = dict[int, dict[str, torch.Tensor]]


def optimizer_state(policy: BasePolicy) -> dict[str, Array]:
    return {
        f"{index}.{key}": kept.cpu().numpy()
        for index, moments in policy.optimizer.state_dict()["state"].items()
        for key, kept in moments.items()
    }


def restore_optimizer(policy: BasePolicy, arrays: dict[str, Array], part: str) -> None:
    """`part` is what the checkpoint calls this optimiser."""
    stored: Moments = {}
    for name, array in arrays.items():
        index, _, key = name.partition(".")
        if not (index.isdecimal() and len(index) < 10 and array.dtype.kind in "if"):
            raise CanfieldError(f"{f'{part}.{name}'!r:.60} is no part of a checkpoint")
        stored.setdefault(int(index), {})[key] = torch.tensor(array)
    if not stored:
        raise CanfieldError("the optimiser's state is missing")
    made = _moments_after_a_step(policy)
    for number, moments in stored.items():
        forms = [
            {key: (m.dtype, m.shape) for key, m in each.items()}
            for each in (moments, made.get(number, {}))
        ]
        if (
            forms[0] != forms[1]
            or moments["step"] < 1
            or not all(each.isfinite().all() for each in moments.values())
        ):
            raise CanfieldError(f"{part}.{number} does not fit the network and the optimiser")
    policy.optimizer.load_state_dict(policy.optimizer.state_dict() | {"state": stored})


def _moments_after_a_step(policy: BasePolicy) -> Moments:
    weights = [torch.zeros_like(each, requires_grad=True) for each in policy.parameters()]
    for each in weights:
        each.grad = torch.zeros_like(each)
    trial = policy.optimizer_class(weights, lr=0.0, **policy.optimizer_kwargs)  # type: ignore[call-arg]
    trial.step()
    moments: Moments = trial.state_dict()["state"]
    return moments
