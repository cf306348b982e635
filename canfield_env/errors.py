"""The error raised for bad input."""

from collections.abc import Collection
from difflib import get_close_matches


class CanfieldError(ValueError):
    """Bad input. The message names the cause and is fit to show to a user."""


def unknown_name(kind: str, name: object, known: Collection[str]) -> CanfieldError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    nearest = get_close_matches(str(name).lower(), list(known), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return CanfieldError(f"unknown {kind} {name!r:.80}.{hint} Known: {', '.join(known)}")
