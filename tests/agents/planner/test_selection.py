"""Branch and bound must choose what scoring every line on every deal would."""

import numpy as np
import pytest

from canfield_agents.planner.search import BranchAndBound, Candidate


def chosen_and_searches(won, values, value_weight, first_is_known=False):
    searches = []

    def wins(line, deal):
        searches.append((line, deal))
        return won[line, deal]

    selection = BranchAndBound(range(won.shape[1]), wins, value_weight)
    for index, value in enumerate(values):
        known = first_is_known and index == 0
        selection.consider(Candidate(index, None, value), (~won[0]).sum() if known else None)
    assert len(set(searches)) == len(searches)
    return selection.best.line, len(searches)


@pytest.mark.parametrize("first_is_known", [False, True])
def test_it_chooses_the_first_line_with_the_best_full_score(first_is_known):
    rng = np.random.default_rng(0)
    for _ in range(300):
        lines, deals, weight = rng.integers(1, 9), rng.integers(0, 20), rng.choice([0, 2, 16])
        won, values = rng.random((lines, deals)) < rng.random(), rng.integers(-1, 8, lines) / 8
        best = np.argmax(weight * values + won.sum(axis=1))
        assert chosen_and_searches(won, values, weight, first_is_known)[0] == best


def test_lines_that_lose_the_same_deals_cost_a_search_for_each_of_those():
    won = np.ones((30, 100), bool)
    won[:, [50, 99]] = False
    assert chosen_and_searches(won, np.zeros(30), 1) == (0, 100 + 29 * 2)
