"""`canfield train`: a PPO run, and then its agent beside the baselines on validation deals."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        nargs="?",
        help="a TOML file, or a shipped recipe: quick (the default), moves, standard and others",
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="the run's folder (default: a new one in runs/)"
    )
    parser.add_argument("--seed", metavar="N", type=arguments.seed, help="in place of the config's")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="in place of the config's value; may be repeated",
    )
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")


def run(args: Namespace) -> None:
    from canfield_agents.network.cpu.forward import compile_forward_pass
    from canfield_env.deals.streams import split_deals
    from canfield_env.jit.parallel_compile import compile_in_parallel
    from canfield_train.benchmark.evaluate import evaluate
    from canfield_train.benchmark.results import results_table
    from canfield_train.training.folder import CONFIG, choose_recipe, default_folder
    from canfield_train.training.recipe import load_recipe, parse_setting

    overrides = dict(map(parse_setting, args.set))
    folder = args.out or default_folder(args.config, args.resume)
    changes = overrides | ({} if args.seed is None else {"seed": args.seed})
    if choose_recipe(args.config, changes, folder, args.resume).policy == "cards":
        compile_in_parallel(_prepare_all_but_the_forward_pass, compile_forward_pass)
    from canfield_train.training.run import train

    history = train(args.config, folder, overrides=changes, resume=args.resume, progress=True)

    recipe = load_recipe(folder / CONFIG)
    # The first validation deals chose the best checkpoint, and so would flatter it.
    unused = range(recipe.validation_games, recipe.validation_games + recipe.final_games)
    deals = split_deals("validation", unused.stop).only(unused)
    results = [
        evaluate(player, deals=deals, rules=recipe.rules, view=recipe.view, stock=recipe.stock)
        for player in (folder, "random", "greedy")
    ]
    print(f"Trained for {history.steps:,} steps in {history.seconds:,.0f} s.")
    print(f"The run is {folder}\n")
    print(results_table(results))


def _prepare_all_but_the_forward_pass() -> None:
    """Imports and compiling, which together take about as long as that pass alone."""
    from canfield_agents.network.cpu.backward import compile_backward_pass
    from canfield_env.envs.settings import Settings
    from canfield_train.training.shaped_env import ShapedVecEnv

    import_module("canfield_train.training.run")
    compile_backward_pass()
    games = ShapedVecEnv(Settings.choose(), 1, skip_forced=False, step_cost=0)
    games.reset()
    games.step(games.action_masks().argmax(axis=1))
