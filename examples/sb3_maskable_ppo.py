"""sb3-contrib's MaskablePPO with the card network. Usage: python sb3_maskable_ppo.py [STEPS]"""

import sys

from sb3_contrib import MaskablePPO

from canfield_agents import CardPolicy
from canfield_train import evaluate, make_sb3_env

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000

env = make_sb3_env(64, seed=0, stall_limit=16)  # a short limit wastes fewer steps on dead games
model = MaskablePPO(
    CardPolicy,
    env,
    n_steps=16,
    batch_size=256,
    n_epochs=1,
    learning_rate=2e-3,
    gae_lambda=0.85,
    seed=0,
)
model.learn(steps)
model.save("my_model.zip")

print(evaluate("my_model.zip", games=200))
