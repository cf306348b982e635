"""`canfield eval`: one agent's win rate."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from canfield_train.cli import arguments

if TYPE_CHECKING:
    from canfield_train.benchmark.result import Result


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "agent",
        metavar="AGENT",
        help="random, first, greedy, tips, ppo, planner, the name of shipped weights, a run's "
        "folder, an SB3 .zip or module:factory",
    )
    arguments.add_evaluation(parser)
    arguments.add_out(parser)
    arguments.add_count(parser, "--budget", "the planner's budget, in positions")
    parser.add_argument(
        "--seed",
        metavar="N",
        type=arguments.seed,
        default=0,
        help="for sampling and random tie-breaks",
    )
    parser.add_argument("--name", help="the agent's name in the table and the records")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> None:
    from canfield_agents.loading import load_agent
    from canfield_env.rules import load_rules
    from canfield_train.benchmark.evaluate import Interrupted, evaluate
    from canfield_train.ray import on_ray

    options = arguments.evaluation_options(args)
    options["rules"] = None if args.rules is None else load_rules(args.rules)
    try:
        with arguments.only_results_on_stdout(args.out) as out:
            agent = load_agent(
                args.agent,
                **{name: options[name] for name in ("rules", "view", "stock")},
                budget=args.budget,
                network=args.network,
                env_wrapper=args.env_wrapper,
                vec_env_wrapper=args.vec_env_wrapper,
                trust=args.trust,
            )
            with on_ray(args.ray, args.workers) as map_chunks:
                result = evaluate(
                    agent,
                    **options,
                    split=args.split,
                    deals=args.deals,
                    games=args.games,
                    seed=args.seed,
                    out=out,
                    name=args.name,
                    workers=args.workers or 1,
                    map_chunks=map_chunks,
                    progress=True,
                )
    except Interrupted as stop:
        _print(stop.result, args)
        print(_how_to_go_on(args.out), file=sys.stderr)
        raise
    _print(result, args)


def _print(result: "Result", args: Namespace) -> None:
    text = json.dumps(result.to_json(), indent=2) if args.json else result
    print(text, file=arguments.result_stream(args.out), flush=True)


def _how_to_go_on(out: Path | None) -> str:
    from canfield_env.io import is_stream

    if out is None or is_stream(out):
        return "To be able to go on after a stop, give --out FILE, and then add --resume."
    return "To go on, give the same command with --resume."
