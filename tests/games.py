"""Deals and games for tests."""

import json
import random
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import pytest

from canfield_env import Game, Rules, solve
from canfield_env.rules import PRESETS
from model import PACK

DATA = Path(__file__).parent / "data"
STANDARD_WINS = [
    json.loads(line) for line in (DATA / "standard-wins.jsonl").read_text().split("\n") if line
]

YES_NO = (True, False)
RULE_MIXES = [
    Rules(
        groups=groups,
        auto_fill=auto_fill,
        spaces=spaces,
        worry_back=worry_back,
        auto_home=auto_home,
        build_on_base=build_on_base,
    )
    for groups, auto_fill, spaces, worry_back, auto_home, build_on_base in product(
        ("any", "whole"), YES_NO, ("any", "waste"), YES_NO, YES_NO, YES_NO
    )
    if not (worry_back and auto_home)
]

RELATIVES = [PRESETS[name] for name in ("draw-one", "classic", "rainfall", "casino", "superior")]


def _later_mixes():
    """Yield every mix of the other fields, each on a random one of `RULE_MIXES`."""
    rng = random.Random(0)
    for top_or_whole, draw, passes, open_reserve, reserve_first in product(
        YES_NO, (1, 2, 3), (0, 1, 3), YES_NO, YES_NO
    ):
        first = rng.choice([each for each in RULE_MIXES if reserve_first or not each.auto_fill])
        yield replace(
            first,
            groups="top-or-whole" if top_or_whole else first.groups,
            draw=draw,
            passes=passes,
            open_reserve=open_reserve,
            reserve_first=reserve_first,
        )


LATER_MIXES = [*RELATIVES, *_later_mixes()]


def each_of(mixes):
    """Parametrizes a test by `rules`. The quick subset of the tests has only the presets."""
    cases = [pytest.param(rules, marks=() if rules.name else pytest.mark.slow) for rules in mixes]
    return pytest.mark.parametrize("rules", cases, ids=str)


def random_deal(seed):
    return " ".join(random.Random(seed).sample(PACK, len(PACK)))


def deal_with(base="7C", columns="", reserve="", stock=""):
    """A deal with these first columns, reserve cards from the top and first stock cards."""
    named = f"{base} {columns} {reserve} {stock}".split()
    spare = [card for card in PACK if card not in named]

    def filled(cards, size):
        return cards.split() + [spare.pop() for _ in range(size - len(cards.split()))]

    columns, reserve, stock = filled(columns, 4), filled(reserve, 13), filled(stock, 34)
    return " ".join([*reserve[::-1], base, *columns, *stock])


def easy_deal(seed, swaps=6):
    """A deal that is nearly in order, so that plain play gets far under any rules."""
    rng = random.Random(seed)
    base = 4 * rng.randrange(13)
    cards = PACK[base:] + PACK[:base]
    cards = [*cards[17:4:-1], *cards[:5], *cards[18:]]
    for _ in range(swaps):
        one, other = rng.sample([at for at in range(52) if at != 13], 2)
        cards[one], cards[other] = cards[other], cards[one]
    return " ".join(cards)


@cache
def long_game(rules):
    """The record of a game that gets past its reserve, with no solver."""
    for attempt in range(100):
        rng = random.Random(f"{rules} {attempt}")
        game = Game(easy_deal(rng.random()), rules)
        while (moves := game.legal_moves()) and len(game.moves) < 150 and game.cards_home < 50:
            layout = game.layout()
            from_outside = [move for move in moves if move[:2] in layout.reserve + layout.waste]
            home = [move for move in moves if move.endswith("home")]
            game.play(rng.choice(rng.choice([home, home, from_outside]) or from_outside or moves))
        if not game.layout().reserve and len(game.moves) > 50:
            return game.record()
    raise AssertionError(f"no game got far under {rules}")


@cache
def won_game(rules, seed=0):
    """The record of a win under these rules, by the solver."""
    for attempt in range(100):
        solution = solve(random_deal(f"{rules} {seed} {attempt}"), rules, max_nodes=5_000)
        if solution.verdict == "won":
            return solution.record()
    raise AssertionError(f"no win was found under {rules}")
