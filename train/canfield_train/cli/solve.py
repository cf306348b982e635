"""`canfield solve`: which deals can be won with all cards known."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter

from canfield_env.solver.limits import DEFAULT_MAX_NODES, DEFAULT_MEMORY_MB
from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_rules(parser)
    arguments.add_deals(parser)
    parser.add_argument(
        "--max-nodes",
        metavar="N",
        type=arguments.count,
        default=DEFAULT_MAX_NODES,
        help=f"a deal is unknown after this many positions (default: {DEFAULT_MAX_NODES:,})",
    )
    parser.add_argument(
        "--memory",
        metavar="MB",
        type=arguments.count,
        default=DEFAULT_MEMORY_MB,
        help=f"the most that each worker's search may use (default: {DEFAULT_MEMORY_MB})",
    )
    parser.add_argument(
        "--workers",
        metavar="N",
        type=arguments.count,
        help="solve on N cores; the results are the same (default: all that the memory allows)",
    )
    arguments.add_ray(parser)
    arguments.add_out(parser)
    parser.epilog = "If a run with --out is stopped or killed, the same command resumes it."


def run(args: Namespace) -> None:
    from contextlib import ExitStack

    from tqdm import tqdm

    from canfield_env.deals.streams import choose_deals
    from canfield_env.io import refuse_to_overwrite
    from canfield_env.rules import load_rules
    from canfield_env.solver.solving import check_limits
    from canfield_train.benchmark.journal import open_journal
    from canfield_train.benchmark.solving import SolveChunk, chunk_size, default_workers, take_up
    from canfield_train.benchmark.tally import first_of_each
    from canfield_train.parallel.processes import chunked, local_map
    from canfield_train.parallel.ray_option import on_ray
    from canfield_train.tables import counted, wrapped

    refuse_to_overwrite(args.out, args.rules, args.deals)
    job = SolveChunk(load_rules(args.rules), *check_limits(args.max_nodes, args.memory))
    deals = choose_deals(args.deals, args.games, args.split)
    waiting = iter(deals)
    with ExitStack() as stack:
        workers = min(args.workers or default_workers(job), len(deals))
        spread = stack.enter_context(on_ray(args.ray, args.workers))
        map_chunks = spread or stack.enter_context(local_map(workers))
        journal = args.out and stack.enter_context(open_journal(args.out))
        verdicts = take_up(journal, args.out, job, waiting) if journal else []
        bar = tqdm(total=len(deals), initial=len(verdicts), unit="deal", leave=False, disable=None)
        stack.enter_context(bar)
        for records in map_chunks(job, chunked(waiting, chunk_size(len(deals)))):
            if journal:
                journal.add(records)
            verdicts += [sys.intern(record["verdict"]) for record in records]
            bar.update(len(records))
    distinct = first_of_each(deals)
    print(wrapped(f"Verdicts of {deals.name} under {job.rules}, with all cards known"))
    print(_summary(Counter(verdicts[index] for index in distinct)))
    if repeats := len(deals) - len(distinct):
        print(f"{counted(repeats, 'repeat')} of a deal not counted.")


def _summary(verdicts: Counter[str]) -> str:
    from canfield_train.benchmark.statistics import wilson

    total = verdicts.total()
    rows = [
        f"{verdict:<8}{verdicts[verdict]:>11,}{verdicts[verdict] / total:>9.2%}"
        for verdict in ("won", "lost", "unknown")
    ]
    low, high = wilson(verdicts["won"], total)[0], wilson(total - verdicts["lost"], total)[1]
    share = f"winnable: {low:.2%} to {high:.2%} (95% interval, the unknown counted both ways)"
    return "\n".join([*rows, share])
