"""Command-line arguments that several subcommands share."""

import glob
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO


def count(text: str) -> int:
    """An argparse type: a whole number from 1 up, also written 20,000 or 20_000."""
    return _whole_number(text, least=1)


def seed(text: str) -> int:
    """An argparse type: a whole number from 0 up."""
    return _whole_number(text, least=0)


def add_count(parser: _ActionsContainer, flag: str, help: str, default: int | None = None) -> None:
    """A flag that takes a `count`. Its help ends with the default, if it has one."""
    shown = "" if default is None else f" (default: {default:,})"
    parser.add_argument(flag, metavar="N", type=count, default=default, help=help + shown)


def add_workers(parser: ArgumentParser, effect: str, default: str) -> None:
    """`--workers` and `--ray`, for `on_ray`."""
    add_count(parser, "--workers", f"{effect} (default: {default})")
    parser.add_argument(
        "--ray",
        metavar="ADDRESS",
        nargs="?",
        const="auto",
        type=_ray_address,
        help="run on the Ray cluster at HOST:PORT or ray://HOST:PORT, or else on this machine's",
    )


def add_game_options(parser: ArgumentParser, default: str) -> None:
    """`--view`, `--stock` and `--encoding`."""
    choices = "table, memory or oracle", "press or reach", "cards or moves"
    for flag, words in zip(("--view", "--stock", "--encoding"), choices, strict=True):
        described = f"{words} (default: {default})"
        parser.add_argument(flag, metavar=flag[2].upper(), type=str.lower, help=described)


def add_recorded_game(parser: ArgumentParser, default: str) -> None:
    """A file of records, and `--game` or `--last`, for `find_record`."""
    parser.add_argument("records", metavar="FILE", type=Path, help="a file of game records")
    which = parser.add_mutually_exclusive_group()
    add_count(which, "--game", f"the file's Nth game (default: {default})")
    which.add_argument("--last", action="store_true", help="the file's last game")


def add_repeated(parser: ArgumentParser, flag: str, metavar: str, help: str) -> None:
    """A flag that may be given many times, and so holds a list."""
    described = f"{help}; may be repeated"
    parser.add_argument(flag, metavar=metavar, action="append", default=[], help=described)


def add_rules(
    parser: ArgumentParser, default: str | None = "standard", several: bool = False
) -> None:
    """`--rules`, as text for `load_rules`, or with `several` as a list of such."""
    shown = default or "the agent's own, else standard"
    parser.add_argument(
        "--rules",
        metavar="R",
        default=default,
        action="append" if several else None,  # type: ignore[arg-type]
        help=f"a preset, such as strict, draw-one or casino, or a TOML file (default: {shown})"
        + "; repeat it for a table of methods by rules" * several,
    )


def add_deals(parser: ArgumentParser) -> None:
    """`--deals`, or `--games` and `--split`, for `choose_deals`."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--deals", metavar="FILE", type=Path, help="the deals in this file")
    add_count(group, "--games", "the split's first N deals (default: 20,000)")
    parser.add_argument(
        "--split",
        metavar="S",
        type=str.lower,
        help="test (the default), validation or train; choose among agents on validation",
    )


def add_out(parser: ArgumentParser) -> None:
    """`--out`, for a file of game records."""
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="write one game record per deal, in their order"
    )


def add_evaluation(parser: ArgumentParser, several_rules: bool = False) -> None:
    """What `eval` and `compare` both take, for `evaluate`."""
    add_rules(parser, default=None, several=several_rules)
    add_game_options(parser, "the agent's own")
    parser.add_argument(
        "--network", metavar="RUN", help="a run of the card network, for the planner to use"
    )
    add_deals(parser)
    parser.add_argument(
        "--winnable",
        action="store_true",
        help="skip the deals that are not known to be winnable; the result is marked",
    )
    add_workers(parser, "play on N processes; the games are the same", "1, or all of Ray's")
    for name, what in (("env", "each environment"), ("vec-env", "the VecEnv")):
        parser.add_argument(
            f"--{name}-wrapper",
            metavar="FILE.py:NAME",
            help=f"for an SB3 model: what wrapped {what} in its training",
        )
    add_trust(parser)
    parser.add_argument(
        "--on-error",
        choices=("raise", "lose"),
        default="raise",
        help="whether an agent's exception stops the command (the default) or loses that game",
    )
    parser.add_argument(
        "--resume",
        action="store_true",
        help="go on from where the same command, with --out, stopped",
    )


def evaluation_options(args: Namespace) -> dict[str, Any]:
    """The keywords of `evaluate` that the arguments of `add_evaluation` give, but for `rules`."""
    return {
        "view": args.view,
        "stock": args.stock,
        "encoding": args.encoding,
        "winnable_only": args.winnable,
        "on_error": "lose" if args.on_error == "lose" else "explain",
        "resume": args.resume,
    }


def add_trust(parser: ArgumentParser) -> None:
    """`--trust`, for a run that holds code."""
    parser.add_argument(
        "--trust",
        action="store_true",
        help="run the Python code that someone else's run holds, now and from now on",
    )


def expanded(names: Iterable[str | Path]) -> list[str]:
    """Expand patterns such as `runs/*`, which Windows leaves to the program."""
    return [
        found
        for name in map(str, names)
        for found in ([] if os.path.exists(name) else sorted(glob.glob(name))) or [name]  # noqa: PTH110, PTH207
    ]


def result_stream(out: Path | None) -> TextIO:
    """Return stdout, or stderr if the file `out` has taken stdout."""
    from canfield_env.io import descriptor_of

    return sys.stderr if out is not None and descriptor_of(out) == 1 else sys.stdout


@contextmanager
def only_results_on_stdout(out: Path | None = None) -> Iterator[Path | None]:
    """Send what a user's code prints, also in C or in a worker, to stderr.

    This gives `out` back, by a name that still leads to the real stdout if `out` named that.
    """
    is_stdout = result_stream(out) is not sys.stdout
    sys.stdout.flush()
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield Path(f"/dev/fd/{real_stdout}") if is_stdout else out
    finally:
        sys.stdout.flush()
        os.dup2(real_stdout, 1)
        os.close(real_stdout)


def _ray_address(text: str) -> str:
    from canfield_train.parallel import RAY_ADDRESS

    parts = RAY_ADDRESS.fullmatch(text)
    if text != "auto" and not (parts and int(parts["port"]) < 2**16):
        raise ArgumentTypeError(
            f"expected HOST:PORT, ray://HOST:PORT or auto, not {text!r:.60}; "
            "with no address, put --ray last"
        )
    return text


def _whole_number(text: str, least: int) -> int:
    head, *groups = text.split(",")
    try:
        number = int(head + "".join(groups))
    except ValueError:
        number = least - 1
    if not least <= number < 2**63 or any(len(group) != len("000") for group in groups):
        raise ArgumentTypeError(f"expected a whole number from {least} up, not {text!r:.40}")
    return number
