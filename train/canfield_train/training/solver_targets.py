"""An auxiliary loss from the solver: which of the policy's likeliest moves can still win.

A lost game says little of which move lost it. The solver says so at that very step, and also for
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
from canfield_train.training.move_verdicts import MoveVerdicts
from canfield_train.training.shaped_env import ShapedVecEnv


class SolverTargets(BaseCallback):
    """Puts the verdicts of each step's moves in the rollout buffer, and the chance of a blunder."""

    def __init__(
        self, games: ShapedVecEnv, network: nn.Module, rollout: SubsampledBuffer, threads: int
    ) -> None:
        super().__init__()
        self._episodes, self._rollout = games.episodes, rollout
        self._verdicts = MoveVerdicts(games.episodes.settings.rule_sets)
        self._network, self._in_background = network, threads > 1

    def _on_rollout_start(self) -> None:
        self._steps: list[Future[tuple[Array, Array]]] = []
        # One worker, as the solver has one workspace. It runs while Python holds the other core.
        self._solving = ThreadPoolExecutor(1)
        self._hook = self._network.register_forward_hook(self._solve)

    def _solve(self, _: nn.Module, __: Any, outputs: tuple[Tensor, Tensor]) -> None:
        """SB3 shows its callbacks no logits, so they are taken from the network's own call."""
        # The last call is for values alone.
        if self._rollout.solver_weight and not self._rollout.full:
            positions, deals, rules = map(self._episodes.field, ("position", "deal", "rule_set"))
            chances = outputs[0].softmax(-1).numpy(force=True)
            self._steps.append(
                self._solving.submit(self._verdicts, positions, deals, rules, chances)
            )
            if not self._in_background:
                self._steps[-1].result()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self._hook.remove()
        self._solving.shutdown()
        rollout, solved = self._rollout, (step.result() for step in self._steps)
        rollout.verdicts, rollout.blunder_chances = (
            map(np.stack, zip(*solved, strict=True)) if self._steps else (None, 0.0)
        )


def solver_loss(logits: Tensor, verdicts: Tensor) -> Tensor:
    """For each step, minus the log of the winning moves' share among those with a verdict.

    It is weighted by their chance, and moves none of it to or from the other moves.
    """
    log_chances = logits.log_softmax(-1)
    winning = log_chances.masked_fill(verdicts <= 0, MASKED_LOGIT).logsumexp(-1)
    solved = log_chances.masked_fill(verdicts == 0, MASKED_LOGIT).logsumexp(-1)
    return solved.detach().exp() * (solved - winning)
