"""No command loses games that were played, and an evaluation that was stopped goes on."""

import errno
import io
import json
import os
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from canfield_env import load_deals
from canfield_env.io import claim_file, claim_folder
from canfield_train.cli import main
from processes import ROOT

# It counts its chunks in a file, and is stopped as by Ctrl-C where the file `stop` says.
COUNTING = """
import pathlib

class Agent:
    view, stock, batch_size = "memory", "reach", 2

    def act(self, turn):
        if turn.steps.max() == 0:
            with open("chunks", "a") as file:
                file.write("x")
            stop = pathlib.Path("stop")
            if stop.exists() and pathlib.Path("chunks").read_text() == stop.read_text():
                stop.unlink()
                raise KeyboardInterrupt
        return turn.masks.argmax(axis=1)
"""


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("canfield_train.compare.plots.render_plots", lambda _: {})


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def chunks_played():
    count = len(Path("chunks").read_text())
    Path("chunks").unlink()
    return count


@pytest.fixture
def stopped(command):
    """Run a command, and stop it in its fifth chunk."""
    Path("counting.py").write_text(COUNTING)

    def run_and_stop(*words):
        Path("stop").write_text("x" * 5)
        assert (command(*words).status, chunks_played()) == (130, 5)

    return run_and_stop


@pytest.mark.parametrize("words", [["eval", "greedy"], ["solve", "--workers=1"]])
def test_a_persons_games_and_a_file_in_use_are_left_alone(command, words):
    shutil.copy(ROOT / "tests/release/0.1.0/play.jsonl", "mine.jsonl")
    before = Path("mine.jsonl").read_bytes()
    assert command(*words, "--games=1", "--out=mine.jsonl").status == 1
    assert Path("mine.jsonl").read_bytes() == before
    with claim_file("busy.jsonl"):
        assert "another run is writing" in command(*words, "--games=1", "--out=busy.jsonl").err
    assert [path.name for path in Path().iterdir()] == ["mine.jsonl"]


@pytest.mark.parametrize("words", [["eval", "greedy"], ["solve", "--workers=1"]])
@pytest.mark.parametrize("name", ["run/best.safetensors", "recipe.toml", "run/run.json"])
def test_a_file_of_another_kind_is_left_alone(command, words, name):
    shutil.copy(ROOT / "tests/release/0.2.0" / name, "out")
    before = files_in(".")
    ran = command(*words, "--games=1", "--out=out")
    assert ran.status == 1 and "out exists and is not" in ran.err
    assert files_in(".") == before


def test_an_agent_and_the_solver_each_replace_only_their_own_records(command):
    for words in (["eval", "greedy", "--out=agent"], ["solve", "--workers=1", "--out=solver"]):
        assert command(*words, "--games=1").status == command(*words, "--games=2").status == 0
    before = files_in(".")
    assert command("eval", "greedy", "--games=1", "--out=solver").status == 1
    assert command("solve", "--workers=1", "--games=1", "--out=agent").status == 1
    assert files_in(".") == before and before["agent"].count(b"\n") == 2


@pytest.mark.parametrize("words", [["eval", "first"], ["solve", "--workers=1"]])
def test_records_for_stdout_are_appended_where_the_shell_sends_it(words, tmp_path, capfd):
    (tmp_path / "all.jsonl").write_text('{"earlier": 1}\n')
    with (tmp_path / "all.jsonl").open("a") as file, redirect_stdout(file):
        captured = os.dup(1)
        os.dup2(file.fileno(), 1)  # as `>> all.jsonl` does
        try:
            os.write(2, b"an earlier line\n")
            assert main([*words, "--games=2", "--out=/dev/stdout"]) == 0
        finally:
            os.dup2(captured, 1)
            os.close(captured)
    files, errors = files_in(tmp_path), capfd.readouterr().err
    earlier, *records = map(json.loads, files["all.jsonl"].splitlines())
    assert earlier == {"earlier": 1} and [each["deal"] for each in records] == load_deals("test", 2)
    assert errors.startswith("an earlier line\n") and '"deal"' not in errors
    assert files.keys() == {"all.jsonl"}


def test_eval_goes_on_to_the_same_bytes_and_leaves_nothing_hidden(command, stopped):
    words = "eval", "counting.py:Agent", "--games=12", "--out=games.jsonl"
    stopped(*words)
    assert not Path("games.jsonl").exists()
    ran = command(*words, "--resume")
    assert (ran.status, chunks_played()) == (0, 2) and "going on after 8 games" in ran.err
    assert command(*words[:-1], "--out=whole.jsonl").status == 0
    assert Path("games.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert list(Path().glob(".*")) == []


def test_without_resume_it_starts_afresh(command, stopped):
    words = ["eval", "counting.py:Agent", "--games=12", "--out=games.jsonl"]
    stopped(*words)
    assert (command(*words).status, chunks_played()) == (0, 6)
    assert "nothing to resume" in command(*words, "--resume").err
    for name in ("eval", "compare"):
        assert "give --out" in command(name, "greedy", "--games=1", "--resume").err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("--rules=strict", "other rules"),
        ("--seed=1", "another seed"),
        ("--split=validation", "other deals"),
        (None, "another version of the agent's files"),
    ],
)
def test_another_evaluation_is_not_resumed_and_nothing_is_lost(command, stopped, change, cause):
    words = ["eval", "counting.py:Agent", "--games=12", "--out=games.jsonl", "--resume"]
    stopped(*words)
    Path("counting.py").write_text(COUNTING + "# tuned\n" * (change is None))
    ran = command(*words, *filter(None, [change]))
    assert ran.status == 1 and cause in ran.err
    Path("counting.py").write_text(COUNTING)
    assert (command(*words).status, chunks_played()) == (0, 2)


def test_compare_keeps_its_finished_entries(command, stopped, no_plots):
    shutil.copy("counting.py", "second.py")
    words = "compare", "counting.py:Agent", "second.py:Agent", "--games=8", "--out=report"
    stopped(*words)
    assert (command(*words, "--resume").status, chunks_played()) == (0, 4)
    assert list(Path("report").glob(".*")) == []
    stopped(*words)
    assert (command(*words).status, chunks_played()) == (0, 4 + 4)


def test_compare_checks_every_entry_before_it_plays(command, stopped):
    Path("faulty.py").write_text(COUNTING.replace('"reach", 2', '"reach", 0'))
    ran = command("compare", "counting.py:Agent", "faulty.py:Agent", "--games=2")
    assert "faulty.py:Agent: batch_size" in ran.err and not Path("chunks").exists()


def test_a_folder_holds_one_report_and_keeps_what_is_not_ours(command, monkeypatch):
    monkeypatch.setattr("canfield_train.compare.plots._saved", lambda *_: b"a plot")
    command("compare", "greedy", "ppo", "--games=2", "--out=report")
    assert Path("report/pairs.csv").exists() and Path("report/learning-curves.png").exists()
    Path("report/notes.txt").touch()
    command("compare", "greedy", "--games=2", "--out=report")
    names = {path.name for path in Path("report").iterdir()}
    assert {"notes.txt", "win-rates.png"} <= names
    assert not names & {"pairs.csv", "learning-curves.png"}


@pytest.mark.parametrize("has_report", [False, True])
@pytest.mark.parametrize("name", ["seeds.csv", "comparison.md", "comparison.json", "budget.png"])
def test_a_users_file_with_the_name_of_one_of_ours_stays(command, no_plots, name, has_report):
    Path("report").mkdir()
    if has_report:
        command("compare", "greedy", "--games=2", "--out=report")
    Path("report", name).write_text("my own")
    before = files_in("report")
    ran = command("compare", "tips", "--games=2", "--out=report")
    assert ran.status == 1 and "was not written by this command" in ran.err
    assert files_in("report") == before


def test_a_report_is_replaced_whole_or_not_at_all_and_by_one_command(
    command, no_plots, monkeypatch
):
    command("compare", "greedy", "tips", "--games=2", "--out=report")
    before, synced = files_in("report"), []
    with claim_folder("report"):
        assert "another run is writing" in command("compare", "tips", "--out=report").err

    def fill_up(_):
        synced.append(True)
        if len(synced) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "No space left" in command("compare", "tips", "--games=2", "--out=report").err
    assert before.items() <= files_in("report").items()


def test_files_that_were_joined_count_each_deal_once(command):
    command("eval", "greedy", "--games=20", "--out=once.jsonl")
    Path("joined.jsonl").write_text(Path("once.jsonl").read_text() * 4)
    result = json.loads(command("eval", "greedy", "--deals=joined.jsonl", "--json").out)
    assert (result["games"], result["repeated"]) == (20, 60)
    for words in (["compare", "joined.jsonl"], ["solve", "--deals=joined.jsonl", "--workers=1"]):
        assert "60 repeats of a deal not counted" in command(*words).out


def test_a_noisy_agent_and_a_narrow_encoding_spoil_no_output(tmp_path, monkeypatch, capfd):
    noise = "print('hm'); __import__('os').write(1, b'!')"
    (tmp_path / "игрок.py").write_text(COUNTING.replace("return turn", f"{noise}; return turn"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    words = ["eval", "игрок.py:Agent", "--games=2"]
    assert main([*words, "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["agent"] == "игрок.py:Agent"
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as terminal:
        assert main(words) == 0
    assert rb"\u0438" in terminal.buffer.getvalue()
