"""`canfield train`: a PPO run, and then its agent beside the baselines on validation deals."""

from argparse import ArgumentParser, Namespace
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
    arguments.add_trust(parser)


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
