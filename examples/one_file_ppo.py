"""Masked PPO in one file, in the style of CleanRL. Usage: python one_file_ppo.py [--help]"""

import argparse

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

from canfield_agents import CardNetwork
from canfield_train import Scorecard

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--network", choices=["mlp", "cards"], default="mlp")
parser.add_argument("--steps", type=int, default=800_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--games", type=int, default=2000, help="of the closing benchmark")
parser.add_argument("--split", default="test", help="while you tune, use validation")
args = parser.parse_args()

ENVS, ROLLOUT_STEPS, MINIBATCH = 128, 16, 256
LEARNING_RATE, GAE_LAMBDA, CLIP, ENTROPY_WEIGHT = 3e-3, 0.7, 0.2, 0.02


class MLP(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
        self.actor, self.critic = nn.Linear(128, actions), nn.Linear(128, 1)

    def forward(self, observations, masks):
        hidden = self.body(observations)
        return self.actor(hidden).masked_fill(~masks, -1e8), self.critic(hidden)[:, 0]


torch.manual_seed(args.seed)
torch.set_num_threads(1)
encoding = "moves" if args.network == "mlp" else "cards"
# With same-step autoreset, every step is a move. A short stall limit ends hopeless games early.
envs = gym.make_vec(
    "canfield_env:Canfield-v0", ENVS, encoding=encoding, autoreset_mode="SameStep", stall_limit=16
)
if args.network == "mlp":
    network = MLP(envs.single_observation_space.shape[0], envs.single_action_space.n)
else:
    network = CardNetwork(width=32, layers=2)
optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, betas=(0.9, 0.99))


def to_tensors(observations, infos):
    return torch.tensor(observations), torch.tensor(infos["action_mask"]).bool()


# Env i is seeded with seed + i, so this keeps the deals of two seeds apart.
observations, masks = to_tensors(*envs.reset(seed=args.seed * ENVS))
updates, wins = args.steps // (ENVS * ROLLOUT_STEPS), []
for update in range(updates):
    optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)

    # Play a rollout.
    rollout, outcomes = [], []
    with torch.no_grad():
        for _ in range(ROLLOUT_STEPS):
            logits, values = network(observations, masks)
            policy = Categorical(logits=logits, validate_args=False)
            actions = policy.sample()
            rollout.append((observations, masks, actions, policy.log_prob(actions), values))
            next_observations, rewards, terminated, _, infos = envs.step(actions.numpy())
            observations, masks = to_tensors(next_observations, infos)
            outcomes.append((torch.tensor(rewards).float(), torch.tensor(~terminated), values))
            if terminated.any():
                wins += infos["final_info"]["is_success"][terminated].tolist()
        next_values = network(observations, masks)[1]

    # Generalised advantage estimation. Every game ends, so there is no discount.
    advantages = [torch.zeros(ENVS)]
    for rewards, not_done, values in reversed(outcomes):
        bootstrap = next_values + GAE_LAMBDA * advantages[0]
        advantages.insert(0, rewards + not_done * bootstrap - values)
        next_values = values
    batch = [*map(torch.cat, zip(*rollout, strict=True)), torch.cat(advantages[:-1])]

    # One epoch of clipped updates.
    for rows in torch.randperm(ENVS * ROLLOUT_STEPS).split(MINIBATCH):
        mb_observations, mb_masks, actions, old_log_probs, old_values, advantage = (
            each[rows] for each in batch
        )
        logits, values = network(mb_observations, mb_masks)
        policy = Categorical(logits=logits, validate_args=False)
        ratio = (policy.log_prob(actions) - old_log_probs).exp()
        normalized = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        pg_loss = -torch.min(ratio * normalized, ratio.clamp(1 - CLIP, 1 + CLIP) * normalized)
        v_loss = (values - old_values - advantage).square()  # the return is value plus advantage
        loss = v_loss + pg_loss - ENTROPY_WEIGHT * policy.entropy()
        optimizer.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()

    if (update + 1) % 50 == 0:
        print(f"{(update + 1) * ENVS * ROLLOUT_STEPS:,} steps: wins {sum(wins) / len(wins):.1%}")
        wins.clear()

# A scorecard deals the benchmark's games and keeps the score. Reset it only once.
card = Scorecard("Canfield-v0", encoding=encoding, split=args.split, games=args.games)
envs = card.make_vec(ENVS)
observations, masks = to_tensors(*envs.reset())
with torch.no_grad():
    while not card.done:
        next_observations, *_, infos = envs.step(network(observations, masks)[0].argmax(1).numpy())
        observations, masks = to_tensors(next_observations, infos)
print(card.result("one_file_ppo"))
