"""The numbers by which an observation grows where a rule needs more than `Global` can show."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numba
import numpy as np

from canfield_env.engine.state import RuleFlags
from canfield_env.envs.episode import EpisodeState
from canfield_env.jit.compiler import inline
from canfield_env.jit.simd import operation
from canfield_env.jit.structs import Array
from canfield_env.rules import CHOICES, Flags, Rules, flags_of

FLAGS_IN_GLOBAL = 6

_FLAGS = list(Flags.__dataclass_fields__)[FLAGS_IN_GLOBAL:]
ExtraGlobal: Any = IntEnum(  # type: ignore[misc]
    "ExtraGlobal", ["PASSES_LEFT", *map(str.upper, _FLAGS)], start=0
)
ExtraGlobal.__doc__ = """What follows `Global` or `MoveGlobal` in an extended observation.

First the passes left, with the one in progress, or 0 for no limit. Then the later rule fields.
"""
EXTRAS = len(ExtraGlobal)
HIGHEST_EXTRAS = np.array([max(CHOICES.get(name, [1])) for name in ("passes", *_FLAGS)])


def extras_of(rules: Rules) -> tuple[int, ...]:
    """Those of a new game."""
    return rules.passes, *map(int, flags_of(rules)[FLAGS_IN_GLOBAL:])


STANDARD_EXTRAS = extras_of(Rules())
"""What an observation without them implies."""


def needs_extras(rule_sets: Iterable[Rules]) -> bool:
    return any(extras_of(rules) != STANDARD_EXTRAS for rules in rule_sets)


_RULES = numba.from_dtype(RuleFlags.dtype)


@operation(numba.int8, _RULES, numba.int64)
def flag_at(builder: Any, rules: Any, index: Any) -> Any:
    return builder.load(builder.gep(rules, [index.type(0), index]))


@operation(numba.none, _RULES, numba.int64, numba.int8)
def set_flag(builder: Any, rules: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(rules, [index.type(0), index]))


@inline
def write_extras(episode: EpisodeState, extras: Array) -> None:
    extras[0] = episode.position.passes_left
    for extra in range(1, EXTRAS):
        extras[extra] = flag_at(episode.options.rules, FLAGS_IN_GLOBAL + extra - 1)
