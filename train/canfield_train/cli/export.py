"""`canfield export`: game records as a Minari data set."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="game records")
    parser.add_argument(
        "--id", required=True, help="the data set's name in Minari, such as canfield/solver-v0"
    )
    parser.add_argument(
        "--rules", metavar="R", help="only the games under this preset or TOML file"
    )
    parser.add_argument("--won", action="store_true", help="only the games that were won")
    own = "default: the first game's"
    parser.add_argument(
        "--view", metavar="V", type=str.lower, help=f"observe as table, memory or oracle ({own})"
    )
    parser.add_argument("--stock", metavar="S", type=str.lower, help=f"press or reach ({own})")
    parser.add_argument("--encoding", metavar="E", type=str.lower, help=f"cards or moves ({own})")
    parser.epilog = "It goes where Minari looks: $MINARI_DATASETS_PATH, else ~/.minari/datasets."


def run(args: Namespace) -> None:
    from canfield_env.rules import load_rules
    from canfield_train.export import ChosenRecords, export_to_minari

    files = [*map(Path, arguments.expanded(args.files))]
    records = ChosenRecords(files, args.rules and load_rules(args.rules), args.won)
    options = {name: vars(args)[name] for name in ("view", "stock", "encoding") if vars(args)[name]}
    print(*export_to_minari(records, args.id, options), sep="\n")
