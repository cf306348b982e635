import sys
from math import comb

import numpy as np
import pytest

from canfield_train.benchmark import statistics
from processes import run


def test_wilson_interval_solves_its_defining_equation():
    for end in statistics.wilson(81, 263):
        assert abs(81 / 263 - end) == pytest.approx(1.959964 * (end * (1 - end) / 263) ** 0.5)
    assert statistics.wilson(0, 20) == pytest.approx((0, 3.841459 / 23.841459))


def test_the_test_against_a_rate_is_the_exact_upper_tail():
    tail = sum(comb(50, wins) * 13 ** (50 - wins) for wins in range(8, 51)) / 14**50
    assert statistics.p_above(8, 50, 1 / 14) == pytest.approx(tail)


def test_the_paired_test_is_exact_and_two_sided():
    assert statistics.paired_p(9, 1) == pytest.approx(2 * 11 / 1024)
    assert statistics.paired_p(0, 0) == 1


def test_the_paired_interval_covers_the_truth_19_times_in_20():
    samples = np.random.default_rng(0).multinomial(300, [0.15, 0.05, 0.8], size=1000)
    intervals = [statistics.paired_interval(first, second, 300) for first, second, _ in samples]
    assert 0.93 < np.mean([low <= 0.1 <= high for low, high in intervals]) < 0.97


def test_three_seeds_get_students_wide_interval():
    margin = 4.302653 * 0.02 / 3**0.5
    interval = statistics.interval_across_seeds([0.38, 0.40, 0.42])
    assert interval == pytest.approx((0.4 - margin, 0.4 + margin))


def test_a_win_rate_alone_does_not_wait_for_scipys_statistics():
    program = (
        "import sys; from canfield_train import evaluate; result = evaluate('greedy', games=2);"
        "result.win_rate; print('scipy.stats' in sys.modules);"
        "str(result); print('scipy.stats' in sys.modules)"
    )
    printed = run(sys.executable, "-c", program).stdout
    assert printed.split() == ["False", "True"]
