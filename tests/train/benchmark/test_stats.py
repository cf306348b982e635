import sys
from math import comb

import numpy as np
import pytest

from canfield_train.benchmark import stats
from processes import run


def test_wilson_interval_solves_its_defining_equation():
    for end in stats.wilson(81, 263):
        assert abs(81 / 263 - end) == pytest.approx(1.959964 * (end * (1 - end) / 263) ** 0.5)
    assert stats.wilson(0, 20) == pytest.approx((0, 3.841459 / 23.841459))


def test_the_test_against_a_rate_is_the_exact_upper_tail():
    tail = sum(comb(50, wins) * 13 ** (50 - wins) for wins in range(8, 51)) / 14**50
    assert stats.p_above(8, 50, 1 / 14) == pytest.approx(tail)


def paired(only_first, only_second, games):
    deals = np.arange(games)
    return stats.paired_wins(deals < only_first, deals >= games - only_second)


def test_the_paired_test_is_exact_and_two_sided():
    assert paired(9, 1, 20).p == pytest.approx(2 * 11 / 1024)
    assert (paired(9, 1, 20).mean, paired(0, 0, 20).p) == (0.4, 1)


def test_the_paired_interval_covers_the_truth_19_times_in_20():
    samples = np.random.default_rng(0).multinomial(300, [0.15, 0.05, 0.8], size=1000)
    distinct, counts = np.unique(samples, axis=0, return_counts=True)
    gaps = [paired(first, second, 300) for first, second, _ in distinct]
    assert 0.93 < np.average([gap.low <= 0.1 <= gap.high for gap in gaps], weights=counts) < 0.97


def test_three_seeds_get_students_wide_interval():
    margin = 4.302653 * 0.02 / 3**0.5
    assert stats.mean_interval([0.38, 0.40, 0.42]) == pytest.approx((0.4 - margin, 0.4 + margin))


def test_paired_scores_are_tested_by_their_differences():
    gap = stats.paired_scores([101, 2, 53], [100, 0, 50])
    margin, t = 4.302653 / 3**0.5, 2 * 3**0.5
    p = 1 - t / (2 + t**2) ** 0.5  # Student's tails at two degrees of freedom
    assert gap == pytest.approx((2, 2 - margin, 2 + margin, p))
    assert stats.paired_scores([5], [3]) == stats.welch([5, 5], [3, 3]) == (2, None, None, None)


@pytest.mark.slow
def test_a_win_rate_alone_does_not_wait_for_scipys_statistics():
    program = (
        "import sys; from canfield_train import evaluate; result = evaluate('greedy', games=2);"
        "result.win_rate; print('scipy' in sys.modules, 'scipy.stats' in sys.modules)"
    )
    printed = run(sys.executable, "-c", program).stdout
    assert printed.split() == ["True", "False"]
