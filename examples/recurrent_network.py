"""A baseline for the view `table`, which learns from nothing, with a memory or without one.

canfield sweep twins --set policy=examples/recurrent_network.py:Net --set steps=500_000 \\
    --vary policy_kwargs.remember=true,false --seeds 0-2 --out runs/recurrent
"""

import torch
from torch import nn

from canfield_agents import CardNetwork

WIDTH, MEMORY = 32, 16


class Net(nn.Module):
    """The card network, and then a GRU for each card. Without `remember`, its state is always 0."""

    def __init__(self, observation_space, action_space, remember=True):
        super().__init__()
        self.remember = remember
        self.cards, self.cell = CardNetwork(WIDTH), nn.GRUCell(WIDTH, MEMORY)
        self.recall, self.pooled = nn.Linear(MEMORY, WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.to_moves, self.to_draw_and_value = nn.Linear(WIDTH, 4), nn.Linear(WIDTH, 2)

    def initial_state(self, games):
        return torch.zeros(games, 52, MEMORY)

    def forward(self, observations, masks, state):
        cards = self.cards.embed(observations, masks)
        state = self.step(cards, state)
        return *self.heads(cards, state), state

    def unroll(self, observations, masks, state, starts):
        cards = self.cards.embed(observations.flatten(0, 1), masks.flatten(0, 1))
        cards, states = cards.unflatten(0, starts.shape), []
        for now, is_new in zip(cards, starts, strict=True):
            states.append(state := self.step(now, state * ~is_new[:, None, None]))
        return self.heads(cards, torch.stack(states))

    def step(self, cards, state):
        return self.cell(cards.flatten(0, 1), state.flatten(0, 1) * self.remember).view_as(state)

    def heads(self, cards, state):
        cards = cards + self.recall(state)
        game = self.pooled(torch.cat([cards.mean(-2), cards.amax(-2)], dim=-1))
        moves = self.to_moves((cards + game[..., None, :]).relu()).flatten(-2)
        draw, value = self.to_draw_and_value(game.relu()).unbind(-1)
        return torch.cat([moves, draw[..., None]], dim=-1), value
