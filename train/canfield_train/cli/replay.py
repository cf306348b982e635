"""`canfield replay`: a recorded game, in a window, in the terminal or as a GIF."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from canfield_train.cli import arguments

_WIDTHS = 160, 1920
_FASTEST = 50  # browsers slow down a GIF with shorter pauses


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("records", metavar="FILE", type=Path, help="a file of game records")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--game", metavar="N", type=arguments.count, help="the file's Nth game (default: 1)"
    )
    which.add_argument("--last", action="store_true", help="the file's last game")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--terminal", action="store_true", help="step through it in the terminal")
    where.add_argument("--gif", metavar="OUT", type=Path, help="write a GIF of it")
    parser.add_argument(
        "--speed", metavar="N", type=arguments.count, default=3, help="moves a second (default: 3)"
    )
    parser.add_argument(
        "--width", metavar="N", type=arguments.count, default=720, help="of the GIF (default: 720)"
    )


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
