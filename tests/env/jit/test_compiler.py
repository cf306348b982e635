"""The compile cache is used whenever it is right, and never when it is not."""

import cProfile
import gc
import importlib
import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import numba
import pytest
from numba.core import event

import canfield_env
from canfield_env.io import cache_folder
from canfield_env.jit.compiler import COMPILING_NOTICE, compile_in_parallel
from processes import run

INNER = """
from enum import IntEnum
from typing import NamedTuple
import numpy as np
from numba import types
from canfield_env.jit.compiler import inline
from canfield_env.jit.simd import operation

NUMBER, TABLE, UNUSED = 1, np.array([10]), "a message"

class Named(IntEnum):
    MEMBER = 100

class Pair(NamedTuple):
    left: int
    right: int

@operation(types.int64)
def emitted(builder):
    return __import__("llvmlite.ir").ir.IntType(64)(1000)

@inline
def answer(default=10_000):
    'A docstring.'
    return NUMBER + TABLE[0] + Named.MEMBER.value + emitted() + default  # a comment
"""
OUTER = """
import trial_inner
from canfield_env.jit.compiler import kernel
from trial_inner import (
    Pair,
    answer,
)

@kernel
def outer(pair):
    return answer() + pair.left

@kernel
def dotted(pair):
    return trial_inner.answer()

def run_outer():
    return outer(Pair(0, 100_000))
"""
ANSWER = 11_111


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import the two modules afresh from a new folder, as another process or clone would."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    cache_folder.cache_clear()
    folders = count()

    def forget():
        for name in ("trial_inner", "trial_outer"):
            sys.modules.pop(name, None)

    def start_with(old="", new=""):
        folder = tmp_path / str(next(folders))
        folder.mkdir()
        (folder / "trial_inner.py").write_text(INNER.replace(old, new))
        (folder / "trial_outer.py").write_text(OUTER.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        forget()
        return importlib.import_module("trial_outer")

    yield start_with
    forget()
    cache_folder.cache_clear()


def answer_and_hits(module):
    return module.run_outer(), len(module.outer.stats.cache_hits)


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("= 1, np", "= 2, np", 1),
        ("[10]", "[20]", 10),
        ("MEMBER = 100", "MEMBER = 200", 100),
        ("(1000)", "(2000)", 1000),
        ("10_000", "20_000", 10_000),
        ("+ default", "- default", -20_000),
        ("left: int\n    right: int", "right: int\n    left: int", 100_000),
    ],
)
def test_a_change_to_anything_that_a_kernel_uses_compiles_it_again(start, old, new, change):
    assert answer_and_hits(start()) == (ANSWER, 0)
    assert answer_and_hits(start(old, new)) == (ANSWER + change, 0)


def test_a_change_is_seen_through_a_module_s_name(start):
    assert [start("= 1, np", f"= {n}, np").dotted(0) for n in (1, 2)] == [ANSWER, ANSWER + 1]


def test_comments_unused_constants_and_the_path_do_not_compile_it_again(start):
    start().run_outer()
    for old, new in [("A doc", "The doc"), ("a message", "reworded"), ("# a comment", "\n\n")]:
        assert answer_and_hits(start(old, new)) == (ANSWER, 1)


def test_profiling_a_callee_does_not_compile_its_callers_again(start):
    start().run_outer()
    module = start()
    cProfile.Profile().runcall(module.answer, 0)
    assert answer_and_hits(module) == (ANSWER, 1)


def test_an_edit_after_the_import_does_not_poison_the_cache(start):
    old = start()
    Path(old.trial_inner.__file__).write_text(INNER.replace("[10]", "[20]"))
    assert answer_and_hits(old) == (ANSWER, 0)
    assert answer_and_hits(start("[10]", "[20]")) == (ANSWER + 10, 0)


def test_a_patch_after_a_callee_was_compiled_does_not_poison_the_cache(start):
    patched = start()
    patched.dotted(0)
    patched.trial_inner.NUMBER = 2
    patched.run_outer()
    assert answer_and_hits(start("= 1, np", "= 2, np")) == (ANSWER + 1, 0)


def test_a_build_with_bounds_checks_is_kept_apart(start, monkeypatch):
    start("TABLE[0]", "TABLE[default // 10_000]").run_outer()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        start("TABLE[0]", "TABLE[default // 10_000]").run_outer()


def test_a_build_for_another_processor_is_kept_apart(start, monkeypatch):
    start().run_outer()
    monkeypatch.setattr("numba.core.codegen.CPUCodegen.magic_tuple", lambda _: ("", "other", ""))
    assert answer_and_hits(start()) == (ANSWER, 0)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("sys.abiflags", "other"),
        ("canfield_env.jit.cache.EXTENSION_SUFFIXES", [".cp314t-win_amd64.pyd"]),
        ("sys.implementation.cache_tag", "cpython-399"),
    ],
)
def test_a_build_for_another_python_is_kept_apart(start, monkeypatch, setting, value):
    start().run_outer()
    module = start()
    monkeypatch.setattr(setting, value, raising=False)
    assert answer_and_hits(module) == (ANSWER, 0)


def test_a_damaged_file_is_compiled_again_and_mended(start, tmp_path):
    start().run_outer()
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:40])
    assert [answer_and_hits(start()) for _ in range(2)] == [(ANSWER, 0), (ANSWER, 1)]


def test_a_full_disk_stops_nothing(start, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert [answer_and_hits(start()) for _ in range(2)] == [(ANSWER, 0), (ANSWER, 0)]


def test_kernels_run_with_nowhere_to_write(start, tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "a file" / "cache"))
    assert answer_and_hits(start()) == (ANSWER, 0)


@pytest.mark.parametrize("enabled", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(start, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        assert start().run_outer() == ANSWER and gc.isenabled() == enabled
    finally:
        gc.enable()


# Loads one kernel from the cache, taking over a second, and then compiles two more.
SLOW_KERNELS = """
import sys, time
import trial_inner, trial_outer
from canfield_env.jit.cache import KernelCache

load = KernelCache.load_overload
def load_slowly(*arguments):
    KernelCache.load_overload = load
    time.sleep(1.1)
    return load(*arguments)
KernelCache.load_overload = load_slowly
trial_outer.run_outer()
print("loaded", file=sys.stderr)
trial_outer.dotted(0)
trial_inner.answer()
"""


@pytest.mark.slow
def test_slow_compiling_is_announced_once_and_loading_never(start):
    start().run_outer()
    done = run(sys.executable, "-c", SLOW_KERNELS, cwd=sys.path[0])
    assert done.stderr.splitlines() == ["loaded", COMPILING_NOTICE]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpus", "fault", "calls", "hits"), [(2, "", 1, 1), (2, "1 / 0 or", 1, 0), (1, "", 0, 0)]
)
def test_a_second_process_fills_an_empty_cache(start, monkeypatch, cpus, fault, calls, hits):
    module, called = start("return outer", f"return {fault} outer"), []
    monkeypatch.setenv("PYTHONPATH", sys.path[0], prepend=os.pathsep)
    monkeypatch.setattr("joblib.cpu_count", lambda: cpus)
    for _ in range(2):
        compile_in_parallel(lambda: called.append("here"), module.run_outer)
        assert module.outer(module.Pair(0, 0)) == ANSWER
        assert (len(called), len(module.outer.stats.cache_hits)) == (calls, hits)


# numba registers its functions at the first compile, and cannot take that up again half way.
INTERRUPTED = """
import signal
from numba.core.typing.context import BaseContext
from trial_outer import run_outer

insert = BaseContext.insert_function
def interrupt(*given):
    BaseContext.insert_function = insert
    signal.raise_signal(signal.SIGINT)
    insert(*given)
BaseContext.insert_function = interrupt
try:
    run_outer()
except KeyboardInterrupt:
    print(run_outer())
"""


@pytest.mark.slow
def test_trying_again_works_after_ctrl_c_and_numba_disable_jit_is_ignored(start):
    start("+ default", "+ max(sum(range(3)), np.abs(default), min(TABLE))")
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = run(sys.executable, "-c", INTERRUPTED, cwd=sys.path[0], env=environment)
    assert done.stdout == f"{ANSWER}\n"


def test_ctrl_c_does_not_wait_for_the_whole_kernel(start):
    module = start("answer() + pair", "trial_inner.answer() + dotted(0) + pair")
    with event.install_listener("numba:compile", InterruptOnce()), pytest.raises(KeyboardInterrupt):
        module.run_outer()
    assert not module.outer.overloads and module.run_outer() == 2 * ANSWER


class InterruptOnce(event.Listener):
    def on_start(self, _):
        self.on_start = self.on_end
        signal.raise_signal(signal.SIGINT)

    def on_end(self, _):
        pass


ALL_KEYS = """
import importlib, pathlib, canfield_env
root = pathlib.Path(canfield_env.__file__).parent
for file in sorted(root.rglob("*.py")):
    if "jit.compiler import" in file.read_text():
        name = ".".join(file.relative_to(root.parent).with_suffix("").parts)
        for each in vars(importlib.import_module(name)).values():
            if hasattr(each, "py_func") and each.__module__ == name:
                print(each.stats.cache_path)
"""


@pytest.mark.slow
def test_a_copy_with_other_messages_shares_all_our_kernels(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(canfield_env.__file__).parent, tmp_path / "canfield_env", ignore=ignored)
    for name in ("errors.py", "cards.py", "rules.py"):
        file = tmp_path / "canfield_env" / name
        file.write_text(file.read_text().replace('Error(f"', 'Error(f"Sorry: '))
    ours, copied = (
        run(sys.executable, "-c", ALL_KEYS, cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed})
        for folder, seed in [(Path(canfield_env.__file__).parents[1], "1"), (tmp_path, "2")]
    )
    assert "kernels" in ours.stdout and ours.stdout.splitlines() == copied.stdout.splitlines()
