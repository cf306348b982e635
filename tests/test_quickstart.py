"""The script, in a clone whose Python only notes what it is asked, and fails where it is told."""

import os
import shutil
import sys

import pytest

from processes import ROOT, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is a shell script")

PYTHON = """#!/bin/sh
echo "$*" >>"$CALLS"
case "$*" in $FAILS | *"pip show torch") echo "refused: $*" >&2; exit 3;; esac
"""


@pytest.fixture
def quickstart(tmp_path):
    for folder in ("scripts", ".venv/bin"):
        (tmp_path / folder).mkdir(parents=True)
    script = shutil.copy(ROOT / "scripts/quickstart.py", tmp_path / "scripts")
    (tmp_path / "pyproject.toml").write_text("first")
    (tmp_path / ".venv/bin/python").write_text(PYTHON)
    (tmp_path / ".venv/bin/python").chmod(0o755)

    def calls_and_errors(*words, fails="nothing", status=0):
        (calls := tmp_path / "calls").write_text("")
        environment = os.environ | {"CALLS": str(calls), "FAILS": fails}
        done = run(sys.executable, "-S", script, *words, env=environment, status=status)
        return calls.read_text(), done.stderr

    return calls_and_errors


def test_it_installs_once_and_again_when_the_dependencies_change(quickstart, tmp_path):
    assert "--editable" in quickstart("test")[0]
    assert "pip install" not in quickstart("test-fast")[0]
    (tmp_path / "pyproject.toml").write_text("second")
    assert "--editable" in quickstart("test")[0]


def test_the_task_gets_the_arguments_and_gives_the_status(quickstart):
    calls, _ = quickstart("train", "moves", "--seed", "1", fails="-m canfield_train*", status=3)
    assert calls.endswith("-m canfield_train train moves --seed 1\n")


def test_a_failed_install_runs_nothing_and_is_tried_again(quickstart):
    calls, errors = quickstart("test", fails="*--editable*", status=1)
    assert "-m pytest" not in calls and "safe to try again" in errors
    assert "--editable" in quickstart("test")[0]


def test_without_the_cpu_build_of_torch_it_says_why_and_goes_on(quickstart):
    calls, errors = quickstart("train", fails="*+cpu*")
    assert "refused" in errors and "the usual torch" in errors
    assert all("--no-deps" in call for call in calls.splitlines() if "+cpu" in call)
    assert "canfield_train train" in calls
