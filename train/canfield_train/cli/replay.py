"""`canfield replay`: a recorded game, in a window, in the terminal or as a GIF."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from canfield_train.cli import arguments

_WIDTHS = 160, 1920
_FASTEST = 50  # browsers slow down a GIF with shorter pauses


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_recorded_game(parser, default="1")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--terminal", action="store_true", help="step through it in the terminal")
    where.add_argument("--gif", metavar="OUT", type=Path, help="write a GIF of it")
    arguments.add_count(parser, "--speed", "moves a second", 3)
    arguments.add_count(parser, "--width", "of the GIF", 720)


def run(args: Namespace) -> None:
    from canfield_env.errors import whole_number
    from canfield_train.play.console import has_display
    from canfield_train.play.replay import Recording, replay_in_terminal

    speed = whole_number("--speed", args.speed, 1, _FASTEST)
    width = whole_number("--width", args.width, *_WIDTHS)
    recording = Recording(args.records, None if args.last else args.game or 1)
    if args.gif:
        from canfield_train.play.gif import write_gif

        write_gif(recording, args.gif, width, speed)
    elif not args.terminal and has_display():
        from canfield_train.play.replay_window import ReplayWindow

        ReplayWindow(recording, speed).run()
    else:
        replay_in_terminal(recording)
