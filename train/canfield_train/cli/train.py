"""`canfield train`: a PPO run, and then its agent beside the baselines on validation deals."""

import textwrap
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path

from canfield_train.cli import arguments

# The keys of a recipe, which are listed here as importing `Recipe` would slow the help.
KEYS = {
    "most used": "steps seed rules view policy start_from learning_rate threads",
    "the game": "env stock repeats encoding deals stall_limit skip_forced",
    "the reward": "reward progress_reward step_cost",
    "the network": "width layers plan_features activation slot_prior policy_kwargs device",
    "PPO": "envs rollout_steps minibatch epochs gamma gae_lambda clip_range "
    "target_kl entropy_weight value_weight weight_decay max_grad_norm",
    "methods": "keep optimizer solver_weight critic_view adjudicate_at",
    "validation and saving": "validate_every validation_games final_games save_seconds",
}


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
    arguments.add_repeated(parser, "--set", "KEY=VALUE", "in place of the config's value")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    arguments.add_trust(parser)
    groups = (f"{purpose}: {', '.join(keys.split())}" for purpose, keys in KEYS.items())
    lines = (
        textwrap.fill(each, 78, initial_indent="  ", subsequent_indent="    ") for each in groups
    )
    parser.epilog = "\n".join(
        ["keys for --set, which the manual's page Training explains:", *lines]
    )
    parser.formatter_class = RawDescriptionHelpFormatter


def run(args: Namespace) -> None:
    from canfield_train.training.recipe import parse_setting
    from canfield_train.training.run import train

    overrides = dict(map(parse_setting, args.set))
    if args.seed is not None:
        overrides["seed"] = args.seed
    trained = train(
        args.config,
        args.out,
        overrides=overrides,
        resume=args.resume,
        trust=args.trust,
        progress=True,
    )

    from canfield_train.training.validation import closing_table

    table = closing_table(trained.folder, trained.history.config)
    print(f"Trained for {trained.steps:,} steps in {trained.history.seconds:,.0f} s.")
    print(f"The run is {trained.folder}\n")
    print(table)
