"""Reading what a person types."""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress


def typed_lines(prompt: str) -> Iterator[str]:
    """Each line in lower case, until the input ends."""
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
