"""`canfield eval`: one agent's win rate."""

from argparse import ArgumentParser, Namespace

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "agent",
        metavar="AGENT",
        help="random, first, greedy, tips, ppo, planner, the name of shipped weights, a run's "
        "folder, an SB3 .zip or module:factory",
    )
    arguments.add_evaluation(parser)
    arguments.add_out(parser)
    parser.add_argument(
        "--budget", metavar="N", type=arguments.count, help="the planner's budget, in positions"
    )
    parser.add_argument(
        "--seed",
        metavar="N",
        type=arguments.seed,
        default=0,
        help="for sampling and random tie-breaks",
    )
    parser.add_argument("--name", help="the agent's name in the table and the records")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.epilog = "If it is stopped or killed, the same command goes on from there."


def run(args: Namespace) -> None:
    import json

    from canfield_agents.loading import files_of, load_agent
    from canfield_env.deals.streams import choose_deals
    from canfield_env.outputs import refuse_to_overwrite
    from canfield_env.rules import load_rules
    from canfield_train.benchmark.evaluate import Evaluation, Terms
    from canfield_train.parallel.ray_option import on_ray

    inputs = files_of(args.agent) + (files_of(args.network) if args.network else [])
    refuse_to_overwrite(args.out, *inputs, args.rules, args.deals)
    rules = None if args.rules is None else load_rules(args.rules)
    deals = choose_deals(args.deals, args.games, args.split)
    game = {"rules": rules, "view": args.view, "stock": args.stock}
    terms = Terms(**game, encoding=args.encoding, winnable_only=args.winnable, seed=args.seed)
    with arguments.only_results_on_stdout():
        agent = load_agent(args.agent, budget=args.budget, network=args.network, **game)
        name = args.name or args.agent
        evaluation = Evaluation.of(agent, name, terms, deals, args.out, always_resume=True)
        with on_ray(args.ray, args.workers) as map_chunks:
            result = evaluation.run(args.workers or 1, map_chunks, progress=True)
    print(json.dumps(result.to_json(), indent=2) if args.json else result, flush=True)
    evaluation.finish()
