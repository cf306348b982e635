"""`canfield compare`: agents, runs and recorded games side by side."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "entries",
        metavar="ENTRY",
        nargs="+",
        help="an agent, as for eval, or a file of game records, whose deals the agents then play",
    )
    arguments.add_evaluation(parser)
    parser.add_argument(
        "--budget",
        metavar="N",
        type=arguments.count,
        action="append",
        default=[],
        help="a budget for the planner, in positions; repeat it to plot win rate against budget",
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="write Markdown, CSV, JSON and plots to this folder"
    )


def run(args: Namespace) -> None:
    from canfield_env.deals.streams import choose_deals
    from canfield_env.errors import CanfieldError, blamed_on
    from canfield_env.io import claim_folder
    from canfield_train.benchmark.evaluate import Evaluation
    from canfield_train.benchmark.result import Result
    from canfield_train.compare.comparison import short_tables
    from canfield_train.compare.entries import Request, compare
    from canfield_train.compare.report import replaceable_files, write_report
    from canfield_train.parallel.ray_option import on_ray
    from canfield_train.tables import as_text, wrapped

    def play(evaluation: Evaluation) -> Result:
        with blamed_on(evaluation.entry.agent):
            return evaluation.run(args.workers or 1, map_chunks, progress=True)

    entries, chosen = arguments.expanded(args.entries), (args.deals, args.games, args.split)
    if args.resume and not args.out:
        raise CanfieldError("to resume, give --out, in which the games so far are kept")
    with ExitStack() as stack:
        if args.out:
            stack.enter_context(claim_folder(args.out))
            replaceable_files(args.out)
        with arguments.only_results_on_stdout(), on_ray(args.ray, args.workers) as map_chunks:
            options, deals = (
                arguments.eval_options(args),
                choose_deals(*chosen) if any(chosen) else None,
            )
            request = Request(
                entries, options, deals, args.budget, args.network, args.out, args.resume
            )
            comparison = stack.enter_context(compare(request, play))
        try:
            print("\n\n".join(map(as_text, short_tables(comparison))), flush=True)
        finally:  # the reader may have gone, as with `| head`
            written = write_report(comparison, args.out) if args.out else []
        if written:
            print("\n" + wrapped(f"Wrote to {args.out}: {', '.join(written)}"))
