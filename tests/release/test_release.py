"""The two promises: what a release stored still opens, and what it offered is still there."""

import io
import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sb3_contrib import MaskablePPO

from canfield_env import Game, Rules
from canfield_train import ValidationCallback, evaluate, make_sb3_env
from canfield_train.cli import main
from release import surface

HERE = Path(__file__).parent
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in HERE.glob("*/expected.json")}
RELEASES = sorted(EXPECTED)
NEWEST = EXPECTED[RELEASES[-1]]

every_release = pytest.mark.parametrize("release", RELEASES)


def cases_of(key):
    return [(release, case) for release in RELEASES for case in EXPECTED[release][key]]


@pytest.fixture
def stored(tmp_path, monkeypatch, release):
    """Work in a copy of the release's files."""
    monkeypatch.chdir(shutil.copytree(HERE / release, tmp_path / "files"))
    return HERE / release


def lines_of(path):
    return Path(path).read_text().splitlines()


@pytest.mark.gymnasium
@pytest.mark.parametrize("case", NEWEST["episodes"])
def test_episodes_are_the_same_to_the_byte(case):
    env_id, options = case.split()
    digests = {each["episodes"][case] for each in EXPECTED.values() if case in each["episodes"]}
    assert digests == {surface.episodes_digest(env_id, surface.OPTIONS[options])}


def is_announced(name):
    """A break is allowed only with its upgrade step."""
    return f"`{name}`" in (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8")


def test_public_names_keep_their_arguments():
    now = surface.public_names()
    gone = NEWEST["names"].keys() - now.keys()
    assert [name for name in gone if not is_announced(name.split(".", 1)[1])] == []
    for name, before in NEWEST["names"].items():
        if name in gone:
            continue
        if not isinstance(before, list):
            assert before is None or now[name] == before, name
            continue
        positional = [each for each in before if each[1].startswith("POSITIONAL")]
        assert now[name][: len(positional)] == positional, name
        changed = [each[0] for each in before if each not in now[name]]
        assert all(map(is_announced, changed)), name
        required = [each for each in now[name] if each[2] == "required" and each not in before]
        assert required == [], name


@pytest.mark.parametrize("command", NEWEST["flags"])
def test_commands_keep_their_flags(command):
    changed = NEWEST["flags"][command].items() - surface.flags_of(command).items()
    assert all(is_announced(f"{command} {flag}") for flag, _ in changed)


@pytest.mark.parametrize(("release", "agent"), cases_of("cards_home"))
def test_agents_play_as_they_did(stored, release, agent):
    game = {"rules": "standard"} if agent.endswith(".zip") else {}  # which these did not record
    result = evaluate(agent, games=20, deterministic=True, **game)
    assert (result.errors, result.illegal_moves) == (0, 0)
    assert result.mean_cards_home == pytest.approx(EXPECTED[release]["cards_home"][agent], abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "run", "recipe"),
    [
        ("0.1.0", "run", ["quick"]),
        *(
            (release, path.parent.name, [])
            for release in RELEASES
            for path in sorted((HERE / release).glob("*/last.safetensors"))
        ),
    ],
)
def test_a_run_that_was_stopped_goes_on(stored, run, recipe):
    before, weights = json.loads(Path(run, "run.json").read_text()), f"{run}/last.safetensors"
    old = load_file(weights)
    steps = before["steps"] + 128
    assert main(["train", *recipe, "--out", run, "--resume", f"--set=steps={steps}"]) == 0
    after, new = json.loads(Path(run, "run.json").read_text()), load_file(weights)
    assert (after["steps"], after["curve"][:-1]) == (steps, before["curve"])
    changed = {key for key, was in before["config"].items() if after["config"].get(key, was) != was}
    assert changed <= {"steps", "start_from", "policy"}  # the last two name files and weights
    assert new["state.optimizer.0.step"] > old["state.optimizer.0.step"] > 0
    for name in (name for name in old if not name.startswith("state.")):
        np.testing.assert_allclose(new[name], old[name], atol=0.1)


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_recipe_with_house_rules_trains_from_stored_weights(stored):
    settings = ["--set=steps=64", "--set=start_from=run/best.safetensors"]
    assert main(["train", "recipe.toml", "--out", "new", *settings]) == 0
    config = json.loads(Path("new/run.json").read_text())["config"]
    began = json.loads(Path("run/run.json").read_text())["config"]
    changed = {key for key, was in began.items() if config.get(key, was) != was}
    assert changed == {"steps", "start_from"}
    deal = json.loads(lines_of("eval.jsonl")[0])["deal"]
    assert Game(deal, "house-rules.toml").rules == Rules(build_on_base=False)


@every_release
def test_an_sb3_model_loads_and_learns_on(stored, release):
    model = MaskablePPO.load("model.zip", make_sb3_env(8, seed=0))
    observation, info = gym.make("Canfield-v0").reset(seed=1)
    with torch.no_grad():
        value = model.policy(torch.tensor(observation[None]), True, info["action_mask"])[1]
    assert value.item() == pytest.approx(EXPECTED[release]["model_value"], abs=1e-5)
    assert model.learn(128, reset_num_timesteps=False).num_timesteps == 640


@every_release
def test_records_are_compared_whole(stored):
    assert main(["compare", "eval.jsonl", "solve.jsonl", "play.jsonl", "--out", "report"]) == 0
    results = json.loads(Path("report/comparison.json").read_text())["results"]
    assert [(each["agent"], each["games"]) for each in results] == [
        ("tips", 6),
        ("solver", 3),
        ("person with undo or help", 1),
        ("person", 1),
    ]
    assert results[0]["seconds_a_game"] > 0


@every_release
def test_eval_writes_the_same_records(stored):
    assert main(["eval", "tips", "--games", "6", "--out", "again.jsonl"]) == 0
    for old, new in zip(lines_of("eval.jsonl"), lines_of("again.jsonl"), strict=True):
        assert json.loads(old).items() <= json.loads(new).items()


@every_release
def test_solve_extends_its_records(stored):
    assert main(["solve", "--games", "4", "--workers", "1", "--out", "solve.jsonl"]) == 0
    assert lines_of("solve.jsonl")[:-1] == lines_of(stored / "solve.jsonl")


def test_play_goes_on_with_an_unfinished_game(tmp_path, monkeypatch):
    before = lines_of(shutil.copy(HERE / "0.2.0/play.jsonl", tmp_path))
    monkeypatch.setattr("sys.stdin", io.StringIO("d\nq\n"))
    assert main(["play", "--terminal", f"--records={tmp_path}/play.jsonl", "--against=greedy"]) == 0
    *others, last = lines_of(tmp_path / "play.jsonl")
    assert others == before[:-1]
    assert json.loads(last)["moves"] == [*json.loads(before[-1])["moves"], "draw"]


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_report_is_replaced_whole(stored):
    assert main(["compare", "eval.jsonl", "--out", "old-report"]) == 0
    assert not Path("old-report/pairs.csv").exists()


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_callbacks_run_goes_on(stored):
    before = json.loads(Path("callback-run/run.json").read_text())["curve"]
    env = make_sb3_env(4, seed=0, encoding="moves", rules="strict")
    callback = ValidationCallback("callback-run", games=10, resume=True)
    MaskablePPO.load("callback-run/best.zip", env).learn(64, callback, reset_num_timesteps=False)
    *kept, added = json.loads(Path("callback-run/run.json").read_text())["curve"]
    assert (kept, added["steps"]) == (before, 256 + 64)


@pytest.mark.parametrize("release", ["0.1.0"])
def test_play_adds_to_the_saved_games_and_reopens_none(stored, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("d\nq\n"))
    assert main(["play", "--terminal", "--records", "play.jsonl", "--against", "greedy"]) == 0
    assert lines_of("play.jsonl")[:-1] == lines_of(stored / "play.jsonl")


@pytest.mark.heavy
@pytest.mark.skipif(not find_spec("minari"), reason="needs the extra 'minari'")
@every_release
def test_a_data_set_loads_and_its_environment_repeats_it(stored, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").resolve()))
    dataset = minari.load_dataset("canfield/tips-v0")
    env = dataset.recover_environment()
    for episode, line in zip(dataset, lines_of("eval.jsonl"), strict=True):
        seen = [env.reset(options={"deal": json.loads(line)["deal"]})[0]]
        seen += [env.step(action)[0] for action in episode.actions]
        assert np.array_equal(seen, episode.observations)
