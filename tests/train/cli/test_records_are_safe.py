"""No command loses games that were played, and an evaluation that was stopped goes on."""

import json
import os
import shutil
from pathlib import Path

import pytest

from canfield_env.outputs import locked
from processes import CANFIELD, ROOT, run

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
    with locked("busy.jsonl"):
        assert "another run is writing" in command(*words, "--games=1", "--out=busy.jsonl").err
    assert [path.name for path in Path().iterdir()] == ["mine.jsonl"]


def test_eval_goes_on_to_the_same_bytes_and_leaves_nothing_hidden(command, stopped):
    words = "eval", "counting.py:Agent", "--games=12", "--out=games.jsonl"
    stopped(*words)
    assert not Path("games.jsonl").exists()
    assert command(*words).status == 0
    assert chunks_played() == 3  # the first again, as a check, and the last two
    assert command(*words[:-1], "--out=whole.jsonl").status == 0
    assert Path("games.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert list(Path().glob(".*")) == []


@pytest.mark.parametrize("change", ["--rules=strict", "--seed=1", "the source"])
def test_it_starts_afresh_if_the_agent_or_the_terms_have_changed(command, stopped, change):
    words = ["eval", "counting.py:Agent", "--games=12", "--out=games.jsonl"]
    stopped(*words)
    if change == "the source":
        Path("counting.py").write_text(COUNTING + "# tuned\n")
    else:
        words.append(change)
    assert (command(*words).status, chunks_played()) == (0, 6)


def test_compare_keeps_its_finished_entries(command, stopped):
    shutil.copy("counting.py", "second.py")
    words = "compare", "counting.py:Agent", "second.py:Agent", "--games=8"
    stopped(*words)
    assert (command(*words).status, chunks_played()) == (0, 1 + 4)
    assert (command(*words).status, chunks_played()) == (0, 4 + 4)


def test_compare_checks_every_entry_before_it_plays(command, stopped):
    Path("faulty.py").write_text(COUNTING.replace('"reach", 2', '"reach", 0'))
    ran = command("compare", "counting.py:Agent", "faulty.py:Agent", "--games=2")
    assert "faulty.py:Agent: batch_size" in ran.err and not Path("chunks").exists()


def test_a_folder_holds_one_report_and_keeps_what_is_not_ours(command):
    command("compare", "greedy", "ppo", "--games=2", "--out=report")
    assert Path("report/pairs.csv").exists() and Path("report/learning-curves.png").exists()
    Path("report/notes.txt").touch()
    command("compare", "greedy", "--games=2", "--out=report")
    names = {path.name for path in Path("report").iterdir()}
    assert {"notes.txt", "win-rates.png"} <= names
    assert not names & {"pairs.csv", "learning-curves.png"}


def test_files_that_were_joined_count_each_deal_once(command):
    command("eval", "greedy", "--games=20", "--out=once.jsonl")
    Path("joined.jsonl").write_text(Path("once.jsonl").read_text() * 4)
    result = json.loads(command("eval", "greedy", "--deals=joined.jsonl", "--json").out)
    assert (result["games"], result["repeated"]) == (20, 60)
    for words in (["compare", "joined.jsonl"], ["solve", "--deals=joined.jsonl", "--workers=1"]):
        assert "60 repeats of a deal not counted" in command(*words).out


def test_a_noisy_agent_and_a_narrow_terminal_spoil_no_output(tmp_path):
    noisy = COUNTING.replace(
        "return turn", "print('hm'); __import__('os').write(1, b'!'); return turn"
    )
    (tmp_path / "игрок.py").write_text(noisy)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    words = *CANFIELD, "eval", "игрок.py:Agent", "--games=2"
    assert json.loads(run(*words, "--json", **options).stdout)["agent"] == "игрок.py:Agent"
    assert r"\u0438" in run(*words, **options).stdout
