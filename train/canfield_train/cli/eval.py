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


def run(args: Namespace) -> None:
    import json

    from canfield_agents.loading import files_of, load_agent
    from canfield_env.deals.streams import choose_deals
    from canfield_env.io import refuse_to_overwrite
    from canfield_train.benchmark.evaluate import Evaluation
    from canfield_train.parallel.ray_option import on_ray

    files = files_of(args.agent) + arguments.wrapper_files(args)
    files += files_of(args.network) if args.network else []
    refuse_to_overwrite(args.out, *files, args.rules, args.deals)
    deals = choose_deals(args.deals, args.games, args.split)
    with arguments.only_results_on_stdout():
        options = arguments.eval_options(args, args.seed)
        agent = load_agent(
            args.agent,
            rules=options.rules,
            view=args.view,
            stock=args.stock,
            budget=args.budget,
            network=args.network,
        )
        evaluation = Evaluation.of(agent, args.name or args.agent, options, deals)
        evaluation = evaluation.writing(args.out, args.resume, files)
        with on_ray(args.ray, args.workers) as map_chunks:
            result = evaluation.run(args.workers or 1, map_chunks, progress=True)
    print(json.dumps(result.to_json(), indent=2) if args.json else result, flush=True)
    evaluation.finish()
