"""`canfield eval`: one agent's win rate."""

from argparse import ArgumentParser, Namespace

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "agent",
        metavar="AGENT",
        help="random, greedy, tips, ppo, planner, a run's folder, an SB3 .zip or module:factory",
    )
    arguments.add_evaluation(parser)
    arguments.add_out(parser)
    parser.add_argument(
        "--budget", metavar="N", type=arguments.count, help="the planner's budget, in positions"
    )
    parser.add_argument(
        "--seed", metavar="N", type=arguments.seed, default=0, help="for random tie-breaks"
    )
    parser.add_argument("--name", help="the agent's name in the table and the records")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: Namespace) -> None:
    import json

    from canfield_agents.loading import files_of, load_agent
    from canfield_env.deals.streams import choose_deals
    from canfield_env.files import refuse_to_overwrite
    from canfield_env.rules import load_rules
    from canfield_train.benchmark.evaluate import evaluate
    from canfield_train.parallel.ray_option import on_ray

    refuse_to_overwrite(args.out, *files_of(args.agent), args.rules, args.deals)
    rules = None if args.rules is None else load_rules(args.rules)
    deals = choose_deals(args.deals, args.games)
    terms = {"rules": rules, "view": args.view, "stock": args.stock}
    agent = load_agent(args.agent, seed=args.seed, budget=args.budget, **terms)
    with on_ray(args.ray, args.workers) as map_chunks:
        result = evaluate(
            agent,
            deals=deals,
            winnable_only=args.winnable,
            out=args.out,
            name=args.name or args.agent,
            workers=args.workers or 1,
            map_chunks=map_chunks,
            progress=True,
            **terms,
        )
    print(json.dumps(result.to_json(), indent=2) if args.json else result)
