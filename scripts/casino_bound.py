"""Print the most cards home under `casino` with all cards known, which bounds any player.

If a search reaches its limit, the lower bound counts the most cards that it found, and the upper
bound counts all 52.
"""

import argparse

import numpy as np
from scipy import stats

from canfield_env import Game
from canfield_env.deals import split_deals
from canfield_env.engine.pack import CARDS
from canfield_env.rules import PRESETS, dollars
from canfield_env.solver.shortcuts import FOR_BEST_SCORE
from canfield_env.solver.solving import Solver
from canfield_train.cli.arguments import count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=count, default=2000, help="how many test deals to solve")
    parser.add_argument("--max-nodes", type=count, default=500_000)
    args = parser.parse_args()
    rules, solver = PRESETS["casino"], Solver(args.max_nodes, shortcuts=FOR_BEST_SCORE)
    found, possible = [], []
    for deal in split_deals("test", args.games):
        is_exact = solver.decide(Game(deal, rules)) != "unknown"
        found.append(solver.most_home)
        possible.append(solver.most_home if is_exact else CARDS)
    print(f"{np.equal(found, possible).sum():,} of {len(found):,} deals are exact")
    for name, cards in (("at least", found), ("at most", possible)):
        mean, margin = float(np.mean(cards)), stats.norm.ppf(0.975) * stats.sem(cards)
        print(f"{name} {mean:.2f} ± {margin:.2f} cards home, {dollars(rules, mean):+.2f} dollars")


if __name__ == "__main__":
    main()
