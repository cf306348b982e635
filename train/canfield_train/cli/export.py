"""`canfield export`: game records as a Minari data set, or as chat demonstrations."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="game records")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=("minari", "chat"),
        default="minari",
        help="a Minari data set (the default), or demonstrations for a language model",
    )
    parser.add_argument("--id", help="for minari: the data set's name, such as canfield/solver-v0")
    parser.add_argument("--out", metavar="FILE", type=Path, help="for chat: the file to write")
    parser.add_argument(
        "--rules", metavar="R", help="only the games under this preset or TOML file"
    )
    parser.add_argument("--won", action="store_true", help="only the games that were won")
    arguments.add_game_options(parser, "the first game's")
    parser.epilog = "A data set goes to $MINARI_DATASETS_PATH, or else to ~/.minari/datasets."


def run(args: Namespace) -> None:
    from canfield_env.errors import CanfieldError
    from canfield_env.rules import load_rules
    from canfield_train.export.episodes import ChosenRecords

    if args.format == "chat" and (args.id or args.encoding or not args.out):
        raise CanfieldError("--format chat needs --out FILE, and takes no --id or --encoding")
    if args.format == "minari" and (args.out or not args.id):
        raise CanfieldError("a Minari data set needs --id. To write --out, give --format chat")
    files = [*map(Path, arguments.expanded(args.files))]
    records = ChosenRecords(files, args.rules and load_rules(args.rules), args.won)
    options = {name: vars(args)[name] for name in ("view", "stock", "encoding") if vars(args)[name]}
    if args.format == "chat":
        from canfield_train.export.demonstrations import export_to_chat

        stream = arguments.result_stream(args.out)
        print(*export_to_chat(records, args.out, options), sep="\n", file=stream)
    else:
        from canfield_train.export.minari_dataset import export_to_minari

        print(*export_to_minari(records, args.id, options), sep="\n")
