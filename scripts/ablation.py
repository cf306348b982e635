"""Measure what each method beyond stock PPO gives: python scripts/ablation.py [ARM ...]

Each arm changes one key of a recipe. Every run has one thread and the same CPU time, which its
schedules follow, and is scored on validation deals. Finished runs are kept in the file `--out`,
so the script can be stopped, started again, or run for different arms at once.
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace
from stable_baselines3.common.logger import Logger

from canfield_agents.network.weights import game_of
from canfield_agents.torch_players import agent_of
from canfield_train import evaluate
from canfield_train.training.plan import starting_weights
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import Recipe, load_recipe

# Each arm's recipe, and its one change. An arm with no change has its recipe's name.
ARMS: dict[str, tuple[str, dict[str, Any]]] = {
    "quick": ("quick", {}),
    "no-subsampling": ("quick", {"keep": 1}),
    "no-adjudication": ("quick", {"adjudicate_at": 0}),
    "no-solver": ("quick", {"solver_weight": 0}),
    "adam": ("quick", {"optimizer": "adam"}),
    "standard-table": ("standard-table", {}),
    "no-critic": ("standard-table", {"critic_view": "none"}),
}


def trained(recipe: Recipe, seconds: float) -> RecipePPO:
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


def finished_runs(file: Path, settings: dict[str, int]) -> dict[tuple[str, int], dict[str, Any]]:
    """Return the runs in `file` that had these settings, by arm and seed."""
    runs = map(json.loads, file.read_text().splitlines() if file.exists() else [])
    return {(run["arm"], run["seed"]): run for run in runs if run.items() >= settings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="*", default=list(ARMS), metavar="ARM")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--games", type=int, default=5000)
    parser.add_argument("--out", type=Path, default=Path("ablation.jsonl"))
    options = parser.parse_args()
    settings = {"seconds": options.seconds, "games": options.games}
    torch.set_num_threads(1)

    for arm, seed in product(options.arms, options.seeds):
        if (arm, seed) in finished_runs(options.out, settings):
            continue
        name, change = ARMS[arm]
        recipe = load_recipe(name, change | {"seed": seed, "threads": 1})
        model = trained(recipe, options.seconds)
        agent = agent_of(model.policy, game_of(recipe.to_json()))
        result = evaluate(agent, split="validation", games=options.games)
        run = {"arm": arm, "seed": seed, "steps": model.num_timesteps, "win_rate": result.win_rate}
        with options.out.open("a") as file:
            print(json.dumps(run | settings), file=file)
        print(run, flush=True)


if __name__ == "__main__":
    main()
