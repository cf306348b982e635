"""`canfield solve`: which deals can be won with all cards known."""

from argparse import ArgumentParser, Namespace

from canfield_env.solver import DEFAULT_MAX_NODES, DEFAULT_MEMORY_MB
from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_rules(parser)
    arguments.add_deals(parser)
    limit = "a deal is unknown after this many positions"
    arguments.add_count(parser, "--max-nodes", limit, DEFAULT_MAX_NODES)
    limit = "the most MB that each worker's search may use"
    arguments.add_count(parser, "--memory", limit, DEFAULT_MEMORY_MB)
    effect = "solve on N cores; the results are the same"
    arguments.add_workers(parser, effect, "all that the memory allows")
    arguments.add_out(parser)
    parser.epilog = "If a run with --out is stopped or killed, the same command resumes it."


def run(args: Namespace) -> None:
    from canfield_env.deals import choose_deals
    from canfield_env.rules import load_rules
    from canfield_env.solver.solving import check_limits
    from canfield_train.benchmark.solve import SolveChunk, solve_deals, verdicts_table
    from canfield_train.ray import on_ray
    from canfield_train.tables import as_text

    job = SolveChunk(load_rules(args.rules), *check_limits(args.max_nodes, args.memory))
    deals = choose_deals(args.deals, args.games, args.split)
    with on_ray(args.ray, args.workers) as map_chunks:
        verdicts = solve_deals(job, deals, args.out, args.workers, map_chunks)
    table = verdicts_table(verdicts, deals, job.rules)
    print(as_text(table), file=arguments.result_stream(args.out))
