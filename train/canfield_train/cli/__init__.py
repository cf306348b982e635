"""The `canfield` command. Only the chosen subcommand is imported, so that help is instant."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

COMMANDS = {
    "train": "train a masked PPO agent",
    "eval": "measure an agent's win rate",
    "compare": "set agents or runs side by side, in tables and plots",
    "solve": "decide which deals can be won with all cards known",
    "play": "play a game yourself",
    "replay": "step through a recorded game, or write a GIF of it",
    "review": "find the move that lost a recorded game, and why",
    "speed": "time the environments",
    "sweep": "train over several seeds and settings",
    "export": "turn game records into a Minari data set, or chat demonstrations",
}
_KILLED_BY_SIGNAL = 128  # the shell's convention: this plus the signal's number


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, and return the exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name may have letters that the terminal lacks
            stream.reconfigure(errors="backslashreplace")
    stopped_by = signal.SIGINT

    def terminate(*_: object) -> NoReturn:
        """Stop as on Ctrl-C. A subclass would not tell them apart, as Ray raises a new one."""
        nonlocal stopped_by
        stopped_by = signal.SIGTERM
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGTERM, terminate)
    try:
        args = _parser(chosen=words[0] if words else "").parse_args(words or ["--help"])
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            return _run(args)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        from canfield_env.errors import EXTRA_OF_MODULE, needs_extra

        if module not in EXTRA_OF_MODULE:
            raise
        return _fail(f"this {needs_extra(module, EXTRA_OF_MODULE[module])}")
    except KeyboardInterrupt:
        print("canfield: interrupted", file=sys.stderr)
        return _KILLED_BY_SIGNAL + stopped_by
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run(args: argparse.Namespace) -> int:
    from canfield_env.errors import CanfieldError  # importing the package brings in Gymnasium

    try:
        args.run_command(args)
        sys.stdout.flush()
    except CanfieldError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("this machine has too little memory for that")
    except BrokenPipeError:  # the reader has gone, as in `canfield ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 0


class _StoreOnce(argparse.Action):
    """The default action for a flag. argparse's own lets a second value replace the first."""

    given = False

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None
    ) -> None:
        if self.given and values != getattr(namespace, self.dest):
            parser.error(f"{flag} is given twice, but takes only one value")
        self.given = True
        setattr(namespace, self.dest, values)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="canfield", description="Canfield solitaire for reinforcement learning."
    )
    if chosen == "--version":  # the import takes longer than all of the help
        from canfield_env import __version__

        parser.add_argument("--version", action="version", version=f"canfield-env {__version__}")
    else:
        parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        # Abbreviated flags would break whenever a flag is added.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.register("action", None, _StoreOnce)
        if name == chosen:
            module = import_module(f"canfield_train.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run_command=module.run)
    return parser


def _fail(message: str) -> int:
    print(f"canfield: error: {message}", file=sys.stderr)
    return 1


def _warn(message: Warning | str, *_: object, **__: object) -> None:
    print(f"canfield: warning: {message}", file=sys.stderr)
