"""RLlib's PPO with its own masking module. Usage: python rllib_ppo.py [ITERATIONS]"""

import sys
from unittest.mock import patch

import gymnasium as gym
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune import register_env

from canfield_env.wrappers import MaskInObservation

iterations = int(sys.argv[1]) if len(sys.argv) > 1 else 20

# Even with its dashboard off, Ray would start a process that asks cloud metadata addresses.
with patch("ray._private.node.Node.start_api_server"):
    ray.init(include_dashboard=False)

register_env("canfield", lambda options: MaskInObservation(gym.make("Canfield-v0", **options)))
algorithm = (
    PPOConfig()
    .environment("canfield", env_config={"illegal": "raise"}, disable_env_checking=True)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)  # 0: all in this process
    .rl_module(rl_module_spec=RLModuleSpec(module_class=ActionMaskingTorchRLModule))
    .training(train_batch_size_per_learner=1024, num_epochs=2, lr=3e-4)
    .debugging(seed=0)
    .build_algo()
)
for _ in range(iterations):
    played = algorithm.train()["env_runners"]
    steps, mean_return = played["num_env_steps_sampled_lifetime"], played["episode_return_mean"]
    print(f"{steps:,.0f} steps: mean return {mean_return:.3f}")
algorithm.stop()
