"""Scoring a run on validation deals."""

from canfield_agents.network.checkpoints import game_of
from canfield_env.deals.streams import split_deals
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.results import results_table
from canfield_train.training.run import Run


def closing_table(run: Run) -> str:
    """The run's agent beside the baselines."""
    config = run.history.config
    game = game_of(config)
    # The first validation deals chose the best checkpoint, and so would flatter it.
    unused = range(config["validation_games"], config["validation_games"] + config["final_games"])
    deals = split_deals("validation", unused.stop).only(unused)
    return results_table(
        [
            evaluate(player, deals=deals, rules=game.rules, view=game.view, stock=game.stock)
            for player in (run.folder, "random", "greedy")
        ]
    )
