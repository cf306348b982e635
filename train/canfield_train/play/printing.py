"""Printing for a terminal of 80 columns."""

import textwrap
from collections.abc import Iterable

_WIDTH = 78  # where input is piped, the prompt stays on the line
_UNBROKEN_SPACE = "\xa0"


def say(text: str) -> None:
    """Print text with each of its lines wrapped."""
    print("\n".join(map(_wrapped, text.split("\n"))), flush=True)


def say_items(items: Iterable[str], heading: str = "") -> None:
    """Print a list whose items are not split over lines."""
    line = "  ".join(item.replace(" ", _UNBROKEN_SPACE) for item in items)
    print(_wrapped(f"{heading}{line}").replace(_UNBROKEN_SPACE, " "))


def _wrapped(line: str) -> str:
    return textwrap.fill(line, _WIDTH, break_on_hyphens=False)
