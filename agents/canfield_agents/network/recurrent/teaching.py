"""Teaching the memory. Its targets are the same games under the view `memory`, which is fair."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from canfield_agents.network.adapters import card_rows, pressing_logits
from canfield_agents.network.arrays import Network
from canfield_agents.network.recurrent.memory import (
    IN_TALON,
    ORDER,
    OUT_OF_SIGHT,
    CardMemory,
    memory_inputs,
)
from canfield_env.deals.streams import stream_key
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.encodings.card_features import CardRow
from canfield_env.envs.settings import Settings

GAME_STEPS = 256
GAMES_PER_UPDATE = 4
STEPS_PER_GAME = 24  # in the loss of the order, which takes every pair of cards
LEARNING_RATE = 0.03
ORDER_SCALE = 50  # neighbours in the talon then differ by a few logits


def played_games(network: Network, settings: Settings, games: int) -> tuple[Tensor, Tensor]:
    """The memory's inputs, and each card's known place in the talon or 0, by step and game."""
    episodes = EpisodeBatch(replace(settings, view="memory", repeats="mask"), games)
    for row, seed in enumerate(torch.randint(2**62, (games,)).tolist()):
        episodes.set_stream(row, stream_key("train", seed))
    episodes.deal(np.arange(games))
    shown, inputs, places = episodes.show(), [], []
    for _ in range(GAME_STEPS):
        inputs.append(memory_inputs(episodes.observe("table")))
        places.append(torch.tensor(card_rows(shown.observations)[..., CardRow.PLACE]))
        actions, rows = shown.masks.argmax(axis=1), shown.masks.sum(axis=1) > 1
        logits = pressing_logits(network, shown.observations[rows], shown.masks[rows] > 0)
        actions[rows] = logits.argmax(axis=1)
        shown = episodes.step(actions)
    return torch.stack(inputs), torch.stack(places)


def memory_loss(outputs: Tensor, inputs: Tensor, places: Tensor) -> Tensor:
    """Of the cards out of sight: which have been seen in the talon, and which of two lies later."""
    unknown = inputs[..., OUT_OF_SIGHT] > 0
    in_talon = unknown & (places > 0)
    logits = outputs[..., IN_TALON][unknown]
    loss = binary_cross_entropy_with_logits(logits, in_talon[unknown].to(logits))
    steps = torch.randint(len(outputs), (STEPS_PER_GAME,))
    order, places, in_talon = outputs[steps, ..., ORDER], places[steps], in_talon[steps]
    both = in_talon[..., None] & in_talon[..., None, :]
    later = both & (places[..., None] > places[..., None, :])
    leads = ORDER_SCALE * (order[..., None] - order[..., None, :])[later]
    return loss + softplus(-leads).sum() / in_talon.sum().clamp(min=1)


def teach(memory: CardMemory, inputs: Tensor, places: Tensor, updates: int) -> None:
    optimizer = torch.optim.Adam(memory.parameters(), LEARNING_RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, updates)
    device = memory.readout.weight.device
    for _ in range(updates):
        games = torch.randint(inputs.shape[1], (GAMES_PER_UPDATE,))
        given, wanted = inputs[:, games].to(device), places[:, games].to(device)
        outputs = memory(given, memory.initial_state(GAMES_PER_UPDATE))[0]
        optimizer.zero_grad()
        memory_loss(outputs, given, wanted).backward()
        torch.nn.utils.clip_grad_norm_(memory.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    optimizer.zero_grad()
