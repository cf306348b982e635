# RL Zoo's settings for PPO with no masks. docs/integrations.md has the command.
CanfieldMoves-v0:
  policy: MlpPolicy
  policy_kwargs: "dict(net_arch=[128, 128], activation_fn=nn.ReLU)"
  env_kwargs: { stall_limit: 16 }
  n_timesteps: 800000
  n_envs: 128
  n_steps: 32
  batch_size: 512
  n_epochs: 2
  learning_rate: lin_0.002
  gamma: 1.0
  gae_lambda: 0.8
  ent_coef: 0.01
