# RL Zoo's settings for DQN with no masks. docs/integrations.md has the command.
CanfieldMoves-v0:
  policy: MlpPolicy
  policy_kwargs: "dict(net_arch=[128, 128])"
  env_kwargs: { stall_limit: 16 }
  n_timesteps: 1000000
  n_envs: 64
  buffer_size: 200000
  learning_starts: 10000
  batch_size: 256
  train_freq: 2
  gradient_steps: 1
  target_update_interval: 16000
  learning_rate: lin_0.001
  gamma: 0.97
  n_steps: 3
  exploration_fraction: 0.3
  exploration_final_eps: 0.05
