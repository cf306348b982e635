"""A card network with a learned memory of the stock, and that memory's supervised training."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from canfield_agents.network.adapters import CERTAIN, LAST_RESORT, as_reach
from canfield_agents.network.graph import MASKED_LOGIT
from canfield_agents.network.kernels import predict
from canfield_agents.network.module import CardNetwork, as_array
from canfield_agents.network.observations import Observation, card_rows, check_spaces, checked_batch
from canfield_agents.network.spec import Network
from canfield_agents.network.weights import read_shipped, shipped_name
from canfield_env.deals import stream_key
from canfield_env.engine.actions import DRAW
from canfield_env.engine.pack import CARDS
from canfield_env.engine.state import STOCK_SIZE
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.encodings.card_features import GLOBALS_AT, CardRow, Global
from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, whole_number
from canfield_env.jit.structs import Array

INPUTS = 5
IS_UNKNOWN = 1  # the index of the input that says that the card is out of sight
IN_TALON, ORDER = range(2)  # the outputs: a logit, and a number that is higher for later cards

# The memory's supervised training.
GAME_STEPS = 256
GAMES_PER_UPDATE = 4
STEPS_PER_GAME = 24  # sampled for the loss of the order, which compares every pair of cards
LEARNING_RATE = 0.03
ORDER_SCALE = 50  # neighbours in the talon then differ by a few logits


class CardMemory(nn.Module):
    """One small LSTM for each card, which learns whether the card is in the talon, and where.

    All cards share its weights. The state has the shape (games, 2, 52, size).
    """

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
        """Map inputs (steps, games, 52, 5) to outputs (steps, games, 52, 2) and the last state."""
        hidden, cell = (part.flatten(0, 1)[None] for part in state.unbind(1))
        vectors, last = self.lstm(inputs.flatten(1, 2), (hidden.contiguous(), cell.contiguous()))
        state = torch.stack([part[0].unflatten(0, (-1, CARDS)) for part in last], dim=1)
        return self.readout(vectors).unflatten(1, (-1, CARDS)), state


def memory_inputs(observations: Observation) -> Tensor:
    """Return the memory's inputs, of shape (..., 52, 5).

    They are whether the card shows in the waste, whether it is out of sight, its place, and the
    sizes of the waste and the stock.
    """
    cards, game = card_rows(observations), observations[..., GLOBALS_AT:, None]
    flags = cards[..., CardRow.WASTE], cards[..., CardRow.UNKNOWN]
    counts = cards[..., CardRow.PLACE], game[..., Global.WASTE, :], game[..., Global.STOCK, :]
    inputs = np.broadcast_arrays(*flags, *(each / np.float32(STOCK_SIZE) for each in counts))
    return torch.from_numpy(np.stack(inputs, axis=-1, dtype=np.float32))


def fill_from_memory(observations: Observation, outputs: Array) -> Observation:
    """Return `table` observations with each unseen card where the memory says that it is.

    `outputs` has the shape (batch, 52, 2). The cards most likely to be in the talon fill its
    unseen places in their predicted order, and the rest go to the reserve. A row in which the
    memory recalls too few cards is left as it is.
    """
    filled = observations.copy()
    cards, game = card_rows(filled), filled[:, GLOBALS_AT:, None].astype(np.int64)
    in_sight = cards[..., CardRow.WASTE].sum(axis=1, keepdims=True, dtype=np.int64)
    covered = game[:, Global.WASTE] - in_sight
    hidden_places = covered + game[:, Global.STOCK]
    unknown = cards[..., CardRow.UNKNOWN] > 0
    logits = np.where(unknown, outputs[..., IN_TALON], -np.inf)
    unknown &= (logits > 0).sum(axis=1, keepdims=True) >= hidden_places
    in_talon = unknown & (_ranks(-logits) < hidden_places)
    places = 1 + _ranks(np.where(in_talon, outputs[..., ORDER], np.inf))
    cards[..., CardRow.PLACE][in_talon] = (places + in_sight * (places > covered))[in_talon]
    cards[..., CardRow.RESERVE] |= unknown & ~in_talon
    return filled


def _ranks(numbers: Array) -> Array:
    """Return each number's rank in its row, from 0 for the lowest."""
    return numbers.argsort(axis=1, kind="stable").argsort(axis=1)


def collect_games(network: Network, settings: Settings, games: int) -> tuple[Tensor, Tensor]:
    """Play games with `network`, and return the memory's inputs and targets.

    The inputs (steps, games, 52, 5) come from the view `table`. The targets (steps, games, 52) are
    each card's place in the talon, or 0, under the view `memory`, so they too are fair.
    """
    episodes = EpisodeBatch(replace(settings, view="memory", repeats="mask"), games)
    for row, seed in enumerate(torch.randint(2**62, (games,)).tolist()):
        episodes.set_stream(row, stream_key("train", seed))
    episodes.deal(np.arange(games))
    step, inputs, places = episodes.observe_all(), [], []
    for _ in range(GAME_STEPS):
        inputs.append(memory_inputs(episodes.observe("table")))
        places.append(torch.tensor(card_rows(step.observations)[..., CardRow.PLACE]))
        actions, rows = step.masks.argmax(axis=1), step.masks.sum(axis=1) > 1
        reach = as_reach(step.observations[rows], step.masks[rows] > 0)
        logits = reach.pressing(predict(network, reach.observations, reach.masks)[0])
        actions[rows] = np.where(step.masks[rows], logits, MASKED_LOGIT).argmax(axis=1)
        step = episodes.step(actions)
    return torch.stack(inputs), torch.stack(places)


def memory_loss(outputs: Tensor, inputs: Tensor, places: Tensor) -> Tensor:
    """Return the loss on the cards that are out of sight.

    It is the sum of two logistic losses: on whether a card has been seen in the talon, and on
    which of two such cards lies later.
    """
    unknown = inputs[..., IS_UNKNOWN] > 0
    in_talon = unknown & (places > 0)
    logits = outputs[..., IN_TALON][unknown]
    loss = binary_cross_entropy_with_logits(logits, in_talon[unknown].to(logits))
    steps = torch.randint(len(outputs), (STEPS_PER_GAME,))
    order, places, in_talon = outputs[steps, ..., ORDER], places[steps], in_talon[steps]
    both = in_talon[..., None] & in_talon[..., None, :]
    later = both & (places[..., None] > places[..., None, :])
    leads = ORDER_SCALE * (order[..., None] - order[..., None, :])[later]
    return loss + softplus(-leads).sum() / in_talon.sum().clamp(min=1)


def train_memory(memory: CardMemory, inputs: Tensor, places: Tensor, updates: int) -> None:
    """Train the memory by supervised learning, on what `collect_games` returned."""
    optimizer = torch.optim.Adam(memory.parameters(), LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, updates)
    device = memory.readout.weight.device
    for _ in range(updates):
        games = torch.randint(inputs.shape[1], (GAMES_PER_UPDATE,))
        batch, targets = inputs[:, games].to(device), places[:, games].to(device)
        outputs = memory(batch, memory.initial_state(GAMES_PER_UPDATE))[0]
        optimizer.zero_grad()
        memory_loss(outputs, batch, targets).backward()
        torch.nn.utils.clip_grad_norm_(memory.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    optimizer.zero_grad()


class RecurrentCardNetwork(nn.Module):
    """A card network behind a supervised memory of the stock, for the view `table`.

    Hand-written code sorts what the memory recalls into a position, which the card network judges
    as under the stock mode `reach`. `draw` gets the logit of the best move that needs a draw, and
    is certain until the whole stock is recalled. PPO trains only the card network.

    Args:
        observation_space: That of the encoding `cards`.
        action_space: That of the encoding `cards`.
        memory_size: The length of each card's LSTM state.
        memory_games: How many games `pretrain` trains the memory on.
        memory_updates: How many gradient steps that takes.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        memory_size: int = 16,
        memory_games: int = 128,
        memory_updates: int = 600,
    ) -> None:
        super().__init__()
        check_spaces(observation_space, action_space)
        self._games = whole_number("memory_games", memory_games, 1, 10_000)
        self._updates = whole_number("memory_updates", memory_updates, 1)
        self.memory = CardMemory(whole_number("memory_size", memory_size, 1, 1024))
        self.cards = CardNetwork(width=32, layers=6, plan_features=True)  # as the shipped weights

    def pretrain(self, settings: Settings) -> None:
        """Take the shipped weights for these rules, and train the memory on their games."""
        if settings.view != "table" or any(rules.passes for rules in settings.rule_sets):
            raise CanfieldError("RecurrentCardNetwork needs view 'table' and unlimited passes")
        name = shipped_name(settings.rule_sets[0])
        self.cards.load_state_dict(CardNetwork.from_pretrained(name).state_dict())
        inputs, places = collect_games(read_shipped(name).network(), settings, self._games)
        train_memory(self.memory, inputs, places, self._updates)

    def initial_state(self, games: int) -> Tensor:
        return self.memory.initial_state(games)

    def forward(
        self, observations: Tensor, masks: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, the values and the next state. No gradient reaches the memory."""
        table, legal = checked_batch(as_array(observations), as_array(masks))
        with torch.no_grad():
            outputs, state = self.memory(memory_inputs(table).to(state)[None], state)
        reach = as_reach(fill_from_memory(table, as_array(outputs[0])), legal)
        logits, values = self.cards(reach.observations, reach.masks)
        needs_draw = torch.as_tensor(reach.needs_draw, device=logits.device)
        must_look = torch.as_tensor(reach.must_look, device=logits.device)
        draw = logits.masked_fill(~needs_draw, LAST_RESORT).amax(1).masked_fill(must_look, CERTAIN)
        logits = logits.masked_fill(needs_draw, MASKED_LOGIT)
        return torch.cat([logits[:, :DRAW], draw[:, None]], dim=1), values, state
