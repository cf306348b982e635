"""`canfield review`: where one recorded game was lost, or a count of the causes in a file."""

import json
from argparse import ArgumentParser, Namespace

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_recorded_game(parser, default="a summary of all")
    arguments.add_count(parser, "--workers", "review on N processes", 1)
    parser.add_argument("--json", action="store_true", help="print it as JSON")


def run(args: Namespace) -> None:
    from tqdm import tqdm

    from canfield_env.game.game import verify_in_file
    from canfield_train.export.episodes import ChosenRecords
    from canfield_train.parallel import local_map
    from canfield_train.play.replay import find_record
    from canfield_train.reviewing import A_GUIDE, CAUSES, REVIEW_FORMAT, review
    from canfield_train.tables import Columns, Table, as_text, percent, thousands

    if args.game or args.last:
        number, record = find_record(args.records, args.game)
        found = review(record)
        data = {"format": REVIEW_FORMAT, "game": number} | found.to_json()
        print(json.dumps(data, indent=2) if args.json else f"Game {number}\n\n{found}")
        return

    # A first pass, so that a false record shows before any solving.
    records, total = ChosenRecords([args.records], rules=None, won_only=False), 0
    for path, record in records:
        verify_in_file(path, record)
        total += 1
    numbers: dict[str, list[int]] = {cause: [] for cause in CAUSES}
    with local_map(args.workers) as spread:
        reviews = spread(review, (record for _, record in records))
        bar = tqdm(reviews, total=total, unit="game", leave=False, disable=None)
        for number, each in enumerate(bar, 1):
            numbers[each.cause].append(number)

    if args.json:
        counts = {cause: len(games) for cause, games in numbers.items()}
        print(json.dumps({"format": REVIEW_FORMAT, "counts": counts, "games": numbers}))
        return
    rows = [
        {"outcome": CAUSES[cause], "games": len(games), "share": len(games) / total}
        | {"such as": " ".join(map(str, games[:3]))}
        for cause, games in numbers.items()
    ]
    columns: Columns = {"outcome": str, "games": thousands, "share": percent, "such as": str}
    notes = [A_GUIDE, "To see where one game was lost, add --game and its number."]
    print(as_text(Table(f"The games of {args.records}", rows, columns, notes)))
