"""`canfield sweep`: a training run for each combination of seeds and settings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config", metavar="CONFIG", nargs="?", help="what the runs share, as for canfield train"
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="gets a folder for each run (default: runs/CONFIG)"
    )
    parser.add_argument("--seeds", metavar="LIST", help="such as 1,2,3 or 0-4")
    arguments.add_repeated(parser, "--vary", "KEY=A,B", "values to try")
    arguments.add_repeated(parser, "--set", "KEY=VALUE", "for every run")
    effect = "train N runs at once; the runs are the same"
    arguments.add_workers(parser, effect, "enough to use all cores")
    parser.add_argument("--resume", action="store_true", help="go on with the runs in DIR")
    arguments.add_trust(parser)


def run(args: Namespace) -> None:
    from canfield_env.errors import CanfieldError
    from canfield_train.tables import as_text, counted, shell_quote
    from canfield_train.training.recipe import DEFAULT_RECIPE
    from canfield_train.training.sweep import plan_runs, summary, sweep

    out = args.out or Path("runs", Path(args.config or DEFAULT_RECIPE).stem)
    runs = plan_runs(args.config, args.set, args.vary, args.seeds, out, args.resume, args.trust)
    errors = sweep(runs, args.ray, args.workers)
    print(as_text(summary(runs, errors)))
    if errors:
        causes = "".join(f"\n{folder}: {cause}" for folder, cause in errors.items())
        raise CanfieldError(f"{len(errors)} of {counted(len(runs), 'run')} failed{causes}")
    advice = f"canfield compare {shell_quote(out)}/* --split validation"
    print(f"\nTo choose among them, without touching the test deals:\n{advice}")
