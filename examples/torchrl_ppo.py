"""TorchRL's PPO on the vector environment. Usage: python torchrl_ppo.py [STEPS] [GAMES]"""

import sys

import gymnasium as gym
import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
games = int(sys.argv[2]) if len(sys.argv) > 2 else 2000
ENVS, ROLLOUT_STEPS, MINIBATCH, LEARNING_RATE = 128, 16, 256, 2e-3


def for_torchrl(envs):
    # TorchRL fills the key "action_mask" from the info, as int8, so the bool mask needs another.
    masked = MaskInObservation(envs, mask_key="mask", mask_dtype="bool")
    return GymWrapper(masked, categorical_action_encoding=True)


torch.manual_seed(0)
envs = gym.make_vec("CanfieldMoves-v0", ENVS, autoreset_mode="SameStep", stall_limit=16)
env = for_torchrl(envs)
env.set_seed(0)

inputs, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
logits, value = (
    MLP(inputs, outputs, num_cells=[128, 128], activation_class=torch.nn.ReLU)
    for outputs in (actions, 1)
)
# Uniform play never wins, so the policy starts with a bias towards the first slots.
logits[-1].bias.data -= 0.5 * torch.arange(actions).clamp(max=8)
actor = ProbabilisticActor(
    TensorDictModule(logits, ["observations"], ["logits"]),
    in_keys=["logits", "mask"],
    distribution_class=MaskedCategorical,
    return_log_prob=True,
)
critic = ValueOperator(value, in_keys=["observations"])
estimate_advantages = GAE(gamma=1.0, lmbda=0.8, value_network=critic)
ppo = ClipPPOLoss(actor, critic, entropy_coeff=0.01, normalize_advantage=True)
optimizer = torch.optim.Adam(ppo.parameters(), LEARNING_RATE)

updates, current = steps // (ENVS * ROLLOUT_STEPS), env.reset()
for update in range(updates):
    optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
    with torch.no_grad():
        transitions = []
        for _ in range(ROLLOUT_STEPS):
            step, current = env.step_and_maybe_reset(actor(current))
            transitions.append(step)
        rollout = estimate_advantages(torch.stack(transitions, dim=1)).reshape(-1)
    for _ in range(2):
        for rows in torch.randperm(len(rollout)).split(MINIBATCH):
            losses = ppo(rollout[rows])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            torch.nn.utils.clip_grad_norm_(ppo.parameters(), 0.5)
            optimizer.step()

# A scorecard deals the benchmark's games and keeps the score. It needs the training's wrappers.
card = Scorecard("CanfieldMoves-v0", games=games)
# In any other mode, TorchRL would take random steps and reset, and the card would refuse.
env = for_torchrl(card.make_vec(ENVS, autoreset_mode="Disabled"))
current = env.reset()
with torch.no_grad(), set_exploration_type(ExplorationType.MODE):
    while not card.done:
        _, current = env.step_and_maybe_reset(actor(current))
print(card.result("torchrl_ppo"))
