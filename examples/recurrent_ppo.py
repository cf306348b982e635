"""sb3-contrib's RecurrentPPO with masks. Usage: python recurrent_ppo.py [STEPS] [GAMES]"""

import sys

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

from canfield_agents import MaskedLstmPolicy
from canfield_env.wrappers import MaskInObservation
from canfield_train import evaluate

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
games = int(sys.argv[2]) if len(sys.argv) > 2 else 2000

# `moves` is learned in minutes, but names no card. A study of memory needs CanfieldTable-v0.
options = {"view": "table", "stall_limit": 32}
env = make_vec_env("CanfieldMoves-v0", 64, 0, wrapper_class=MaskInObservation, env_kwargs=options)
model = RecurrentPPO(
    MaskedLstmPolicy,
    env,
    n_steps=32,
    batch_size=512,
    n_epochs=2,
    learning_rate=lambda remaining: 3e-3 * max(remaining, 0),
    gamma=0.99,
    gae_lambda=0.9,
    ent_coef=0.01,
    policy_kwargs={"lstm_hidden_size": 64, "net_arch": [64], "activation_fn": torch.nn.ReLU},
    seed=0,
)
model.learn(steps)

print(evaluate(model, env_wrapper=MaskInObservation, games=games))
