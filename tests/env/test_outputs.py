import errno
import fcntl
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from canfield_env import CanfieldError, io
from canfield_env.game.records import AGENT_RECORDS, SOLVER_RECORDS
from canfield_env.io import (
    append_output,
    atomic_writer,
    claim_file,
    claim_folder,
    claim_new_folder,
    names_in,
    open_output,
    resumable_output,
    write_atomically,
)
from processes import ROOT, run


def failing_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(io, "_HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(io, "_RETRY_PAUSES", (0, 0))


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
    claim_folder(tmp_path).release()


KILLED = """
import fcntl, os, socket, sys
from canfield_env import io
def flock(*_): raise OSError(524, "Unknown error 524")
fcntl.flock, socket.gethostname, io._LEASE_SECONDS = flock, lambda: "another-node", 0.6
held = io.claim_folder(sys.argv[1])
os._exit(0)
"""


@pytest.mark.slow
def test_the_marker_of_a_job_killed_on_another_node_expires(tmp_path, monkeypatch):
    run(sys.executable, "-c", KILLED, tmp_path)
    assert "another-node" in "".join(contents(tmp_path).values())
    monkeypatch.setattr(fcntl, "flock", failing_with(524))
    monkeypatch.setattr(io, "_LEASE_SECONDS", 0.6)
    with claim_folder(tmp_path):
        write_atomically(tmp_path / "kept", "yes")
    assert contents(tmp_path) == {"kept": "yes"}


def test_those_who_start_together_get_a_folder_each(tmp_path, monkeypatch):
    (tmp_path / "quick-7").mkdir()
    assert claim_new_folder(tmp_path, "quick").path.name == "quick-8"
    monkeypatch.setattr(io, "highest_number", lambda *_: 8)  # all look before any has made one
    with ThreadPoolExecutor(4) as threads:
        claims = list(threads.map(claim_new_folder, [tmp_path] * 4, ["quick"] * 4))
    assert {claim.path.name for claim in claims} == {f"quick-{n}" for n in range(9, 13)}


def test_a_file_keeps_its_mode_where_it_can(tmp_path, monkeypatch):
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


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    write_atomically(tmp_path / "file", "old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(tmp_path / "file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"file": "old"}


def test_two_writers_at_once_each_leave_a_whole_file(tmp_path):
    file = tmp_path / "file"
    with atomic_writer(file) as first:
        first.write(b"first")
        write_atomically(file, "second")
        assert file.read_text() == "second"
    assert contents(tmp_path) == {"file": "first"}


def test_a_link_is_kept_and_its_target_replaced(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_text() == "new"


@pytest.mark.parametrize("claims_the_folder", [False, True])
def test_a_claim_removes_the_draft_of_a_killed_writer(tmp_path, claims_the_folder):
    killed = atomic_writer(tmp_path / "games[1]")
    killed.__enter__().close()
    assert len(contents(tmp_path)) == 1 and names_in(tmp_path) == set()
    (claim_folder(tmp_path) if claims_the_folder else claim_file(tmp_path / "games[1]")).release()
    assert contents(tmp_path) == {}


OPENERS = [open_output, append_output, resumable_output]
AGENTS, SOLVERS, PERSONS = (
    (ROOT / f"tests/release/0.2.0/{name}.jsonl").read_bytes() for name in ("eval", "solve", "play")
)
NOT_AGENTS_RECORDS = {
    "notes": b"my notes",
    "a heading": b"# my notes\n",
    "blank lines": b"\n\n",
    "weights": (ROOT / "tests/release/0.2.0/run/best.safetensors").read_bytes(),
    "other JSON": b'{"agent": "mine"}\n',
    "the solver's": SOLVERS,
    "a person's": PERSONS,
    "a person's at the end": AGENTS + PERSONS,
    "a person's after a cut line": AGENTS[:50] + b"\n" + PERSONS,
    "a person's, renamed": PERSONS.replace(b'"person"', b'"Ann"'),
    "a person's in UTF-16": PERSONS.decode().encode("utf-16"),
    "a person's with old Mac line ends": PERSONS.replace(b"\n", b"\r") * 2,
    "a person's on one line": PERSONS.replace(b"\n", b"") * 2,
}


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("content", NOT_AGENTS_RECORDS.values(), ids=NOT_AGENTS_RECORDS)
def test_a_file_of_another_kind_is_refused_before_any_work(tmp_path, opener, content):
    out = tmp_path / "out"
    out.write_bytes(content)
    with pytest.raises(CanfieldError, match="out exists and is not"):
        opener(out, AGENT_RECORDS).__enter__()
    assert out.read_bytes() == content and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(
    ("kind", "content"),
    [
        (AGENT_RECORDS, b""),
        (AGENT_RECORDS, AGENTS),
        (AGENT_RECORDS, AGENTS.replace(b"\n", b"\r\n\r\n")),
        (SOLVER_RECORDS, SOLVERS),
        (SOLVER_RECORDS, SOLVERS + SOLVERS[:50]),
        (SOLVER_RECORDS, SOLVERS[:5]),
    ],
    ids=range(6),
)
def test_a_file_of_the_same_kind_is_written_by_one_at_a_time(tmp_path, opener, kind, content):
    out = tmp_path / "out"
    out.write_bytes(content)
    with opener(out, kind) as file:
        file.write(b"new")
        with pytest.raises(CanfieldError, match="another run is writing"):
            opener(out, kind).__enter__()
    assert out.read_bytes() == content * (opener is append_output) + b"new"
    assert list(tmp_path.iterdir()) == [out]


def test_a_resumable_output_keeps_its_draft_until_it_is_whole(tmp_path):
    out = tmp_path / "out"
    for written, kept in [(b"", []), (b"one\n", [tmp_path / ".out.partial"])]:
        with pytest.raises(KeyboardInterrupt), resumable_output(out, AGENT_RECORDS) as file:
            file.write(written)
            raise KeyboardInterrupt
        assert list(tmp_path.iterdir()) == kept
    with resumable_output(out, AGENT_RECORDS) as file:
        file.write(b"two\n")
    assert contents(tmp_path) == {"out": "one\ntwo\n"}


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_descriptor_that_the_shell_redirected_is_appended_to(tmp_path, opener, mode):
    (tmp_path / "logs").mkdir()
    with (tmp_path / "logs" / "all").open(mode, buffering=0) as redirected:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{redirected.fileno()}")
        redirected.write(b"before, ")
        with opener(tmp_path / "stdout", AGENT_RECORDS) as file:
            file.write(b"records")
        redirected.write(b", after")
    assert contents(tmp_path / "logs") == {"all": "before, records, after"}


@pytest.mark.parametrize("opener", OPENERS)
def test_a_pipe_gets_the_output_and_a_folder_is_refused(tmp_path, opener):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with opener(tmp_path / "pipe", AGENT_RECORDS) as file:
        file.write(b"records")
    assert os.read(reader, 100) == b"records" and os.listdir(tmp_path) == ["pipe"]  # noqa: PTH208
    os.close(reader)
    with pytest.raises(CanfieldError, match="Is a directory"):
        opener(tmp_path, AGENT_RECORDS).__enter__()
