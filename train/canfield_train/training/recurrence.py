"""Networks with a state: carrying it through rollouts, and refusing one that hides it."""

from collections.abc import Iterator

import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from canfield_agents.trained.own_policy import OwnPolicy
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_train.training.buffer import SubsampledBuffer
from canfield_train.training.shaped_env import ShapedVecEnv

_THE_INTERFACE = (
    "A network with memory defines initial_state(games), and its forward(observations, masks, "
    "state) returns the next state after the logits and the values"
)


class CarryState(BaseCallback):
    """Each row of the policy's state follows its game, and starts afresh with each deal."""

    def __init__(self, policy: OwnPolicy, rollout: SubsampledBuffer) -> None:
        super().__init__()
        self._policy, self._rollout = policy, rollout

    def _on_rollout_start(self) -> None:
        # Again, as an update may have changed the initial state.
        starts = self.model._last_episode_starts  # noqa: SLF001
        self._rollout.first_states = self._restart(self._policy.state, starts)

    def _on_step(self) -> bool:
        self._restart(self._policy.next_state, self.locals["dones"])
        return True

    @torch.no_grad()
    def _restart(self, state: Tensor | None, starts: object) -> Tensor:
        assert state is not None
        policy = self._policy
        policy.state = policy.restarted(state, torch.as_tensor(starts, device=state.device))
        return policy.state


@torch.no_grad()
def refuse_hidden_state(policy: OwnPolicy, settings: Settings) -> None:
    """A game's outputs must depend on neither earlier calls nor the other games of the batch."""
    games = ShapedVecEnv(settings, 6, skip_forced=False, step_cost=0)
    games.seed(0)
    observations = torch.as_tensor(games.reset(), device=policy.device)
    masks = torch.as_tensor(games.action_masks(), device=policy.device).bool()
    policy.set_training_mode(False)

    def outputs(rows: list[int]) -> Tensor:
        with torch.random.fork_rng():  # the same noise each time, as noise is no state
            state = policy.initial_state(len(rows)) if policy.is_recurrent else None
            return torch.column_stack(policy.step(observations[rows], masks[rows], state)[:2])

    first, held = outputs([0, 1, 2, 3]), list(_arrays_in(policy.network))
    among_others, again = outputs([4, 1, 2, 5]), outputs([0, 1, 2, 3])
    now_held = list(_arrays_in(policy.network))
    name = type(policy.network).__name__
    if len(held) != len(now_held) or not all(map(_close, [first, *held], [again, *now_held])):
        raise CanfieldError(f"{name} keeps a state from one call to the next. {_THE_INTERFACE}")
    if not _close(first[1:3], among_others[1:3]):
        raise CanfieldError(
            f"what {name} gives for one game depends on the other games of its batch, as when an "
            f"RNN takes the batch for a sequence. {_THE_INTERFACE}"
        )


def _arrays_in(network: nn.Module) -> Iterator[Tensor]:
    """Copies of its buffers and attributes. A state may not yet show in an untrained output."""
    for module in network.modules():
        for value in (*vars(module).values(), *module.buffers(recurse=False)):
            for each in value if isinstance(value, list | tuple) else (value,):
                if isinstance(each, Tensor):
                    yield each.detach().to_dense().clone()


def _close(one: Tensor, other: Tensor) -> bool:
    same_form = (one.shape, one.dtype) == (other.shape, other.dtype)
    return same_form and torch.allclose(one, other, atol=1e-6, equal_nan=True)
