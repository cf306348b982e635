"""The shipped verdicts of the test deals."""

import json
import runpy
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

import canfield_train
from canfield_env import CanfieldError, Game, Rules
from canfield_env.deals import SUITE_SIZE, SUITE_VERSION, split_deals
from canfield_env.rules import PRESETS
from canfield_env.solver.solving import Solver
from canfield_train.benchmark.solve import SolveChunk
from canfield_train.benchmark.verdicts import FOLDER, suite_verdicts
from processes import ROOT

MOST_UNKNOWN = {"classic": 0.02, "casino": 0.04, "superior": 0.04, "rainfall": 0.09}


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_the_solver_still_gives_the_shipped_verdicts(preset):
    shipped, solver = suite_verdicts(PRESETS[preset]), Solver(5000)
    assert len(shipped) == SUITE_SIZE
    assert shipped.count("unknown") < SUITE_SIZE * MOST_UNKNOWN.get(preset, 0.01)
    sample = islice(zip(split_deals("test"), shipped, strict=True), 0, None, 200)
    pairs = [(verdict, solver.decide(Game(deal, preset))) for deal, verdict in sample]
    decided = [(then, now) for then, now in pairs if now != "unknown"]
    assert len(decided) > 50
    assert all(then == now for then, now in decided)


@pytest.mark.parametrize(
    ("harder", "easier"),
    [
        ("published-whole", "published"),
        ("published", "standard"),
        ("strict", "standard"),
        ("published-whole", "strict"),
        ("published-whole", "classic"),
        ("classic", "standard"),
        ("classic", "superior"),
        ("standard", "draw-one"),
        ("rainfall", "draw-one"),
        ("casino", "rainfall"),
    ],
)
def test_no_deal_is_won_under_harder_rules_and_lost_under_easier(harder, easier):
    pairs = set(zip(suite_verdicts(PRESETS[harder]), suite_verdicts(PRESETS[easier]), strict=True))
    assert ("won", "lost") not in pairs
    assert ("lost", "won") in pairs


def test_house_rules_have_none():
    assert suite_verdicts(Rules(auto_fill=False)) is None


def test_they_are_of_the_current_suite():
    stored = [json.loads((FOLDER / f"{preset}.json").read_bytes()) for preset in PRESETS]
    assert {(each["format"], each["suite"]) for each in stored} == {(1, SUITE_VERSION)}


def test_verdicts_are_stored_and_read_back(tmp_path, monkeypatch):
    store_verdicts = runpy.run_path(str(ROOT / "scripts/store_verdicts.py"))["store_verdicts"]
    monkeypatch.setattr("canfield_train.benchmark.verdicts.FOLDER", tmp_path)
    records = SolveChunk(PRESETS["strict"], 500, 1)(list(split_deals("test", 21)))
    path = tmp_path / "records.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    store_verdicts(path, tmp_path, 21)
    verdicts = suite_verdicts.__wrapped__(PRESETS["strict"])  # without the cache
    assert verdicts == tuple(record["verdict"] for record in records)
    assert set(verdicts) == {"won", "lost", "unknown"}
    with pytest.raises(CanfieldError, match="must hold 22 deals"):
        store_verdicts(path, tmp_path, 22)


@pytest.mark.slow
def test_they_are_read_from_a_package_in_a_zip(tmp_path):
    package = Path(canfield_train.__file__).parent
    archive = shutil.make_archive(tmp_path / "package", "zip", package.parent, package.name)
    program = (
        f"import sys; sys.path.insert(0, {archive!r}); from canfield_env import Rules;"
        "from canfield_train.benchmark import verdicts;"
        "print(verdicts.__file__, len(verdicts.suite_verdicts(Rules())))"
    )
    file, deals = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert file.startswith(archive)
    assert int(deals) == SUITE_SIZE
