"""Deals and games for tests."""

import json
import random
from functools import cache
from itertools import product
from pathlib import Path

from canfield_env import Rules, solve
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


@cache
def won_game(rules, seed=0):
    """The record of a win under these rules, by the solver."""
    for attempt in range(100):
        solution = solve(random_deal(f"{rules} {seed} {attempt}"), rules, max_nodes=5_000)
        if solution.verdict == "won":
            return solution.record()
    raise AssertionError(f"no win was found under {rules}")
