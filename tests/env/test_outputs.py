import errno
import fcntl
import gc
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from canfield_env import CanfieldError, outputs
from canfield_env.io import (
    atomic_writer,
    claim_file,
    claim_folder,
    claim_new_folder,
    drafting,
    names_in,
    replace_files,
    write_atomically,
)
from processes import run


def failing_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(outputs, "_HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(outputs, "_WAIT_FOR_A_WRITER_SECONDS", 0)
    monkeypatch.setattr(outputs, "_PAUSES_FOR_A_READER", (0, 0))


@pytest.fixture(params=[None, 524, errno.ENOLCK, errno.ENOSYS])
def any_file_system(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(fcntl, "flock", failing_with(request.param))


@pytest.mark.parametrize("claim", [claim_file, claim_folder])
def test_a_claim_keeps_others_out_and_leaves_nothing(any_file_system, tmp_path, claim):
    out = tmp_path / "new" / "out"
    for _ in range(2):
        with claim(out), pytest.raises(CanfieldError, match="another run is writing") as refusal:
            try:
                claim(out)
            except CanfieldError as error:
                assert Path(re.search(r"the lock (.+)\)", str(error))[1]).exists()
                raise
    assert str(out) in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def test_a_claim_ends_with_its_object(tmp_path):
    held = claim_folder(tmp_path)
    assert names_in(tmp_path) == set()
    del held
    gc.collect()
    claim_folder(tmp_path).release()


KILLED = """
import fcntl, os, socket, sys
from canfield_env import io as outputs
def flock(*_): raise OSError(524, "Unknown error 524")
fcntl.flock, socket.gethostname, outputs._LEASE_SECONDS = flock, lambda: "another-node", 0.6
held = outputs.claim_folder(sys.argv[1])
os._exit(0)
"""


@pytest.mark.slow
def test_the_marker_of_a_job_killed_on_another_node_expires(tmp_path, monkeypatch):
    run(sys.executable, "-c", KILLED, tmp_path)
    assert "another-node" in "".join(contents(tmp_path).values())
    monkeypatch.setattr(fcntl, "flock", failing_with(524))
    monkeypatch.setattr(outputs, "_LEASE_SECONDS", 0.6)
    with claim_folder(tmp_path):
        write_atomically(tmp_path / "kept", "yes")
    assert contents(tmp_path) == {"kept": "yes"}


def test_those_who_start_together_get_a_folder_each(tmp_path, monkeypatch):
    (tmp_path / "quick-7").mkdir()
    assert claim_new_folder(tmp_path, "quick").path.name == "quick-8"
    monkeypatch.setattr(outputs, "highest_number", lambda *_: 8)  # all look before any has made one
    with ThreadPoolExecutor(4) as threads:
        claims = list(threads.map(claim_new_folder, [tmp_path] * 4, ["quick"] * 4))
    assert {claim.path.name for claim in claims} == {f"quick-{n}" for n in range(9, 13)}


def test_a_file_keeps_its_mode_where_it_can(any_file_system, tmp_path, monkeypatch):
    file = tmp_path / "file"
    file.touch(0o600)
    write_atomically(file, "first")
    assert file.stat().st_mode & 0o777 == 0o600
    monkeypatch.setattr(os, "chmod", failing_with(errno.EPERM))
    write_atomically(file, "second")
    assert contents(tmp_path) == {"file": "second"}


@pytest.mark.parametrize(("call", "number"), [("fsync", errno.ENOSPC), ("replace", errno.EACCES)])
def test_a_write_that_fails_ends_and_leaves_the_old_file(tmp_path, monkeypatch, call, number):
    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, call, failing_with(number))
    with pytest.raises(OSError, match=os.strerror(number)):
        write_atomically(tmp_path / "file", "new")
    assert contents(tmp_path) == {"file": "old"}


def test_a_live_draft_is_left_alone_and_a_dead_one_is_not(tmp_path):
    file = tmp_path / "file"
    with atomic_writer(file) as first:
        first.write(b"first")
        with pytest.raises(CanfieldError, match="another run is writing"):
            write_atomically(file, "second")
    assert contents(tmp_path) == {"file": "first"}
    with drafting(tmp_path / "folder") as draft:
        draft.mkdir()
    shutil.copytree(tmp_path / "folder", draft)
    shutil.rmtree(tmp_path / "folder")
    write_atomically(tmp_path / "folder", "third")
    assert contents(tmp_path) == {"file": "first", "folder": "third"}


@pytest.fixture
def report(tmp_path):
    for name in ("a", "b", "notes"):
        (tmp_path / name).write_text("old")
    return tmp_path


def test_a_set_of_files_replaces_ours_alone(report):
    with pytest.raises(CanfieldError, match="notes was not written by this command"):
        replace_files(report, {"a": "new", "notes": "new"}, ours=["a", "b"])
    replace_files(report, {"a": "new", "c": b"new"}, ours=["a", "b", "gone"])
    assert contents(report) == {"a": "new", "c": "new", "notes": "old"}


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
@pytest.mark.parametrize("renames", range(6))
def test_a_set_of_files_is_replaced_whole_or_not_at_all(report, monkeypatch, renames, failure):
    replace, calls = os.replace, iter(range(100))

    def replace_until_it_fails(*paths):
        if next(calls) == renames:
            raise failure
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_until_it_fails)
    with pytest.raises((CanfieldError, KeyboardInterrupt)):
        replace_files(report, {"a": "new", "c": "new"}, ours=["a", "b"])
    assert contents(report) == dict.fromkeys(["a", "b", "notes"], "old")
