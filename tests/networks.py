"""The source of a user's own networks: a sound one, and faulty ones."""

NETWORKS = """
import pathlib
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

class NoModule:
    def __init__(self, *spaces):
        pathlib.Path("was made").touch()
"""
