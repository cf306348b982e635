"""sb3-contrib's MaskablePPO with MlpPolicy. Usage: python sb3_maskable_ppo.py [STEPS] [GAMES]"""

import sys

import torch
from sb3_contrib import MaskablePPO

from canfield_train import evaluate, make_sb3_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 500_000
games = int(sys.argv[2]) if len(sys.argv) > 2 else 2000

# A short stall limit ends hopeless games early.
env = make_sb3_env(128, seed=0, encoding="moves", stall_limit=16)
model = MaskablePPO(
    "MlpPolicy",
    env,
    n_steps=32,
    batch_size=512,
    n_epochs=2,
    learning_rate=lambda remaining: 2e-3 * max(remaining, 0),
    gamma=1.0,
    gae_lambda=0.8,
    ent_coef=0.01,
    policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
    seed=0,
)
model.learn(steps)
model.save("my_model.zip")

print(evaluate("my_model.zip", games=games))
