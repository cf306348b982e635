"""The source of a user's own networks: a sound one, and faulty ones."""

NETWORKS = """
import pathlib
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, observation_space, action_space, hidden=8):
        super().__init__()
        self.body = nn.Linear(observation_space.shape[0], hidden)
        self.actor, self.critic = nn.Linear(hidden, action_space.n), nn.Linear(hidden, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations).tanh()
        return self.actor(hidden), self.critic(hidden)[:, 0] + 0.01 * masks.sum(1)

class Narrow(Net):
    def forward(self, observations, masks):
        logits, values = super().forward(observations, masks)
        return logits[:, :5], values

class NoValues(Net):
    def forward(self, observations, masks):
        return super().forward(observations, masks)[0]

class Gru(Net):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.cell, self.first = nn.GRUCell(8, 8), nn.Parameter(torch.ones(8))

    def initial_state(self, games):
        return self.first.expand(games, -1)

    def forward(self, observations, masks, state):
        state = self.cell(self.body(observations / 10).tanh(), state)
        return self.actor(state), self.critic(state)[:, 0], state

class Lstm(Gru):
    def initial_state(self, games):
        return torch.zeros(games, 8), torch.zeros(games, 8)

class HiddenState(Net):
    last, gate = None, 1

    def forward(self, observations, masks):
        hidden = self.body(observations).tanh()
        if self.last is None or self.last.shape != hidden.shape:
            self.last = torch.zeros_like(hidden)
        self.last = 0.9 * self.last + hidden.detach()
        return self.actor(hidden + self.gate * self.last), self.critic(hidden)[:, 0]

class GatedState(HiddenState):
    gate = 0

class BatchAsSequence(Net):
    def forward(self, observations, masks):
        return super().forward(observations.cumsum(0) / 100, masks)

class Noisy(Net):
    def forward(self, observations, masks):
        self.last_inputs = observations
        return super().forward(observations + torch.randn_like(observations), masks)

class InPlace(Net):
    def forward(self, observations, masks):
        logits, values = super().forward(observations, masks)
        return logits.exp().mul_(2), values

class NoModule:
    def __init__(self, *spaces):
        pathlib.Path("was made").touch()
"""
