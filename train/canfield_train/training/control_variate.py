"""A control variate for the luck of turned reserve cards, a main source of noise."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from canfield_agents.policy import CardPolicy
from canfield_env.jit.structs import Array
from canfield_train.training.buffer import SubsampledBuffer
from canfield_train.training.shaped_env import ShapedVecEnv

# With fewer turned cards for each coefficient, the fit would take up what the actions did.
LEAST_TURNS_PER_COEFFICIENT = 8


class ControlVariate(BaseCallback):
    """Takes out of each reward the part of its TD error that the turned card explains.

    The regressors are the network's vector for that card, from while it lay face down, less the
    mean over all that did. Any of them was as likely, so these average zero after every action.
    """

    def __init__(self, games: ShapedVecEnv, policy: CardPolicy) -> None:
        super().__init__()
        self._games, self._policy = games, policy
        self._regressors: list[Array] = []
        policy.keeps_cards = True

    def _on_rollout_start(self) -> None:
        self._regressors = []
        self._face_down = self._games.face_down_cards()

    def _on_step(self) -> bool:
        cards, counts = self._face_down
        vectors = self._policy.last_cards.cpu().numpy()
        regressors = np.zeros_like(vectors[:, 0])
        rows = np.flatnonzero(self._games.turned & (counts > 1))
        regressors[rows] = top_less_mean(vectors[rows[:, None], cards[rows]], counts[rows])
        self._regressors.append(regressors)
        self._face_down = self._games.face_down_cards()
        return True

    def _on_rollout_end(self) -> None:
        rollout: SubsampledBuffer = self.locals["rollout_buffer"]
        last_values, dones = rollout.last_values, self.locals["dones"]
        next_values = np.vstack([rollout.values[1:], last_values.cpu().numpy().ravel()])
        going_on = 1 - np.vstack([rollout.episode_starts[1:], dones])
        errors = rollout.rewards + rollout.gamma * going_on * next_values - rollout.values
        rollout.rewards -= explained(errors, np.stack(self._regressors))
        rollout.compute_returns_and_advantage(last_values, dones)


def top_less_mean(vectors: Array, counts: Array) -> Array:
    """For each row, the last of its first `counts` vectors, less the mean of those."""
    places, counts = np.arange(vectors.shape[1]), counts[:, None]
    weights = (places == counts - 1) - (places < counts) / counts
    return np.asarray(np.einsum("rp,rpw->rw", weights, vectors))


def explained(errors: Array, regressors: Array) -> Array:
    """The least-squares fit of `errors`, or zeros if too few steps have regressors."""
    used = regressors.any(axis=-1)
    too_few = used.sum() < LEAST_TURNS_PER_COEFFICIENT * regressors.shape[-1]
    if too_few or not np.isfinite(regressors).all():  # divergence is for the trainer to report
        return np.zeros_like(errors)
    return np.asarray(regressors @ np.linalg.lstsq(regressors[used], errors[used], rcond=None)[0])
