"""What a result says of itself, and what it stands beside."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from canfield_env import Rules, load_deals
from canfield_env.rules import PRESETS
from canfield_train import Scorecard, evaluate
from canfield_train.benchmark.result import results_table, rules_name


@pytest.fixture(scope="module")
def greedy():
    return evaluate("greedy", games=20)


def always_masked(observations, masks):
    """Slot 58, which no position fills."""
    return np.full(len(masks), 58)


def row_of(text, agent):
    return next(line for line in text.splitlines() if line.startswith(f"{agent} ")).split()


@pytest.mark.parametrize("rules", PRESETS)
def test_a_result_is_one_table_that_fits_a_terminal(greedy, rules):
    result = replace(greedy, rules=PRESETS[rules], outcomes=np.repeat(greedy.outcomes, 1000))
    lines = str(result).splitlines()
    assert sum(line.startswith("agent") for line in lines) == 1
    assert max(map(len, lines)) <= 80
    assert f"with rules {rules}, view memory, stock reach" in lines


@pytest.mark.parametrize("rules", [*PRESETS.values(), Rules(draw=2)], ids=rules_name)
def test_people_stand_only_beside_the_rules_that_they_are_quoted_for(greedy, rules):
    text = str(replace(greedy, rules=rules))
    assert ("1 in 14" in text) == ("people" in text) == (rules == Rules())


def test_among_other_rules_the_rows_of_people_say_standard(greedy):
    text = results_table([greedy, replace(greedy, rules=PRESETS["strict"])])
    assert row_of(text, "skilled")[-2:] == ["standard", "35.0%"]


def test_beside_people_the_view_memory_is_said_to_have_notes(greedy):
    (line,) = (line for line in str(greedy).splitlines() if "perfect notes" in line)
    assert "--view table" in line
    assert "notes" not in str(replace(greedy, view="table"))


def test_no_two_sets_of_rules_share_a_name():
    fields = product(("any", "whole", "top-or-whole"), (True, False), (1, 2, 3), (0, 1, 3))
    rule_sets = [Rules(groups=g, worry_back=w, draw=d, passes=p) for g, w, d, p in fields]
    assert len({rules_name(rules) for rules in rule_sets}) == len(rule_sets)
    assert [rules_name(rules) for rules in PRESETS.values()] == list(PRESETS)


@pytest.mark.parametrize(
    "options",
    [
        {"games": 30},
        {"games": 30, "rules": "strict", "winnable_only": True},
        {"games": 10, "view": "table"},
        {"deals": load_deals("validation", 20)[::-1] * 2},
    ],
)
def test_a_result_under_moves_stands_beside_first_on_the_same_deals(options):
    result, first = (
        evaluate(always_masked, encoding="moves", **options),
        evaluate("first", **options),
    )
    assert np.array_equal(result.baseline.outcomes, first.outcomes)
    assert result.to_json()["baseline_win_rate"] == first.win_rate
    text = str(pickle.loads(pickle.dumps(result)))
    assert f"{first.win_rate:.1%}" in row_of(text, "first")
    assert "p-value" not in text
    assert first.baseline is None


def test_a_result_gives_its_share_of_masked_actions():
    counts = []

    def masked_in_every_other_game(observations, masks):
        is_masked = np.arange(len(masks)) % 2 == 1
        counts.extend(is_masked)
        return np.where(is_masked, 58, masks.argmax(axis=1))

    result = evaluate(masked_in_every_other_game, encoding="moves", games=10)
    assert result.masked_share == result.to_json()["masked_share"] == np.mean(counts)
    assert f"{sum(counts)} masked actions, {np.mean(counts):.1%} of all" in str(result)


def test_a_scorecard_whose_games_end_out_of_order_gets_the_same_baseline():
    card = Scorecard("CanfieldMoves-v0", games=12)
    envs = card.make_vec(4)
    envs.reset()
    while not card.done:
        envs.step(np.full(4, 58))
    result = card.result()
    assert np.array_equal(result.baseline.outcomes, result.outcomes)
    assert result.masked_share == 1


def test_under_cards_there_is_no_baseline(greedy):
    assert greedy.baseline is None and "first" not in str(greedy)


def test_a_partial_result_is_marked_wherever_it_is_shown(greedy):
    result = replace(greedy, partial=True)
    assert "greedy (partial)" in str(result) and "first 20 games" in str(result)
    assert (result.to_json()["partial"], greedy.to_json()["partial"]) == (True, False)
