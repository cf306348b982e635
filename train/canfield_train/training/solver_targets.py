"""An auxiliary loss that raises the probability of moves from which the solver can win.

A lost game says little about which move lost it. The solver says so at that very step, and also for
moves that were not made. It sees the face-down cards, but only to value moves: the loss is zero
wherever they all win or all lose, and a fair policy can learn only the mean over those cards.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor, nn

from canfield_agents.network.graph import MASKED_LOGIT
from canfield_env.jit.structs import Array
from canfield_train.training.buffer import SubsampledBuffer
from canfield_train.training.env import TrainingEnv
from canfield_train.training.move_verdicts import MoveVerdicts


class SolverTargets(BaseCallback):
    """Puts the solver's verdicts on each step's likeliest moves in the rollout buffer.

    Attributes:
        weight: That of the solver's loss in the coming update.
    """

    def __init__(
        self, games: TrainingEnv, network: nn.Module, rollout: SubsampledBuffer, threads: int
    ) -> None:
        super().__init__()
        self.weight = 0.0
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
