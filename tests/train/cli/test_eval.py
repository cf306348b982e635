import json
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from canfield_env import __version__
from canfield_env.deals import split_deals
from processes import CANFIELD, ROOT

(DEAL,) = split_deals("test", 1)
OLD_RECORDS = (ROOT / "tests/release/0.1.0/eval.jsonl").read_text()
OWN_AGENT = """
class First:
    view, stock = "table", "press"
    def act(self, turn):
        return turn.masks.argmax(axis=1)

instance = First()
def make(): return First()
def broken(): return 1 / 0
def hollow(): return 5
def failing(): return lambda observations, masks: masks[99]
def quitting(): return lambda observations, masks: exit(0)
"""


def test_eval_prints_the_terms_and_the_quoted_figures(command):
    ran = command("eval", "greedy", "--games", "20")
    row = next(line for line in ran.out.splitlines() if line.startswith("greedy"))
    assert row.split()[:2] == ["greedy", "20"]
    assert "rules standard, view memory, stock reach" in " ".join(ran.out.split())
    assert max(map(len, ran.out.splitlines())) <= 80
    assert "people, 1 in 14 (quoted)" in ran.out
    assert (ran.status, ran.err) == (0, "")


def test_the_version_and_the_games_other_name(command):
    assert command("--version")[:2] == (0, f"canfield-env {__version__}\n")
    ran = command("eval", "greedy", "--games=1", "--rules=Demon", "--json")
    assert json.loads(ran.out)["rules"] == "standard"


def test_records_name_a_preset_even_from_a_file_and_repeat_exactly(command):
    Path("rules.toml").write_text("worry_back = false\nbuild_on_base = false\n")
    for out in ("a.jsonl", "new/b.jsonl"):
        command("eval", "random", "--games", "3", "--rules", "rules.toml", "--out", out)
    assert Path("a.jsonl").read_bytes() == Path("new/b.jsonl").read_bytes()
    assert json.loads(Path("a.jsonl").read_text().splitlines()[0])["rules"] == "published"


@pytest.mark.parametrize("name", ["mine:First", "mine:make", "mine:instance", "mine.py:make"])
def test_a_users_agent_is_found_in_the_current_folder(command, name):
    Path("mine.py").write_text(OWN_AGENT)
    result = json.loads(command("eval", name, "--games", "2", "--json").out)
    sys.modules.pop("mine", None)
    assert (result["agent"], result["view"], result["errors"]) == (name, "table", 0)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gredy", "Did you mean 'greedy'"),
        ("runs/absent", "no such file or folder"),
        ("absent.zip", "no such file or folder"),
        ("absent:make", "No module named 'absent'"),
        ("mine.py", "as in mine.py:First"),
        ("mine.py:absent", "has no absent"),
        ("mine.py:broken", "ZeroDivisionError"),
        ("mine.py:hollow", "an agent needs"),
        ("mine.py:failing --games 2", "the agent failed: IndexError: index 99"),
        ("mine.py:quitting --games 2", "the agent failed: SystemExit"),
        ("standard-3", "Did you mean 'standard'"),
        ("greedy --env-wrapper mine.py:make", "wrappers are for a model"),
        ("greedy --env-wrapper mine.py", "write file.py:name"),
        ("greedy --view tabel", "Did you mean 'table'"),
        ("greedy --view table --stock reach", "needs a view with memory"),
        ("greedy --rules stict", "Did you mean 'strict'"),
        ("greedy --rules strict --rules published", "--rules is given twice"),
        ("greedy --games 0", "whole number"),
        ("greedy --workers 5000", "from 1 to 1,024"),
        ("greedy --deals mine.py", "mine.py, line 3"),
    ],
)
def test_bad_input_names_the_cause_and_keeps_the_old_records(command, words, message):
    Path("mine.py").write_text(OWN_AGENT)
    Path("old.jsonl").write_text(OLD_RECORDS)
    ran = command("eval", *words.split(), "--out", "old.jsonl")
    assert ran.status != 0
    assert message in ran.err
    assert (ran.out, Path("old.jsonl").read_text()) == ("", OLD_RECORDS)
    assert list(Path().glob(".*")) == []


def test_an_exception_can_lose_the_game_instead(command):
    Path("mine.py").write_text(OWN_AGENT)
    ran = command("eval", "mine.py:failing", "--games=3", "--on-error=lose", "--json")
    assert json.loads(ran.out)["errors"] == 3 and "3 games lost to an error" in ran.err


@pytest.mark.parametrize(
    "words",
    [
        "greedy --deals deals.txt --out link.txt",
        "greedy --deals old.jsonl --out old.jsonl",
        "greedy --rules rules.toml --out ./rules.toml",
        "mine:make --out mine.py",
        "greedy --out notes.txt",
        "greedy --out run/best.safetensors",
    ],
)
def test_it_replaces_no_input_and_no_file_of_another_kind(command, words):
    Path("run").mkdir()
    files = {"deals.txt": DEAL, "rules.toml": "worry_back = false", "mine.py": OWN_AGENT}
    files |= {"run/best.safetensors": "weights", "notes.txt": "notes", "old.jsonl": OLD_RECORDS}
    for name, text in files.items():
        Path(name).write_text(text)
    Path("link.txt").symlink_to("deals.txt")
    assert "write to another file" in command("eval", *words.split()).err
    sys.modules.pop("mine", None)
    assert {name: Path(name).read_text() for name in files} == files


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_records_go_to_a_redirected_stdout_and_nothing_else_is_touched(tmp_path):
    records, log = tmp_path / "all.jsonl", tmp_path / "err.log"
    records.write_text(OLD_RECORDS)
    log.write_text("earlier\n")
    with records.open("a") as stdout, log.open("a") as stderr:
        words = *CANFIELD, "eval", "random", "--games=2", "--out=/dev/stdout"
        subprocess.run(words, stdout=stdout, stderr=stderr, cwd=tmp_path, check=True)
    added = records.read_text().removeprefix(OLD_RECORDS).splitlines()
    assert [json.loads(line)["agent"] for line in added] == ["random"] * 2
    assert log.read_text().startswith("earlier\n") and "win rate" in log.read_text()
    assert sorted(tmp_path.iterdir()) == [records, log]


STOPPED = """
class Agent:
    view, stock, batch_size, chunks = "memory", "reach", 2, 0
    def act(self, turn):
        self.chunks += turn.steps.max() == 0
        if self.chunks > 2:
            raise KeyboardInterrupt
        return turn.masks.argmax(axis=1)
"""


@pytest.mark.parametrize("out", [[], ["--out=games.jsonl"]])
def test_ctrl_c_prints_the_first_games_as_partial_and_says_how_to_go_on(command, out):
    Path("stopped.py").write_text(STOPPED)
    ran = command("eval", "stopped.py:Agent", "--games=10", "--json", *out)
    result = json.loads(ran.out)
    assert (ran.status, result["games"], result["partial"]) == (130, 4, True)
    assert "--resume" in ran.err and ("give --out" in ran.err) == (not out)
    assert "partial" in command("eval", "stopped.py:Agent", "--games=10", *out).out.lower()
    assert not Path("games.jsonl").exists()


def test_a_missing_extra_is_named_with_a_command_that_works_in_a_clone(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "canfield_train.compare.plots", raising=False)
    ran = command("compare", "greedy", "--games", "2", "--out", "report")
    assert ran.status == 1
    assert 'pip install ".[plot]"' in ran.err
    assert Path("report/comparison.csv").exists()


SLEEPER = """
import os, pathlib, time

class Sleeper:
    view, stock, batch_size = "memory", "reach", 1
    def act(self, turn):
        pathlib.Path(f"{os.getpid()}.started").touch()
        time.sleep(600)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_workers_end_with_the_command_and_old_records_stay(tmp_path, name):
    stop = signal.Signals[name]
    (tmp_path / "sleeper.py").write_text(SLEEPER)
    (tmp_path / "old.jsonl").write_text(OLD_RECORDS)
    words = "-m canfield_train eval sleeper:Sleeper --games 1 --workers 2 --out old.jsonl"
    process = subprocess.Popen(
        [sys.executable, *words.split()], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    )
    while process.poll() is None and not list(tmp_path.glob("*.started")):
        time.sleep(0.1)
    process.send_signal(stop)
    _, err = process.communicate(timeout=120)  # the workers hold this pipe too
    assert process.returncode in (128 + stop, -stop)
    assert "Traceback" not in err
    assert (tmp_path / "old.jsonl").read_text() == OLD_RECORDS


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_status_names_the_signal_though_a_library_raises_anew(command, monkeypatch, stop):
    def wait_as_ray_does(_):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(stop)
        raise KeyboardInterrupt

    monkeypatch.setattr("canfield_train.cli.eval.run", wait_as_ray_does)
    ran = command("eval", "random")
    assert (ran.status, ran.err) == (128 + stop, "canfield: interrupted\n")
