"""The facts that the `moves` encoding gives of a position: the first fields of `MoveGlobal`.

No code here branches on a card, so that LLVM can take several positions at once as vectors.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from canfield_env.engine.legal import fits_home, fits_on
from canfield_env.engine.pack import SUITS, rank_above, straight, twins
from canfield_env.engine.state import COLUMNS, Outline, RuleFlags
from canfield_env.envs.encodings.move_features import FACTS, GAINS
from canfield_env.jit.bits import count
from canfield_env.jit.compiler import inline
from canfield_env.jit.simd import operation, shuffled

# Nearness, in sixteenths, is the sum of these over the costs that a card is within: 0, 1, 2...
_STEPS = (5, 4, 3, 2, 1, 1)
_NEAR = 1 / sum(_STEPS)
# What one unit of each fact is in the observation.
_UNITS = np.array([*[_NEAR] * 5, _NEAR / 4, _NEAR / 4, 1 / 2, 1, 1, 1 / 4, 1, 1], np.float32)

Facts = tuple[int, int, int, int]
"""Whole numbers of `_UNITS`, in 16 bits each. The last word is `DEAD_END` alone."""
_ByCost = tuple[int, int, int, int, int, int]
"""For each cost from 0, the set of cards that are within it."""


@inline
def facts_of(outline: Outline, rules: RuleFlags, talon: int, reach: int, top: int) -> Facts:
    """From the known cards of the `talon`, those in `reach`, and the reserve's `top`.

    `DEAD_END` says only that the position may be one.
    """
    column, home = _costs(outline, rules, talon, reach)
    heads, lone_heads = outline.bottoms, outline.bottoms & outline.tops
    top_near_column = top_near_home = nearest_goal = stock_near = 0
    for cost, step in enumerate(_STEPS):
        top_near_column += step * (column[cost] & top != 0)
        top_near_home += step * (home[cost] & top != 0)
        nearest_goal += step * (column[cost] & (top | heads) | home[cost] & (top | lone_heads) != 0)
        stock_near += step * count((column[cost] | home[cost]) & talon)
    plays, spaces = count(reach & (column[0] | home[0])), COLUMNS - count(outline.tops)
    # Up to a cost of 2 all the cards to be played are at hand, so `is_dead_end` would find these.
    hope = column[2] & (reach | top | heads) | home[2] & (reach | top | lone_heads) | spaces
    return (
        _packed(top_near_column, top_near_home, _nearness(column, heads), _nearness(home, heads)),
        _packed(nearest_goal, stock_near, _nearness(home, outline.columns), min(plays, 4)),
        _packed(plays == 0, outline.tops & home[0] != 0, count(column[0]), spaces),
        int(hope == 0),
    )


@inline
def _packed(first: int, second: int, third: int, fourth: int) -> int:
    return first | second << 16 | third << 32 | fourth << 48


@inline
def _costs(outline: Outline, rules: RuleFlags, talon: int, reach: int) -> tuple[_ByCost, _ByCost]:
    """To a column, and home. Each card is counted as if playing it changed nothing else."""
    tops, in_columns = outline.tops, outline.columns
    # The cards at hand and those further off: to build with, and to send home.
    near = reach | (outline.home & ~(outline.home >> SUITS) if rules.worry_back else 0)
    far = talon | (outline.home if rules.worry_back else 0)
    near_home = reach | tops | (in_columns & twins(tops) if rules.any_group else 0)
    far_home = talon | in_columns

    home0 = fits_home(outline.home)
    home1 = home0 | (home0 & near_home) << SUITS
    home2 = home1 | (home1 & near_home) << SUITS
    home3 = home2 | (home2 & near_home | home0 & far_home) << SUITS
    home4 = home3 | (home3 & near_home | home1 & far_home) << SUITS
    home5 = home4 | (home4 & near_home | home2 & far_home) << SUITS
    covering = tops & ~outline.bottoms
    column0 = fits_on(tops, rules)
    column1 = column0 | fits_on(column0 & near | _hosts(home0 & covering), rules)
    column2 = column1 | fits_on(column1 & near | _hosts(home1 & covering), rules)
    column3 = column2 | fits_on(column2 & near | column0 & far, rules)
    column4 = column3 | fits_on(column3 & near | column1 & far, rules)
    column5 = column4 | fits_on(column4 & near | column2 & far, rules)
    to_column = column0, column1, column2, column3, column4, column5
    return to_column, (home0, home1, home2, home3, home4, home5)


@inline
def _hosts(cards: int) -> int:
    """Those that `cards` lie on, or their twins, which take the same guests."""
    return rank_above(straight(cards))


@inline
def _nearness(within: _ByCost, cards: int) -> int:
    total = 0
    for cost, step in enumerate(_STEPS):
        total += step * count(within[cost] & cards)
    return total


def _writer(units: Any) -> Any:
    """A function for kernels that starts an array with `(facts - base) * units`."""

    @operation(numba.none, numba.float32[::1], *[numba.types.UniTuple(numba.int64, 4)] * 2)
    def write(builder: Any, array: Any, facts: Any, base: Any) -> None:
        changes = builder.sub(_unpacked(builder, facts), _unpacked(builder, base))
        floats = ir.Constant(ir.VectorType(ir.FloatType(), FACTS), units.tolist())
        changes = builder.sitofp(shuffled(builder, changes, changes, range(FACTS)), floats.type)
        start = builder.bitcast(array.data, floats.type.as_pointer())
        builder.store(builder.fmul(changes, floats), start, align=4)

    return write


def _unpacked(builder: Any, facts: Any) -> Any:
    words = ir.Constant(ir.VectorType(ir.IntType(64), 4), None)
    for index in range(4):
        word = builder.extract_value(facts, index)
        words = builder.insert_element(words, word, ir.IntType(32)(index))
    return builder.bitcast(words, ir.VectorType(ir.IntType(16), 16))


write_facts = _writer(_UNITS)
write_changes = _writer(_UNITS * np.array(GAINS, np.float32))
