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
    from canfield_env.errors import CanfieldError
    from canfield_env.game.records import refuse_a_persons_games
    from canfield_env.outputs import refuse_to_overwrite
    from canfield_train.benchmark.evaluate import Terms
    from canfield_train.benchmark.text_table import as_text, wrapped
    from canfield_train.compare.entries import compare
    from canfield_train.compare.report import FILES, write_report
    from canfield_train.compare.summary import comparison_tables
    from canfield_train.parallel.ray_option import on_ray

    entries = arguments.expanded(args.entries)
    if args.out:
        if args.out.exists() and not args.out.is_dir():
            raise CanfieldError(f"--out must name a folder, and {args.out} is a file")
        for name in FILES:
            refuse_to_overwrite(args.out / name, *entries, args.rules, args.deals)
            refuse_a_persons_games(args.out / name)
    chosen = args.deals, args.games, args.split
    terms = Terms(args.rules, args.view, args.stock, args.encoding, args.winnable)
    with ExitStack() as stack:
        with arguments.only_results_on_stdout(), on_ray(args.ray, args.workers) as map_chunks:
            comparing = compare(
                entries,
                terms,
                choose_deals(*chosen) if any(chosen) else None,
                args.budget,
                args.network,
                lambda evaluation: evaluation.run(args.workers or 1, map_chunks, progress=True),
            )
            comparison = stack.enter_context(comparing)
        try:
            print("\n\n".join(map(as_text, comparison_tables(comparison))), flush=True)
        finally:  # the reader may have gone, as with `| head`
            written = write_report(comparison, args.out) if args.out else []
        if written:
            names = ", ".join(path.name for path in written)
            print("\n" + wrapped(f"Wrote to {args.out}: {names}"))
