"""A small LSTM for each card, which learns whether the card is in the talon, and where."""

import numpy as np
import torch
from torch import Tensor, nn

from canfield_agents.network.adapters import card_rows
from canfield_agents.network.features import Observation
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.envs.encodings.card_features import GLOBALS_AT, CardRow, Global
from canfield_env.jit.structs import Array

INPUTS = 5
OUT_OF_SIGHT = 1  # the index of that input
IN_TALON, ORDER = range(2)  # the outputs: a logit, and a number that is higher for later cards


class CardMemory(nn.Module):
    """All cards share its weights. The state has the shape (games, 2, 52, size)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(INPUTS, size)
        self.readout = nn.Linear(size, 2)
        # Forget gates start nearly open and input gates nearly shut, as a game is long.
        with torch.no_grad():
            self.lstm.bias_ih_l0[:size] -= 3  # type: ignore[index,operator]
            self.lstm.bias_ih_l0[size : 2 * size] += 6  # type: ignore[index,operator]

    def initial_state(self, games: int) -> Tensor:
        return self.readout.weight.new_zeros(games, 2, CARDS, self.lstm.hidden_size)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """From inputs of shape (steps, games, 52, INPUTS), the outputs and the last state."""
        hidden, cell = (part.flatten(0, 1)[None] for part in state.unbind(1))
        vectors, last = self.lstm(inputs.flatten(1, 2), (hidden.contiguous(), cell.contiguous()))
        state = torch.stack([part[0].unflatten(0, (-1, CARDS)) for part in last], dim=1)
        return self.readout(vectors).unflatten(1, (-1, CARDS)), state


def memory_inputs(observations: Observation) -> Tensor:
    """Whether each card shows in the waste or is out of sight, its place, and the piles' sizes."""
    cards, overall = card_rows(observations), observations[..., GLOBALS_AT:, None]
    flags = cards[..., CardRow.WASTE], cards[..., CardRow.UNKNOWN]
    counts = cards[..., CardRow.PLACE], overall[..., Global.WASTE, :], overall[..., Global.STOCK, :]
    inputs = np.broadcast_arrays(*flags, *(each / np.float32(STOCK_SIZE) for each in counts))
    return torch.from_numpy(np.stack(inputs, axis=-1, dtype=np.float32))


def recalled(observations: Observation, outputs: Array) -> Observation:
    """Put the cards that are out of sight where the memory's `outputs` say that they are.

    The likeliest fill the talon's unseen places in their order, and the rest go to the reserve. A
    row in which the memory knows of too few is left as it is.
    """
    shown = observations.copy()
    cards, overall = card_rows(shown), shown[:, GLOBALS_AT:, None].astype(np.int64)
    in_sight = cards[..., CardRow.WASTE].sum(axis=1, keepdims=True, dtype=np.int64)
    covered = overall[:, Global.WASTE] - in_sight
    wanted = covered + overall[:, Global.STOCK]
    unknown = cards[..., CardRow.UNKNOWN] > 0
    logits = np.where(unknown, outputs[..., IN_TALON], -np.inf)
    unknown &= (logits > 0).sum(axis=1, keepdims=True) >= wanted
    in_talon = unknown & (_ranks(-logits) < wanted)
    places = 1 + _ranks(np.where(in_talon, outputs[..., ORDER], np.inf))
    cards[..., CardRow.PLACE][in_talon] = (places + in_sight * (places > covered))[in_talon]
    cards[..., CardRow.RESERVE] |= unknown & ~in_talon
    return shown


def _ranks(numbers: Array) -> Array:
    return numbers.argsort(axis=1, kind="stable").argsort(axis=1)
