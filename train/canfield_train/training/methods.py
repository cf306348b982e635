"""Methods beyond stock PPO, each a callback that sees or changes a rollout as it is collected."""

from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import update_learning_rate
from torch import Tensor, nn

from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.run_policies import OwnPolicy
from canfield_env.jit.structs import Array
from canfield_train.training.buffer import SubsampledBuffer
from canfield_train.training.env import TrainingEnv
from canfield_train.training.move_verdicts import MoveVerdicts

# One game in this many is never adjudicated, or the value would have only itself to learn from.
PLAYED_OUT = 8


class Adjudication(BaseCallback):
    """Ends a game once its value reaches `threshold` times its best return, and pays that value.

    The last moves of a won game teach nothing, so the steps are better spent on open games.
    """

    def __init__(self, games: TrainingEnv, threshold: float) -> None:
        super().__init__()
        self._games, self._threshold = games, threshold

    def _on_rollout_start(self) -> None:
        self._best_returns = self._games.best_returns()

    def _on_step(self) -> bool:
        games, step = self._games, self.locals
        values = step["values"].cpu().numpy().ravel()
        sure = values >= self._threshold * self._best_returns
        may_end = (games.episodes.field("dealt") + np.arange(games.num_envs)) % PLAYED_OUT != 0
        rows = np.flatnonzero(sure & may_end & ~step["dones"])
        # SB3 stores these arrays after the callback, so they are changed in place.
        step["rewards"][rows], step["dones"][rows] = values[rows], True
        step["new_obs"][rows] = games.deal_again(rows)
        self._best_returns = games.best_returns()
        return True


class Critic(BaseCallback):
    """An asymmetric critic: a second network, which values the same games under another view.

    Its values replace the policy's in each rollout's advantages, and it then learns the returns.
    The policy never sees its view, and it is no part of the trained agent.
    """

    model: MaskablePPO

    def __init__(self, model: MaskablePPO, games: TrainingEnv, view: str) -> None:
        super().__init__()
        self._games, self._view = games, view
        self.learning_rate = 0.0
        self.policy: Any = model.policy_class(
            model.observation_space, model.action_space, model.lr_schedule, **model.policy_kwargs
        ).to(model.device)
        self._observations: list[Array] = []
        self._values: list[Tensor] = []

    def _on_rollout_start(self) -> None:
        self.policy.set_training_mode(False)
        self._observations, self._values = [], []
        self._on_step()

    @torch.no_grad()
    def _on_step(self) -> bool:
        self._observations.append(self._games.episodes.observe(self._view))
        observations = torch.as_tensor(self._observations[-1], device=self.model.device)
        masks = self._games.action_masks()
        self._values.append(self.policy(observations, True, masks)[1].flatten())
        return True

    def _on_rollout_end(self) -> None:
        rollout = self.model.rollout_buffer
        rollout.values = torch.stack(self._values[:-1]).cpu().numpy()
        rollout.compute_returns_and_advantage(self._values[-1], self.locals["dones"])
        self._learn()

    def _learn(self) -> None:
        """Fit the values to the rollout's returns, with the policy's own minibatch settings."""
        model, policy = self.model, self.policy
        rollout: SubsampledBuffer = copy(self.locals["rollout_buffer"])
        rollout.observations = np.stack(self._observations[:-1])
        policy.set_training_mode(True)
        update_learning_rate(policy.optimizer, self.learning_rate)
        for _ in range(model.n_epochs):
            for batch in rollout.minibatches(model.batch_size or rollout.values.size):
                values = policy.evaluate_actions(batch.observations, batch.actions, batch.masks)[0]
                policy.optimizer.zero_grad()
                batch.value_errors(values).mean().backward()
                torch.nn.utils.clip_grad_norm_(policy.parameters(), model.max_grad_norm)
                policy.optimizer.step()


class SolverTargets(BaseCallback):
    """Puts the solver's verdicts on each step's likeliest moves in the rollout buffer.

    A lost game says little about which move lost it. The solver says so at that very step, and also
    for moves that were not made. It sees the face-down cards, but only to value moves: the loss is
    zero wherever they all win or all lose, and a fair policy can learn only the mean over them.
    """

    def __init__(
        self, games: TrainingEnv, network: nn.Module, rollout: SubsampledBuffer, threads: int
    ) -> None:
        super().__init__()
        self.weight = 0.0  # of the solver's loss in the coming update
        self._episodes, self._rollout = games.episodes, rollout
        self._verdicts = MoveVerdicts(games.episodes.settings.rule_sets)
        self._network, self._in_background = network, threads > 1

    def _on_rollout_start(self) -> None:
        self._steps: list[Future[tuple[Array, Array]]] = []
        # One worker, as the solver is not thread-safe. It runs while Python holds the other core.
        self._executor = ThreadPoolExecutor(1)
        # SB3 gives its callbacks no logits, so they are taken from the network's own call.
        self._hook = self._network.register_forward_hook(self._solve)

    def _solve(self, _: nn.Module, __: Any, outputs: tuple[Tensor, Tensor]) -> None:
        if self._rollout.full:  # the last call is for values alone
            return
        positions, deals, rule_sets = map(self._episodes.field, ("position", "deal", "rule_set"))
        probs = outputs[0].softmax(-1).numpy(force=True)
        self._steps.append(
            self._executor.submit(self._verdicts, positions, deals, rule_sets, probs)
        )
        if not self._in_background:
            self._steps[-1].result()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._hook.remove()
        self._executor.shutdown()
        verdicts, losing_probs = zip(*(step.result() for step in self._steps), strict=True)
        self._rollout.verdicts = np.stack(verdicts)
        self._rollout.solver_priorities = self.weight * np.stack(losing_probs)


def solver_losses(logits: Tensor, verdicts: Tensor) -> Tensor:
    """Return each step's loss, (steps,), from logits and verdicts of shape (steps, actions).

    It is minus the log of the winning moves' share among the moves with a verdict, times the
    probability of those. It moves no probability to or from the moves with no verdict.
    """
    log_probs = logits.log_softmax(-1)
    winning = log_probs.masked_fill(verdicts <= 0, MASKED_LOGIT).logsumexp(-1)
    judged = log_probs.masked_fill(verdicts == 0, MASKED_LOGIT).logsumexp(-1)
    return judged.detach().exp() * (judged - winning)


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
