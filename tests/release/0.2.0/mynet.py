from torch import nn


class Net(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(observation_space.shape[0], 4), nn.ReLU())
        self.logits, self.value = nn.Linear(4, action_space.n), nn.Linear(4, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.logits(hidden), self.value(hidden)
