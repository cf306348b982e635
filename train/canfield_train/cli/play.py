"""`canfield play`: a person plays, in a window or the terminal."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from canfield_train.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_rules(parser)
    deals = parser.add_mutually_exclusive_group()
    deals.add_argument(
        "--deal",
        metavar="CARDS",
        help="start with these 52 cards (default: the game that you left in the middle, else the "
        "first test deal that you have not played)",
    )
    deals.add_argument("--deals", metavar="FILE", type=Path, help="play the deals in this file")
    deals.add_argument(
        "--seed", metavar="N", type=arguments.seed, help="play the deals of env.reset(seed=N)"
    )
    parser.add_argument(
        "--records",
        metavar="FILE",
        type=Path,
        help="append your games to this file (default: ~/.local/share/canfield-env/games.jsonl)",
    )
    parser.add_argument(
        "--against",
        metavar="AGENT",
        nargs="+",
        default=["greedy", "tips", "ppo"],
        help="the agents beside you in the score (default: greedy tips ppo)",
    )
    arguments.add_trust(parser)
    parser.add_argument(
        "--notes", action="store_true", help="list the covered cards that you have seen so far"
    )
    parser.add_argument("--terminal", action="store_true", help="play in the terminal")
    parser.add_argument("--score", action="store_true", help="print your score, and do not play")


def run(args: Namespace) -> None:
    from canfield_agents.loading import load_agent
    from canfield_env.rules import load_rules
    from canfield_train.play import saved_games
    from canfield_train.play.console import has_display, say
    from canfield_train.play.score import print_score
    from canfield_train.play.session import Session
    from canfield_train.play.terminal import play_in_terminal

    rules, records = load_rules(args.rules), args.records or saved_games.default_path()
    for name in args.against if args.trust else ():
        load_agent(name, trust=True)  # which is remembered, so the window's worker may load it too
    if not args.score:
        with closing(Session(rules, records, _chosen_deals(args), args.notes)) as session:
            if not args.terminal and has_display():
                from canfield_train.play.play_window import PlayWindow

                say("Opening the window. The first start compiles, and so takes longer.")
                PlayWindow(session, args.against).run()
            else:
                play_in_terminal(session, args.against)
        if session.unfinished:
            say(
                "Your game counts as lost until you finish it. It goes on when you next play "
                "under these rules, without --deal, --deals or --seed."
            )
    print(f"Your games are kept in\n{records}\n", flush=True)
    print_score(records, rules, args.against)


def _chosen_deals(args: Namespace) -> Iterable[tuple[str, str]]:
    """The (name, deal) pairs that the options ask for."""
    from canfield_env.deals import choose_deals
    from canfield_train.play.session import named_deals

    if args.seed is not None:
        return named_deals(f"Seed {args.seed}, deal", "env", args.seed)
    if args.deals is not None:
        return ((f"Your deal {at}", deal) for at, deal in enumerate(choose_deals(args.deals), 1))
    return [] if args.deal is None else [("Your deal", args.deal)]
