import re

from canfield_train.benchmark import speed
from canfield_train.cli import main


def test_it_prints_a_rate_for_each_run(capsys, monkeypatch):
    monkeypatch.setattr(speed, "SINGLE_STEPS", 100)
    monkeypatch.setattr(speed, "VECTOR_STEPS", 10)
    assert main(["speed", "--envs", "4", "--repeats", "1", "--rules", "casino"]) == 0
    rows = re.findall(
        r"^(\S.*?) +[1-9][\d,]* +[\d,]+ to [\d,]+ +[\d.]+x$", capsys.readouterr().out, re.MULTILINE
    )
    ours = [
        "CanfieldMoves-v0",
        "rules=casino",
        "stock=press",
        "copy=False",
        "with work between",
        "limit: only writing",
        *["threads=1", "threads=2"] * 2,
    ]
    assert rows == ["Canfield-v0", "CartPole-v1"] * 2 + ours


def test_too_large_a_batch_is_refused(capsys):
    assert main(["speed", "--envs", "999999999"]) == 1
    assert "--envs must be" in capsys.readouterr().err
