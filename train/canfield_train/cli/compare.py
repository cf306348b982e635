"""`canfield compare`: agents, runs and recorded games side by side."""

from argparse import ArgumentParser, Namespace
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
    from canfield_env.files import refuse_to_overwrite
    from canfield_env.rules import load_rules
    from canfield_train.benchmark.text_table import as_text
    from canfield_train.compare.entries import compare
    from canfield_train.compare.report import FILES, write_report
    from canfield_train.compare.summary import comparison_tables
    from canfield_train.parallel.ray_option import on_ray

    if args.out:
        if args.out.exists() and not args.out.is_dir():
            raise CanfieldError(f"--out must name a folder, and {args.out} is a file")
        for name in FILES:
            refuse_to_overwrite(args.out / name, *args.entries, args.rules, args.deals)
    with on_ray(args.ray, args.workers) as map_chunks:
        comparison = compare(
            args.entries,
            rules=None if args.rules is None else load_rules(args.rules),
            view=args.view,
            stock=args.stock,
            deals=choose_deals(args.deals, args.games) if args.deals or args.games else None,
            budgets=args.budget,
            winnable_only=args.winnable,
            workers=args.workers or 1,
            map_chunks=map_chunks,
            progress=True,
        )
    print("\n\n".join(map(as_text, comparison_tables(comparison))), flush=True)
    if args.out:
        print("\nWrote", ", ".join(map(str, write_report(comparison, args.out))))
