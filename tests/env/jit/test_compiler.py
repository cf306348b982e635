import gc
import os
import subprocess
import sys

import pytest

from canfield_env.jit import cache, compiler

INNER = """
from canfield_env.jit.compiler import inline
@inline
def answer():
    return {}
"""
OUTER = """
from canfield_env.jit.compiler import kernel
from canfield_trial_inner import answer
@kernel
def outer():
    return answer()
"""
REPORT = "from canfield_trial_outer import outer; print(outer(), len(outer.stats.cache_hits))"


def answer_and_cache_hits(folder, answer, cache, script=REPORT):
    (folder / "canfield_trial_inner.py").write_text(INNER.format(answer))
    if not (outer := folder / "canfield_trial_outer.py").exists():
        outer.write_text(OUTER)
    places = dict.fromkeys(
        ["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA", "HOME"], str(cache)
    )
    command = [sys.executable, "-B", "-c", script]
    return subprocess.check_output(command, cwd=folder, env=os.environ | places, text=True).split()


def test_the_cache_is_used_until_an_imported_module_changes(tmp_path):
    runs = [answer_and_cache_hits(tmp_path, answer, tmp_path / "cache") for answer in (1, 1, 2)]
    assert runs == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert not (tmp_path / "__pycache__").exists()


def test_kernels_run_with_nowhere_to_write(tmp_path):
    (tmp_path / "a file").touch()
    assert answer_and_cache_hits(tmp_path, 7, tmp_path / "a file" / "cache") == ["7", "0"]


SHARED = """
from canfield_env.jit import parallel_compile
from canfield_trial_outer import outer, run_outer
parallel_compile.usable_cores = lambda: {}
parallel_compile.compile_in_parallel(lambda: print("here"), run_outer)
print(outer(), len(outer.stats.cache_hits))
"""


@pytest.mark.parametrize(
    ("cores", "body", "first"),
    [(2, "outer()", "here 3 1"), (2, "1 / 0", "here 3 0"), (1, "outer()", "3 0")],
)
def test_a_second_process_fills_an_empty_cache(tmp_path, monkeypatch, cores, body, first):
    (tmp_path / "canfield_trial_outer.py").write_text(f"{OUTER}def run_outer(): {body}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for expected in (first, "3 1"):
        printed = answer_and_cache_hits(tmp_path, 3, tmp_path / "cache", SHARED.format(cores))
        assert printed == expected.split()


def double(number):
    return 2 * number


@pytest.mark.parametrize("enabled", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(fresh, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert fresh() == (8, 0) and gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the answer of a kernel that has not been used yet, and its hits of a new cache."""
    monkeypatch.setattr(cache, "_folder_of", lambda _: str(tmp_path))

    def run():
        compiled = compiler.kernel(double)
        return compiled(4), len(compiled.stats.cache_hits)

    return run


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_a_damaged_cache_file_is_compiled_again_and_mended(fresh, tmp_path, kind):
    assert fresh() == (8, 0)
    (file,) = tmp_path.rglob(f"*.{kind}")
    file.write_bytes(file.read_bytes()[:40])
    assert [fresh(), fresh()] == [(8, 0), (8, 1)]


def test_a_full_disk_under_the_cache_stops_nothing(fresh, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", full)
    assert [fresh(), fresh()] == [(8, 0), (8, 0)]


def test_each_processor_has_a_folder_of_its_own(monkeypatch):
    ours = cache._folder_of.__wrapped__(__name__)
    monkeypatch.setattr(cache, "_processor", lambda: b"another")
    assert cache._folder_of.__wrapped__(__name__) != ours


def test_slow_compiling_is_announced_once_and_loading_never(fresh, monkeypatch, capsys):
    monkeypatch.setattr(compiler, "_SECONDS_BEFORE_THE_NOTICE", 0)
    for times in (1, 0):
        monkeypatch.setattr(compiler, "_clock", compiler._Clock())
        fresh()
        compiler.kernel(double)(4.0)
        assert capsys.readouterr().err.count("only once") == times
