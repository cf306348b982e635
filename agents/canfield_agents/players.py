"""Choosing actions from a policy's logits. The card network plays through this without torch."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from canfield_agents.network.adapters import as_reach
from canfield_agents.network.kernels import predict
from canfield_agents.network.spec import Network
from canfield_agents.protocol import Turn
from canfield_env.engine.actions import DRAW
from canfield_env.envs.encodings.card_features import GLOBALS_AT, Global
from canfield_env.errors import CanfieldError
from canfield_env.jit.structs import Array


@dataclass(frozen=True)
class PolicyPlayer:
    """Plays by a function from observations and masks to logits. Forced moves skip the function."""

    logits: Callable[[Array, Array], Array]

    def act(self, turn: Turn) -> NDArray[np.intp]:
        rows = np.flatnonzero(turn.masks.sum(axis=1) > 1)
        actions: NDArray[np.intp] = turn.masks.argmax(axis=1)
        if len(rows):
            logits = self.logits(turn.observations[rows], turn.masks[rows])
            actions[rows] = choose_actions(logits, turn, rows)
        return actions


class PressingPlayer:
    """Plays the stock mode `press` by a function that gives logits under `reach`.

    While it draws towards a move, the same positions under `reach` come up again and again. So
    each game's logits are kept until it makes progress, and only a new position is evaluated.
    """

    def __init__(self, logits: Callable[[Array, Array], Array]) -> None:
        self._logits = logits
        self._known: dict[int, dict[int, Array]] = defaultdict(dict)  # by slot and position's hash

    def act(self, turn: Turn) -> NDArray[np.intp]:
        return self.act_on(turn.observations, turn)

    def act_on(self, observations: Array, turn: Turn) -> NDArray[np.intp]:
        """Act on `observations` in place of the turn's own."""
        for slot in turn.slots[observations[:, GLOBALS_AT + Global.STALL] == 0].tolist():
            self._known.pop(slot, None)
        actions: NDArray[np.intp] = turn.masks.argmax(axis=1)
        rows = np.flatnonzero(turn.masks.sum(axis=1) > 1)
        reach = as_reach(observations[rows], turn.masks[rows])
        # With one card move, any logits give the same action, as `draw` is only a last resort.
        judged = np.flatnonzero((reach.masks[:, :DRAW].sum(axis=1) > 1) & ~reach.must_look)
        logits = np.zeros(reach.masks.shape, np.float32)
        if len(judged):
            slots = turn.slots[rows[judged]].tolist()
            logits[judged] = self._kept(slots, reach.observations[judged], reach.masks[judged])
        actions[rows] = choose_actions(reach.pressing(logits), turn, rows)
        return actions

    def _kept(self, slots: list[int], observations: Array, masks: Array) -> list[Array]:
        """Return each position's logits, and evaluate those that its game has not met."""
        known = [self._known[slot] for slot in slots]
        keys = [hash(row.tobytes()) for row in np.hstack([observations, masks])]
        if new := [row for row, key in enumerate(keys) if key not in known[row]]:
            for row, logits in zip(new, self._logits(observations[new], masks[new]), strict=True):
                known[row][keys[row]] = logits.copy()
        return [by_key[key] for by_key, key in zip(known, keys, strict=True)]


def network_player(network: Network) -> PolicyPlayer:
    """The player of a card network's compiled forward pass."""
    return PolicyPlayer(partial(card_logits, network))


def choose_actions(
    logits: Array, turn: Turn, rows: Array | slice = slice(None)
) -> NDArray[np.intp]:
    """The best legal action, or a sampled one, for these rows of the turn.

    `logits` has the shape (rows, actions). Samples come from `turn.seeds`, so that a game does not
    depend on which other games are in its batch.
    """
    logits = np.where(turn.masks[rows], logits, -np.inf)
    if not np.isfinite(logits.max(axis=1)).all():
        raise CanfieldError("the policy's logits are NaN or infinite")
    return logits.argmax(axis=1) if turn.deterministic else _sample(logits, turn.seeds()[rows])


def card_logits(network: Network, observations: Array, masks: Array) -> Array:
    return predict(network, observations, masks)[0]


def _sample(logits: Array, bits: NDArray[np.uint64]) -> NDArray[np.intp]:
    cumulative = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
    # A threshold in (0, total] can never pick an action whose probability is zero.
    threshold = (bits + 1.0) / 2.0**64 * cumulative[:, -1]
    actions: NDArray[np.intp] = (cumulative >= threshold[:, None]).argmax(axis=1)
    return actions
