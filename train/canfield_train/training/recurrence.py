"""Carrying a recurrent network's state through rollouts, and checking a user's network."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from canfield_agents.run_policies import OwnPolicy
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_train.training.buffer import SubsampledBuffer
from canfield_train.training.env import TrainingEnv

_HOW_TO_KEEP_A_STATE = (
    "A network with memory defines initial_state(games), and its forward(observations, masks, "
    "state) returns the next state after the logits and the values"
)


class CarryState(BaseCallback):
    """Carries the policy's state from step to step, and resets a game's row at each new deal."""

    def __init__(self, policy: OwnPolicy, rollout: SubsampledBuffer) -> None:
        super().__init__()
        self._policy, self._rollout = policy, rollout

    def _on_rollout_start(self) -> None:
        # These rows were reset already, but the update may have changed the initial state.
        starts = self.model._last_episode_starts  # noqa: SLF001
        self._rollout.first_states = self._set_state(self._policy.state, starts)

    def _on_step(self) -> bool:
        self._set_state(self._policy.next_state, self.locals["dones"])
        return True

    @torch.no_grad()
    def _set_state(self, state: Tensor | None, starts: object) -> Tensor:
        assert state is not None
        policy = self._policy
        policy.state = policy.restarted(state, torch.as_tensor(starts, device=state.device))
        return policy.state


@torch.no_grad()
def check_network(policy: OwnPolicy, settings: Settings) -> None:
    """Raise if a user's network cannot be trained, saved and resumed.

    A game's outputs must not depend on earlier calls, or on the other games of the batch.
    """
    games = TrainingEnv(settings, 6, skip_forced=False, step_cost=0)
    games.seed(0)
    observations = torch.as_tensor(games.reset(), device=policy.device)
    masks = torch.as_tensor(games.action_masks(), device=policy.device).bool()
    policy.set_training_mode(False)

    def step(rows: list[int]) -> tuple[Tensor, Tensor]:
        with fork_rng(policy.device):  # the same noise each time, as noise is no state
            state = policy.initial_state(len(rows)) if policy.is_recurrent else None
            return policy.step(observations[rows], masks[rows], state)[:2]

    def outputs(rows: list[int]) -> Tensor:
        return torch.column_stack(step(rows))

    first, held = outputs([0, 1, 2, 3]), list(_held_tensors(policy.network))
    among_others, again = outputs([4, 1, 2, 5]), outputs([0, 1, 2, 3])
    now_held = list(_held_tensors(policy.network))
    name = type(policy.network).__name__
    if any(each.dtype == torch.bfloat16 for each in (*step([0, 1]), *policy.state_dict().values())):
        raise CanfieldError(
            f"{name} has weights or outputs in bfloat16, which NumPy cannot hold. Keep those in "
            "float32, and use torch.autocast inside forward"
        )
    if len(held) != len(now_held) or not all(map(_close, [first, *held], [again, *now_held])):
        raise CanfieldError(
            f"{name} keeps a state from one call to the next. {_HOW_TO_KEEP_A_STATE}"
        )
    if not _close(first[1:3], among_others[1:3]):
        raise CanfieldError(
            f"what {name} gives for one game depends on the other games of its batch, as when an "
            f"RNN takes the batch for a sequence. {_HOW_TO_KEEP_A_STATE}"
        )


def fork_rng(device: torch.device) -> AbstractContextManager[None]:
    """Restore torch's generators of the CPU and of `device` afterwards, and start no other."""
    if device.type == "cpu":
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)


def _held_tensors(network: nn.Module) -> Iterator[Tensor]:
    """Yield copies of its buffers and attributes, as a state may not show in untrained outputs."""
    for module in network.modules():
        for value in (*vars(module).values(), *module.buffers(recurse=False)):
            for each in value if isinstance(value, list | tuple) else (value,):
                if isinstance(each, Tensor):
                    yield each.detach().to_dense().clone()


def _close(one: Tensor, other: Tensor) -> bool:
    same_form = (one.shape, one.dtype) == (other.shape, other.dtype)
    return same_form and torch.allclose(one, other, atol=1e-6, equal_nan=True)
