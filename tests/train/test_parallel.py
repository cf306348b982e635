import itertools
import os
import subprocess
import sys
import threading
import time
from unittest.mock import mock_open, patch

import psutil
import pytest

from canfield_env import CanfieldError
from canfield_env.jit.threads import available_cpus
from canfield_train import parallel
from canfield_train.parallel import CHUNKS_PER_WORKER, available_memory, chunked, local_map
from processes import run, wait_for


@pytest.mark.slow
def test_results_keep_their_order_little_is_read_ahead_and_workers_end_with_the_block(tmp_path):
    def first_is_slow(chunk):
        while chunk[0] == 0 and not (tmp_path / "2").exists():
            time.sleep(0.01)
        (tmp_path / str(chunk[0])).touch()
        return chunk, os.getpid()

    numbers = itertools.count()
    with local_map(2) as map_chunks:
        results = map_chunks(first_is_slow, chunked(numbers, 2))
        chunks, workers = zip(next(results), next(results), strict=True)
    assert chunks == ([0, 1], [2, 3])
    assert next(numbers) == 2 * (2 * CHUNKS_PER_WORKER + 1)
    assert len(set(workers)) == 2 and not any(map(psutil.pid_exists, workers))


@pytest.mark.slow
def test_an_error_comes_after_the_results_before_it():
    def fail_at_two(number):
        time.sleep(0.3 * (number == 1))
        if number == 2:
            raise CanfieldError("two")
        return number

    results = []
    with pytest.raises(CanfieldError, match="two"), local_map(2) as map_chunks:
        results.extend(map_chunks(fail_at_two, range(9)))
    assert results == [0, 1]


@pytest.mark.slow
def test_a_dead_worker_is_an_error_and_not_a_hang():
    with pytest.raises(CanfieldError, match="worker process died"), local_map(2) as map_chunks:
        list(map_chunks(os._exit, [1]))


@pytest.mark.slow
def test_a_worker_that_grows_as_a_solver_does_is_kept():
    held = []

    def grow(number):
        if len(held) == 1:
            held.append(b"x" * 350 * 10**6)
            time.sleep(1.1)  # loky looks for leaks once a second
        held.append(None)
        return os.getpid()

    with local_map(2) as map_chunks:
        assert len(set(map_chunks(grow, range(8)))) <= 2


def test_work_that_cannot_be_copied_says_so():
    lock = threading.Lock()
    with pytest.raises(CanfieldError, match="use 1 worker"), local_map(2) as map_chunks:
        map_chunks(lambda _: lock, [1])


UNGUARDED_SCRIPT = """
import os, numpy
from canfield_train.parallel import local_map

with local_map(2) as map_chunks:
    print(*map_chunks(lambda _: (os.environ["OMP_NUM_THREADS"], "numpy" in globals()), [0]))
"""
BUSY_SCRIPT = """
import os
from canfield_train.parallel import local_map

def spin(_):
    os.write(1, b"%d\\n" % os.getpid())
    while True:
        pass

with local_map(2) as map_chunks:
    list(map_chunks(spin, range(2)))
"""


@pytest.mark.slow
def test_a_worker_has_one_thread_and_does_not_run_the_script(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    assert run(sys.executable, tmp_path / "script.py").stdout == "('1', False)\n"


@pytest.mark.slow
def test_busy_workers_die_with_a_killed_parent():
    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", BUSY_SCRIPT], **pipes) as parent:
        try:
            workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        finally:
            parent.kill()
        assert wait_for(lambda: all(map(has_ended, workers)), "the workers to end")


def test_the_count_of_cpus_follows_a_containers_quota(monkeypatch):
    assert available_cpus() >= 1
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == "/sys/fs/cgroup/cpu.max")
    with patch("builtins.open", mock_open(read_data="300000 100000")):
        assert available_cpus() == 3


@pytest.mark.parametrize("limit", ["max", "1000"])
def test_the_memory_follows_a_containers_limit(tmp_path, monkeypatch, limit):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(parallel, "_CGROUP_MEMORY_LIMITS", [tmp_path / "memory.max"])
    assert (available_memory() == 1000) == (limit == "1000")
