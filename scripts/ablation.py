"""What each method beyond stock PPO gives, at equal CPU time: python scripts/ablation.py [ARM ...]

Each run has one thread, and its schedules follow its CPU time. It is scored on validation deals.
"""

import argparse
import time
from collections import defaultdict
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from scipy import stats
from stable_baselines3.common.logger import Logger

from canfield_agents.network.weights import game_of
from canfield_agents.torch_players import agent_of
from canfield_train import evaluate
from canfield_train.training.plan import starting_weights
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import load_recipe

TABLE = {
    "start_from": "standard",
    "layers": 6,
    "view": "table",
    "stall_limit": 40,
    "progress_reward": 0,
    "step_cost": 0.0002,
    "adjudicate_at": 0,
    "solver_weight": 0,
    "entropy_weight": [0.02, 0.005],
    "learning_rate": [0.002, 0],
    "value_weight": 0.25,
    "envs": 256,
    "keep": 0.3,
    "minibatch": 256,
}
# What each arm changes in the recipe `quick`.
ARMS: dict[str, dict[str, Any]] = {
    "quick": {},
    "adam": {"optimizer": "adam"},
    "keep-all": {"keep": 1},
    "no-adjudication": {"adjudicate_at": 0},
    "no-solver": {"solver_weight": 0},
    "table": TABLE | {"gae_lambda": 0.95},
    "table-critic": TABLE | {"gae_lambda": 0.8, "critic_view": "memory"},
}


def trained(changes: dict[str, Any], seconds: float) -> RecipePPO:
    recipe = load_recipe("quick", changes | {"threads": 1})
    model = RecipePPO(recipe)
    model.set_logger(Logger(None, []))
    if weights := starting_weights(recipe):
        model.load_weights(weights.extended())
    model.learn_one_rollout()  # which may compile, and is not timed
    began = time.process_time()
    model.learn_one_rollout()
    while (spent := (time.process_time() - began) / seconds) < 1:
        model.recipe = replace(recipe, steps=round(model.num_timesteps / spent))
        model.learn_one_rollout()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="*", default=list(ARMS), metavar="ARM")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--games", type=int, default=1000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rates = defaultdict(list)
    for seed in options.seeds:
        for arm in options.arms:
            model = trained(ARMS[arm] | {"seed": seed}, options.seconds)
            game = game_of(model.recipe.to_json())
            result = evaluate(agent_of(model.policy, game), split="validation", games=options.games)
            rates[arm].append(100 * result.win_rate)
            print(
                f"{arm} seed {seed}: {model.num_timesteps:,} steps, {rates[arm][-1]:.1f}%",
                flush=True,
            )
    for arm, found in rates.items():
        margin = stats.t.ppf(0.975, len(found) - 1) * stats.sem(found)
        print(f"{arm}: {np.mean(found):.1f}% ± {margin:.1f}")


if __name__ == "__main__":
    main()
