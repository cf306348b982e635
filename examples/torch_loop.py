"""Masked actor-critic in plain PyTorch, on the batch. Usage: python torch_loop.py [STEPS]"""

import sys

import gymnasium as gym
import torch
from torch import nn

ENVS, GAMMA = 256, 0.97
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000

# With same-step resets, every step is a move. A masked action would raise.
envs = gym.make_vec(
    "canfield_env:Canfield-v0", ENVS, autoreset_mode="SameStep", stall_limit=16, illegal="raise"
)
scale = torch.tensor(envs.single_observation_space.high)
torch.manual_seed(0)
net = nn.Sequential(
    nn.Linear(len(scale), 128), nn.ReLU(), nn.Linear(128, 1 + envs.single_action_space.n)
)
optimizer = torch.optim.Adam(net.parameters(), 1e-3)


def assess(observations):
    outputs = net(torch.tensor(observations) / scale)
    return outputs[:, 0], outputs[:, 1:]


observations, info = envs.reset(seed=0)
cards_home = []
for update in range(1, steps // ENVS + 1):
    values, logits = assess(observations)
    forbidden = torch.tensor(info["action_mask"] == 0)
    policy = torch.distributions.Categorical(logits=logits.masked_fill(forbidden, -torch.inf))
    actions = policy.sample()
    observations, rewards, ended, _, info = envs.step(actions.numpy())

    with torch.no_grad():
        targets = torch.tensor(rewards) + GAMMA * assess(observations)[0] * torch.tensor(~ended)
    errors = targets - values
    loss = errors.square() - policy.log_prob(actions) * errors.detach() - 1e-3 * policy.entropy()
    optimizer.zero_grad()
    loss.mean().backward()
    optimizer.step()

    if ended.any():
        cards_home += info["final_info"]["cards_home"][ended].tolist()
    if update % 200 == 0:
        print(f"{update * ENVS:,} steps: {sum(cards_home) / len(cards_home):.2f} cards home a game")
        cards_home.clear()
