import itertools
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import mock_open, patch

import pytest

from canfield_env import CanfieldError
from canfield_env.jit.threads import available_cpus
from canfield_train.parallel import processes
from canfield_train.parallel.processes import available_memory, chunked, local_map, map_in_order
from processes import run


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


@pytest.mark.slow
def test_a_dead_worker_is_an_error_and_not_a_hang():
    with pytest.raises(CanfieldError, match="worker process died"), local_map(2) as spread:
        list(spread(os._exit, [1]))


def test_work_that_cannot_be_copied_says_so():
    lock = threading.Lock()
    with pytest.raises(CanfieldError, match="use 1 worker"), local_map(2) as spread:
        spread(lambda _: lock, [1])


SCRIPT = """
import sys, types, numpy, threadpoolctl
from canfield_train.parallel.processes import local_map

# Torch takes seconds to import. Like it, this keeps the count of threads that it began with.
torch = sys.modules["torch"] = types.SimpleNamespace(threads=64)
torch.set_num_threads = lambda count: setattr(torch, "threads", count)
threadpoolctl.threadpool_limits(2)

def threads(_):
    pools = threadpoolctl.threadpool_info()
    return {sys.modules["torch"].threads, *(pool["num_threads"] for pool in pools)}

if __name__ == "__main__":
    with local_map(2) as spread:
        print(*spread(threads, [0]))
"""


@pytest.mark.slow
def test_a_worker_has_one_thread_whatever_the_script_imported(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "script.py").write_text(SCRIPT)
    assert run(sys.executable, tmp_path / "script.py").stdout == "{1}\n"


def test_the_count_of_cpus_follows_a_containers_quota(monkeypatch):
    assert available_cpus() >= 1
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max")
    with patch("builtins.open", mock_open(read_data="300000 100000")):
        assert available_cpus() == 3


@pytest.mark.parametrize("limit", ["max", "1000"])
def test_so_does_the_memory(tmp_path, monkeypatch, limit):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(processes, "_CGROUP_MEMORY_LIMITS", [tmp_path / "memory.max"])
    assert (available_memory() == 1000) == (limit == "1000")
