"""`canfield solve`: its records, and taking them up again after a stop."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest

from canfield_env.deals import split_deals
from canfield_env.game.game import replay
from canfield_train.cli import main
from processes import CANFIELD, PATIENCE

GAMES = 40


def solve(*flags):
    """Return the command's words. Each flag and its value take the place of the usual one."""
    usual = {"--rules": "published", "--max-nodes": "3000", "--workers": "1"}
    chosen = usual | dict(zip(flags[::2], flags[1::2], strict=True))
    return ["solve", *(f"{flag}={value}" for flag, value in chosen.items())]


def solve_into(path, *more):
    return main(solve("--games", GAMES, "--out", path, *more))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The file of a run that nothing disturbed."""
    path = tmp_path_factory.mktemp("solve") / "whole.jsonl"
    assert solve_into(path) == 0
    return path.read_bytes()


@pytest.fixture
def start(tmp_path):
    """Starts the command as a process, and returns once it has written a record."""
    processes, out = [], tmp_path / "out.jsonl"

    def started(*words):
        command = [*CANFIELD, *words, "--out", str(out)]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        deadline = time.monotonic() + PATIENCE
        while not (out.exists() and out.stat().st_size):
            assert processes[-1].poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return processes[-1], out

    yield started
    for process in processes:
        process.kill()
        process.communicate()


def test_there_is_one_record_a_deal_and_the_wins_replay(whole):
    records = [json.loads(line) for line in whole.splitlines()]
    assert [record["deal"] for record in records] == list(split_deals("test", GAMES))
    assert {record["verdict"] for record in records} == {"won", "lost", "unknown"}
    for record in records:
        assert (record["format"], record["rules"]) == (1, "published")
        game = replay(record["deal"], record["rules"], record["moves"])
        assert game.won == record["won"] == (record["verdict"] == "won")


def test_the_summary_counts_resumed_deals_too(whole, tmp_path, capsys):
    (tmp_path / "out.jsonl").write_bytes(whole)
    assert solve_into(tmp_path / "out.jsonl") == 0
    printed = capsys.readouterr().out
    assert int(re.search(r"^won +(\d+)", printed, re.MULTILINE)[1]) == whole.count(b'"won": true')
    assert "95% interval" in printed


@pytest.mark.parametrize(
    ("cpus", "gigabytes", "flags", "workers"),
    [
        (2, 500, [], 2),
        (64, 4, [], 4),
        (64, 4, ["--max-nodes", "100"], 13),
        (64, 0, [], 1),
        (2, 0, ["--workers", "5"], 5),
    ],
)
def test_the_workers_fit_the_cpus_and_the_memory(monkeypatch, cpus, gigabytes, flags, workers):
    def local_map(count):
        raise SystemExit(count)

    monkeypatch.setattr("canfield_train.benchmark.solve.available_cpus", lambda: cpus)
    monkeypatch.setattr(
        "canfield_train.benchmark.solve.available_memory", lambda: gigabytes * 10**9
    )
    monkeypatch.setattr("canfield_train.benchmark.solve.local_map", local_map)
    with pytest.raises(SystemExit) as stop:
        main(["solve", "--games", "100", *flags])
    assert stop.value.code == workers


@pytest.mark.slow
def test_more_workers_write_the_same_file(whole, tmp_path):
    assert solve_into(tmp_path / "out.jsonl", "--workers", "2") == 0
    assert (tmp_path / "out.jsonl").read_bytes() == whole


def test_a_file_cut_anywhere_is_completed(whole, tmp_path):
    path, line_end = tmp_path / "out.jsonl", whole.index(b"\n", len(whole) // 2)
    for size in (0, 5, 100, line_end - 1, line_end, line_end + 1, line_end + 9, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert solve_into(path) == 0
        assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("spoil", "more", "cause"),
    [
        (lambda whole: whole, ["--rules", "strict"], "the rules are published"),
        (lambda whole: whole, ["--max-nodes", "4000"], "--max-nodes 3000 --memory 1000"),
        (lambda whole: whole, ["--games", "10"], "line 11: the file holds more deals"),
        (lambda whole: whole.partition(b"\n")[2], [], "line 1: this is another deal"),
        (lambda whole: whole.replace(b"verdict", b"remark"), [], "not a file of the solver's"),
        (lambda whole: whole.replace(b'"lost"', b'"dull"'), [], "the solver did not write"),
        (lambda whole: whole[:100] + b"\n" + whole, [], "not a file of the solver's"),
        (lambda whole: b"my notes", [], "not a file of the solver's"),
        (lambda whole: whole.partition(b"\n")[0], ["--rules", "strict"], "the rules are"),
    ],
)
def test_the_file_of_anything_else_is_left_alone(whole, tmp_path, capsys, spoil, more, cause):
    path = tmp_path / "out.jsonl"
    path.write_bytes(spoil(whole))
    assert solve_into(path, *more) == 1
    assert cause in capsys.readouterr().err
    assert path.read_bytes() == spoil(whole)


@pytest.mark.parametrize("kind", ["deals", "records"])
def test_the_deals_file_is_not_written_over(kind, whole, tmp_path):
    path = tmp_path / "deals"
    content = whole if kind == "records" else "\n".join(split_deals("test", 3)).encode()
    path.write_bytes(content)
    assert main(solve("--max-nodes", 9, "--deals", path, "--out", path)) == 1
    assert path.read_bytes() == content


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="has no /dev/stdout")
def test_records_on_stdout_are_appended_and_the_table_goes_to_stderr(whole, tmp_path):
    path, first = tmp_path / "all.jsonl", whole[: whole.index(b"\n") + 1]
    path.write_bytes(first)
    with path.open("ab") as out:
        words = [*CANFIELD, *solve(), "--games=1", "--out=/dev/stdout"]
        done = subprocess.run(words, stdout=out, stderr=subprocess.PIPE, check=True)
    assert path.read_bytes() == first * 2 and b"95% interval" in done.stderr


@pytest.mark.slow
def test_a_killed_run_resumes_and_a_live_one_keeps_its_file(whole, start, capsys):
    process, out = start(*solve(), "--games", "100000")
    assert solve_into(out) == 1
    assert "another run is writing" in capsys.readouterr().err
    process.kill()
    process.wait()
    games = max(out.read_bytes().count(b"\n") + 20, GAMES)
    assert solve_into(out, "--games", str(games)) == 0
    assert out.read_bytes().startswith(whole)
    assert [json.loads(line)["deal"] for line in out.open()] == list(split_deals("test", games))


@pytest.mark.slow
def test_ctrl_c_stops_a_run_and_leaves_whole_records(start):
    process, out = start("solve", "--rules", "strict", "--workers", "1", "--max-nodes", "10000000")
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=PATIENCE)
    said = [line for line in errors.splitlines() if "compiling" not in line]
    assert (process.returncode, said) == (130, ["canfield: interrupted"])
    assert all(json.loads(line)["rules"] == "strict" for line in out.read_text().splitlines())
