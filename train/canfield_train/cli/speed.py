"""`canfield speed`: steps a second of our environments, and of the peers that are installed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from importlib.util import find_spec

from canfield_train.cli import arguments

MAX_ENVS = 65_536


def add_arguments(parser: ArgumentParser) -> None:
    for flag, default, meaning in (
        ("--envs", 1024, f"games in a batch, at most {MAX_ENVS:,}"),
        ("--threads", 2, "threads to compare with one"),
        ("--repeats", 9, "times that each run is timed"),
    ):
        parser.add_argument(
            flag,
            metavar="N",
            type=arguments.count,
            default=default,
            help=f"{meaning} (default: {default})",
        )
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
    from canfield_train.benchmark import throughput
    from canfield_train.benchmark.throughput import one_core, steps_per_second
    from canfield_train.tables import counted

    size = whole_number("--envs", args.envs, 1, MAX_ENVS)
    threads = whole_number("--threads", args.threads, 1, MAX_THREADS)
    rules = load_rules(args.rules)
    runs = counted(args.repeats, "run")
    print(f"Steps a second under random legal play: median (least to most) of {runs}")
    with one_core():
        singles = {name: throughput.single_env(name) for name in ("Canfield-v0", "CartPole-v1")}
        if find_spec("pyspiel"):
            singles["OpenSpiel solitaire"] = throughput.open_spiel_solitaire()
        _print_rates("One env, one core", steps_per_second(singles, args.repeats))
        batches = {name: throughput.batch(name, size) for name in ("Canfield-v0", "CartPole-v1")}
        batches["CanfieldMoves-v0"] = throughput.batch("CanfieldMoves-v0", size)
        batches[f"rules={rules.name or 'house'}"] = throughput.batch(
            "Canfield-v0", size, rules=rules
        )
        if rules.passes:  # standard, played in the only way that those rules can be
            options = {"stock": "press", "repeats": "allow"}
            batches["stock=press"] = throughput.batch("Canfield-v0", size, busy=False, **options)
        batches["copy=False"] = throughput.batch("Canfield-v0", size, copy=False)
        batches["with work between"] = throughput.batch("Canfield-v0", size, busy=True)
        batches["both"] = throughput.batch("Canfield-v0", size, busy=True, copy=False)
        if find_spec("pgx"):
            batches["Pgx leduc_holdem"] = throughput.pgx_leduc_holdem(size)
        _print_rates(f"Batch of {size:,}, one core", steps_per_second(batches, args.repeats))
    threaded = {
        f"threads={each}": throughput.batch("Canfield-v0", size, threads=each)
        for each in (1, threads)
    }
    _print_rates(f"Canfield-v0, batch of {size:,}", steps_per_second(threaded, args.repeats))
    peers = {"pyspiel": "open_spiel", "pgx": "pgx"}
    if missing := [package for module, package in peers.items() if not find_spec(module)]:
        print(f"\nTo time more peers: pip install {' '.join(missing)}")


def _print_rates(title: str, rates: Mapping[str, list[float]]) -> None:
    from statistics import median

    print(f"\n{title}")
    first = median(next(iter(rates.values())))
    for name, each in rates.items():
        spread = f"({min(each):,.0f} to {max(each):,.0f})"
        print(
            f"  {name:<22}{median(each):>12,.0f} {spread:<26}{median(each) / first:6.2f}x",
            flush=True,
        )
