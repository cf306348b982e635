"""The terminal: whether it is the only display, printing to it, and reading what is typed."""

import io
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress

from canfield_env.errors import needs_extra

_WIDTH = 78  # where input is piped, the prompt stays on the line
_UNBROKEN_SPACE = "\xa0"


def has_display() -> bool:
    """Whether a window can be opened. If only pygame is missing, say how to install it."""
    always_has_one = sys.platform in ("win32", "darwin")
    if not (always_has_one or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    try:
        from canfield_env.rendering import window
    except ModuleNotFoundError:
        advice = f"canfield: a window {needs_extra('pygame', 'render')}"
        print(_wrapped(advice), file=sys.stderr)
        return False
    return window.can_be_seen()


def typed_lines(prompt: str) -> Iterator[str]:
    """Prompt for lines until the input ends, and yield each in lower case."""
    if sys.stdin is None:
        return
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 (importing it gives `input` editing keys and a history)
    while True:
        try:
            yield input(prompt).strip(" \t\r\ufeff").lower()
        except EOFError:
            print()
            return


def say(text: str) -> None:
    """Print text with each of its lines wrapped."""
    print("\n".join(map(_wrapped, text.split("\n"))), flush=True)


def say_items(items: Iterable[str], heading: str = "") -> None:
    """Print a list whose items are not split over lines."""
    line = "  ".join(item.replace(" ", _UNBROKEN_SPACE) for item in items)
    print(_wrapped(f"{heading}{line}").replace(_UNBROKEN_SPACE, " "))


def _wrapped(line: str) -> str:
    return textwrap.fill(line, _WIDTH, break_on_hyphens=False)
