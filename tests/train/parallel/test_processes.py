import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from canfield_env import CanfieldError
from canfield_train.parallel.processes import chunked, local_map, map_in_order


def test_results_keep_their_order_and_little_is_read_ahead():
    second_done = threading.Event()

    def first_is_slow(chunk):
        if chunk[0] == 0:
            second_done.wait(60)
        second_done.set()
        return chunk

    numbers = itertools.count()
    with ThreadPoolExecutor(2) as pool:
        results = map_in_order(pool, first_is_slow, chunked(numbers, 2), window=3)
        assert [next(results), next(results)] == [[0, 1], [2, 3]]
    assert next(numbers) == 8


def test_a_dead_worker_is_an_error_and_not_a_hang():
    with pytest.raises(CanfieldError, match="worker process died"), local_map(2) as spread:
        list(spread(os._exit, [1]))


def test_work_that_cannot_be_copied_says_so():
    lock = threading.Lock()
    with pytest.raises(CanfieldError, match="use 1 worker"), local_map(2) as spread:
        spread(lambda _: lock, [1])
