"""The features that an *extended* observation adds, for rules that `Global` cannot show.

Stored models rely on this layout and name this module, so neither can change.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np

from canfield_env.rules import CHOICES, Flags, Rules, flags_of

FLAGS_IN_GLOBAL = 6  # `Global` ends with the first of the rule `Flags`; the rest are extras

_FLAGS = list(Flags.__dataclass_fields__)[FLAGS_IN_GLOBAL:]
ExtraGlobal: Any = IntEnum(  # type: ignore[misc]
    "ExtraGlobal", ["PASSES_LEFT", *map(str.upper, _FLAGS)], start=0
)
ExtraGlobal.__doc__ = """What follows `Global` or `MoveGlobal` in an extended observation.

The first is the passes left, counting the one in progress, or 0 for no limit. The others are the
rule fields that `Global` does not hold.
"""
EXTRAS = len(ExtraGlobal)
HIGHEST_EXTRAS = np.array([max(CHOICES.get(name, [1])) for name in ("passes", *_FLAGS)])


def extras_of(rules: Rules) -> tuple[int, ...]:
    """Return the values of `ExtraGlobal` at the start of a game."""
    return rules.passes, *map(int, flags_of(rules)[FLAGS_IN_GLOBAL:])


STANDARD_EXTRAS = extras_of(Rules())
"""The values that an observation without extras implies."""


def needs_extras(rule_sets: Iterable[Rules]) -> bool:
    """Whether any of these rules differ from `standard` in a field that only the extras show."""
    return any(extras_of(rules) != STANDARD_EXTRAS for rules in rule_sets)
