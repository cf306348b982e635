"""`canfield compare`: agents, runs and recorded games side by side."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from canfield_train.cli import arguments

_TO_GO_ON = "To go on, give the same command with --resume."
_TO_BE_ABLE_TO_GO_ON = "To be able to go on after a stop, give --out DIR, and then add --resume."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "entries",
        metavar="ENTRY",
        nargs="+",
        help="an agent, as for eval, or a file of game records, whose deals the agents then play",
    )
    arguments.add_evaluation(parser, several_rules=True)
    parser.add_argument(
        "--budget",
        metavar="N",
        type=arguments.count,
        action="append",
        default=[],
        help="a budget for the planner, in positions; repeat it to plot win rate against budget",
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="write the tables and plots to this folder"
    )


def run(args: Namespace) -> None:
    from canfield_env.deals import choose_deals
    from canfield_env.errors import CanfieldError
    from canfield_env.io import claim_folder
    from canfield_env.rules import load_rules
    from canfield_train.compare.comparison import short_tables
    from canfield_train.compare.entries import Lineup
    from canfield_train.compare.report import replaceable_files, write_report
    from canfield_train.ray import on_ray
    from canfield_train.tables import as_text, wrapped

    def print_tables() -> None:
        for table in short_tables(lineup.comparison):
            print(as_text(table), end="\n\n", flush=True)

    def report() -> list[str]:
        comparison = lineup.comparison
        try:
            from canfield_train.compare.plots import render_plots
        except ModuleNotFoundError:  # write all else, and then say that Matplotlib is missing
            write_report(comparison, {}, args.out)
            raise
        return write_report(comparison, render_plots(comparison), args.out)

    if args.resume and not args.out:
        raise CanfieldError("to resume, give --out, in which the games so far are kept")
    chosen = args.deals, args.games, args.split
    with claim_folder(args.out) if args.out else nullcontext():
        if args.out:
            replaceable_files(args.out)  # a user's file in the way shows before any game
        with arguments.only_results_on_stdout():
            lineup = Lineup(
                arguments.expanded(args.entries),
                arguments.evaluation_options(args),
                [load_rules(each) for each in args.rules or ()],
                choose_deals(*chosen) if any(chosen) else None,
                budgets=args.budget,
                network=args.network,
                wrappers={"env_wrapper": args.env_wrapper, "vec_env_wrapper": args.vec_env_wrapper},
                trust=args.trust,
            )
        try:
            with arguments.only_results_on_stdout(), on_ray(args.ray, args.workers) as map_chunks:
                lineup.play(
                    args.out, workers=args.workers or 1, map_chunks=map_chunks, progress=True
                )
        except KeyboardInterrupt:
            print_tables()
            print(_TO_GO_ON if args.out else _TO_BE_ABLE_TO_GO_ON, file=sys.stderr)
            raise

        if not args.out:
            print_tables()
            print("For every column and pair, and for plots, add --out DIR.")
            return
        try:
            print_tables()
        finally:  # the reader may have gone, as with `| head`
            written = report()
            lineup.remove_journals(args.out)
        print(wrapped(f"Wrote to {args.out}: {', '.join(written)}"))
