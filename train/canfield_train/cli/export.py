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
    from tqdm import tqdm

    from canfield_env.envs.settings import Settings
    from canfield_env.rules import load_rules
    from canfield_train.export.dataset import free_folder, rules_named, write_dataset
    from canfield_train.export.selection import ChosenRecords, dataset_info
    from canfield_train.tables import counted

    folder = free_folder(args.id)
    given = {name: vars(args)[name] for name in ("view", "stock", "encoding") if vars(args)[name]}
    Settings.choose(**given)  # now, so that a wrong option is not blamed on a record
    files = [*map(Path, arguments.expanded(args.files))]
    records = ChosenRecords(files, args.rules and load_rules(args.rules), args.won)
    info = dataset_info(records, given)
    with tqdm(records, unit="game", leave=False, disable=None) as games:
        counts = write_dataset(args.id, (record for _, record in games), info)

    settings, usual = info.settings, info.played_under
    size = f"{counted(counts['episodes'], 'episode')} of {counted(counts['steps'], 'step')}"
    print(f"Wrote {size} in all to {folder}")
    print(f"Rules {rules_named(settings)}, view {settings.view}, stock {settings.stock}.")
    if settings.view == "oracle":
        print("The observations show hidden cards; --view memory gives fair ones.")
    if settings.repeats != usual.repeats:
        print("The masks allow repeated positions, so that every game is whole.")
    if settings.stall_limit != usual.stall_limit:
        print(f"The stall limit of {usual.stall_limit} is lifted, so that every game is whole.")
    if counts["past_dead_end"]:
        print(f"Games that go on past a dead end, and are whole: {counts['past_dead_end']:,}.")
    if counts["empty"]:
        print(f"Games left out, as they have no step: {counts['empty']:,}.")
    print(f'Load it with minari.load_dataset("{args.id}")')
