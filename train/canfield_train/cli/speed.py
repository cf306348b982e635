"""`canfield speed`: steps a second of our environments, and of the peers that are installed."""

from argparse import ArgumentParser, Namespace

from canfield_train.cli import arguments

MAX_ENVS = 65_536


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_count(parser, "--envs", f"games in a vector environment, to {MAX_ENVS:,}", 1024)
    arguments.add_count(parser, "--threads", "threads to compare with one", 2)
    arguments.add_count(parser, "--repeats", "times that each run is timed", 9)
    parser.add_argument(
        "--rules",
        metavar="R",
        default="classic",
        help="a preset or TOML file, to time beside standard (default: classic)",
    )


def run(args: Namespace) -> None:
    from canfield_env.envs.batch import MAX_THREADS
    from canfield_env.errors import whole_number
    from canfield_env.rules import load_rules
    from canfield_train.benchmark.speed import missing_peers, speed_tables
    from canfield_train.tables import as_text, counted

    num_envs = whole_number("--envs", args.envs, 1, MAX_ENVS)
    threads = whole_number("--threads", args.threads, 1, MAX_THREADS)
    rules = load_rules(args.rules)
    print(f"Steps a second under random legal play, over {counted(args.repeats, 'run')}")
    for table in speed_tables(num_envs, threads, rules, args.repeats):
        print(f"\n{as_text(table)}", flush=True)
    if missing := missing_peers():
        print(f"\nTo time more peers: pip install {' '.join(missing)}")
