"""PPO training: the recipe, the algorithm, and a run that can be stopped and resumed."""
