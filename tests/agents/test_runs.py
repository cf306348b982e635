"""A run's history, and which runs repeat one experiment."""

import json

import pytest
from msgspec.structs import replace

from canfield_agents.runs import History, Point, read_history
from processes import ROOT

CONFIG = {"seed": 0, "steps": 100, "threads": 1, "stall_limit": 16, "policy": "/a/net.py:Net"}
RUN = History(
    CONFIG,
    steps=128,
    started_from={"sha256": "1"},
    sessions=[{"from_step": 0, "planned_steps": 100}],
    source={"net": {"file": "/a/net.py", "text": "ReLU"}},
)


def test_a_run_is_finished_once_it_has_taken_its_steps():
    assert RUN.finished and not replace(RUN, steps=99).finished


@pytest.mark.parametrize(
    "changes",
    [
        {"config": CONFIG | {"seed": 1, "env_seed": 2, "threads": 2, "save_seconds": 1}},
        {"config": CONFIG | {"policy": "/b/net.py:Net", "start_from": "the/same/weights"}},
        {"sessions": [*RUN.sessions, {"from_step": 64, "planned_steps": 100, "threads": 2}]},
        {"source": {"net": {"file": "/b/net.py", "text": "ReLU"}}},
        {"config": CONFIG | {"solver_weight": [0.0], "deals": "any", "control_variate": False}},
    ],
)
def test_true_repeats_are_one_experiment(changes):
    assert replace(RUN, **changes).experiment == RUN.experiment


@pytest.mark.parametrize(
    "changes",
    [
        {"config": CONFIG | {"steps": 128}},
        {"config": CONFIG | {"stall_limit": 17}},
        {"config": CONFIG | {"reward": "win"}},
        {"config": CONFIG | {"deals": "train:100"}},
        {"config": CONFIG | {"policy": "/a/net.py:Other"}},
        {"started_from": {"sha256": "2"}},
        {
            "sessions": [
                {"from_step": 0, "planned_steps": 64},
                {"from_step": 64, "planned_steps": 100},
            ]
        },
        {"source": {"net": {"file": "/a/net.py", "text": "Sigmoid"}}},
    ],
)
def test_any_other_change_makes_another(changes):
    assert replace(RUN, **changes).experiment != RUN.experiment


STORED = [*ROOT.glob("tests/release/*/*/run.json"), *ROOT.glob("agents/**/weights/*.json")]


@pytest.mark.parametrize("path", STORED, ids=lambda path: "/".join(path.parts[-3:]))
def test_a_stored_history_is_read_whole(path):
    assert json.loads(path.read_text()).items() <= read_history(path).to_json().items()


def test_a_point_of_the_curve_unpacks():
    steps, seconds, win_rate = Point(1, 2.0, 0.5)
    assert (steps, seconds, win_rate) == (1, 2.0, 0.5)
