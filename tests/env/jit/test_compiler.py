import os
import subprocess
import sys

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


def answer_and_cache_hits(folder, answer, cache):
    (folder / "canfield_trial_inner.py").write_text(INNER.format(answer))
    if not (outer := folder / "canfield_trial_outer.py").exists():
        outer.write_text(OUTER)
    places = dict.fromkeys(
        ["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA", "HOME"], str(cache)
    )
    command = [sys.executable, "-B", "-c", REPORT]
    return subprocess.check_output(command, cwd=folder, env=os.environ | places, text=True).split()


def test_the_cache_is_used_until_an_imported_module_changes(tmp_path):
    runs = [answer_and_cache_hits(tmp_path, answer, tmp_path / "cache") for answer in (1, 1, 2)]
    assert runs == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert not (tmp_path / "__pycache__").exists()


def test_kernels_run_with_nowhere_to_write(tmp_path):
    (tmp_path / "a file").touch()
    assert answer_and_cache_hits(tmp_path, 7, tmp_path / "a file" / "cache") == ["7", "0"]
