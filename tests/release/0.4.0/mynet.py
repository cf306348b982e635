import torch
from blocks import layer
from torch import nn


class Net(nn.Module):
    def __init__(self, observation_space, action_space, hidden=2):
        super().__init__()
        self.body = layer(observation_space.shape[0], hidden)
        self.logits, self.value = nn.Linear(hidden, action_space.n), nn.Linear(hidden, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.logits(hidden), self.value(hidden)[:, 0]


class Recurrent(Net):
    def __init__(self, *spaces):
        super().__init__(*spaces, hidden=4)
        self.cell = nn.GRUCell(4, 4)

    def initial_state(self, games):
        return torch.zeros(games, 4)

    def forward(self, observations, masks, state):
        state = self.cell(self.body(observations), state)
        return self.logits(state), self.value(state)[:, 0], state
