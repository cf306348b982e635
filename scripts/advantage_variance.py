"""The variance of the advantages on the same steps, without and with the control variate."""

import argparse

import numpy as np

from canfield_agents.network.shipped import SHIPPED_NAMES, find_weights
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe

ROLLOUTS = 5


def variances(name: str, control_variate: bool) -> np.ndarray:
    """One for each rollout but the first, whose games have all just begun."""
    model = RecipePPO(load_recipe(name, {"control_variate": control_variate, "learning_rate": 0}))
    model.load_weights(find_weights(name))
    found = []
    for _ in range(1 + ROLLOUTS):
        model.learn_one_rollout()
        found.append(model.rollout_buffer.advantages.var())
    return np.array(found[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", choices=SHIPPED_NAMES)
    name = parser.parse_args().weights
    plain, corrected = variances(name, False), variances(name, True)
    ratios = corrected / plain
    print(f"Without: {plain.mean():.4f}. With: {corrected.mean():.4f}.")
    print(f"Their ratio in each of {ROLLOUTS} rollouts: {ratios.min():.2f} to {ratios.max():.2f}")


if __name__ == "__main__":
    main()
