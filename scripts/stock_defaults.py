"""The README's first example, with a seed: MaskablePPO with every default, on one environment."""

import sys
import time

import gymnasium as gym
from sb3_contrib import MaskablePPO

from canfield_train import evaluate

env = gym.make("canfield_env:CanfieldMoves-v0")
env.reset()  # so that compiling is not timed
started = time.process_time()
model = MaskablePPO("MlpPolicy", env, seed=int(sys.argv[1])).learn(300_000)
print(f"Trained in {time.process_time() - started:.0f} s of CPU time")
print(evaluate(model, games=2000))
