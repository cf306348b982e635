"""Print the share of winnable deals that an agent wins, under each of many sets of rules.

    python scripts/wins_by_rules.py general

The rules are every mix of the first six fields, and the relatives with unlimited passes. A deal
that a short search leaves undecided counts as winnable, so no share is too high.
"""

import argparse
from contextlib import suppress
from itertools import product

from canfield_env import CanfieldError, Game, Rules, load_deals
from canfield_env.rules import CHOICES, PRESETS
from canfield_env.solver.solving import Solver
from canfield_train import evaluate

FIELDS = {"groups": ("any", "whole")} | {
    name: CHOICES[name]
    for name in ("auto_fill", "spaces", "worry_back", "auto_home", "build_on_base")
}


def rule_sets() -> list[Rules]:
    found = []
    for values in product(*FIELDS.values()):
        with suppress(CanfieldError):  # auto_home with worry_back
            found.append(Rules(**dict(zip(FIELDS, values, strict=True))))
    return found + [PRESETS[name] for name in ("draw-one", "classic", "superior")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent")
    parser.add_argument("--split", default="test")
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--max-nodes", type=int, default=200_000)
    arguments = parser.parse_args()
    deals, solver = list(load_deals(arguments.split, arguments.games)), Solver(arguments.max_nodes)
    print("won\twinnable or undecided\tshare\trules")
    for rules in rule_sets():
        won = evaluate(arguments.agent, rules=rules, deals=deals).per_game["won"]
        winnable = sum(
            is_won or solver.decide(Game(deal, rules)) != "lost"
            for deal, is_won in zip(deals, won.tolist(), strict=True)
        )
        print(f"{won.sum()}\t{winnable}\t{won.sum() / winnable:.1%}\t{rules}", flush=True)


if __name__ == "__main__":
    main()
