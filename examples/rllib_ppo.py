"""RLlib's PPO with its own masking module. Usage: python rllib_ppo.py [ITERATIONS] [GAMES]"""

import sys
from unittest.mock import patch

import gymnasium as gym
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune import register_env

from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard

iterations = int(sys.argv[1]) if len(sys.argv) > 1 else 60
games = int(sys.argv[2]) if len(sys.argv) > 2 else 2000

# Even with its dashboard off, Ray would start a process that asks cloud metadata addresses.
with patch("ray._private.node.Node.start_api_server"):
    ray.init(include_dashboard=False)

register_env("canfield", lambda options: MaskInObservation(gym.make("CanfieldMoves-v0", **options)))
options = {"illegal": "raise", "stall_limit": 16}
network = {"fcnet_hiddens": [128, 128], "fcnet_activation": "relu", "vf_share_layers": False}
algorithm = (
    PPOConfig()
    .environment("canfield", env_config=options, disable_env_checking=True)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=32)  # 0: all in this process
    .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=network))
    .training(train_batch_size_per_learner=2048, minibatch_size=256, num_epochs=3, lr=2e-3)
    .training(gamma=1.0, lambda_=0.8, entropy_coeff=0.01, use_kl_loss=False, grad_clip=1.0)
    .debugging(seed=0)
    .build_algo()
)
for _ in range(iterations):
    metrics = algorithm.train()["env_runners"]
    steps, mean_return = metrics["num_env_steps_sampled_lifetime"], metrics["episode_return_mean"]
    print(f"{steps:,.0f} steps: mean return {mean_return:.3f}")
module = algorithm.get_module()

# A scorecard deals the benchmark's games and keeps the score. It needs the training's wrapper.
card = Scorecard("CanfieldMoves-v0", games=games)
envs = MaskInObservation(card.make_vec(128))
observations, _ = envs.reset()
while not card.done:
    tensors = {key: torch.tensor(values) for key, values in observations.items()}
    logits = module.forward_inference({"obs": tensors})["action_dist_inputs"]
    observations, *_ = envs.step(logits.argmax(1).numpy())
print(card.result("rllib_ppo"))
algorithm.stop()
