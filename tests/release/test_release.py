"""The two promises: what a release stored still opens, and what it offered is still there."""

import io
import json
import pickle
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import processes
from canfield_agents import MaskedLstmPolicy
from canfield_env import Game, Rules, __version__
from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard, ValidationCallback, evaluate, make_sb3_env
from canfield_train.cli import main
from release import surface

HERE = Path(__file__).parent
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in HERE.glob("*/expected.json")}
RELEASES = sorted(EXPECTED)
NEWEST = EXPECTED[RELEASES[-1]]

BREAKS: set[str] = set()
"""All that has broken since the newest pinned release, in the forms `Result.errors`,
`evaluate(seed)` and `solve --threads`. Empty it when you pin the next one."""

every_release = pytest.mark.parametrize("release", RELEASES)


def cases_of(key):
    return [(release, case) for release in RELEASES for case in EXPECTED[release].get(key, ())]


@pytest.fixture
def stored(tmp_path, monkeypatch, release):
    """Work in a copy of the release's files."""
    monkeypatch.chdir(shutil.copytree(HERE / release, tmp_path / "files"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))  # where trust is listed
    monkeypatch.setattr("sys.path", [*sys.path])
    yield HERE / release
    for module in (HERE / release).glob("*.py"):  # two releases have a module of one name
        sys.modules.pop(module.stem, None)


def lines_of(path):
    return Path(path).read_text().splitlines()


def assert_same_games(old_path, new_path):
    """A new record has its own version, and may have more keys."""
    for old, new in zip(lines_of(old_path), lines_of(new_path), strict=True):
        assert (json.loads(old) | {"version": __version__}).items() <= json.loads(new).items()


@pytest.mark.gymnasium
@pytest.mark.parametrize("case", NEWEST["episodes"])
def test_spaces_and_episodes_are_the_same_to_the_byte(case):
    env_id, options = case.split()[0], surface.OPTIONS[case.split()[1]]
    digests = {each["episodes"][case] for each in EXPECTED.values() if case in each["episodes"]}
    assert digests == {surface.episodes_digest(env_id, options)}
    assert surface.spaces_digest(env_id, options) == NEWEST["spaces"][case]


def broken_names(before, now):
    """Name what a program that used the names `before` can no longer use, as `BREAKS` does."""
    for name, was in before.items():
        short = name.split(".", 1)[1]
        if name not in now or (isinstance(was, int) and now[name] != was):
            yield short
        elif isinstance(was, list):
            yield from (f"{short}({each})" for each in broken_parameters(was, now[name] or []))


def broken_parameters(before, now):
    """Name the parameters that are gone, moved, have another default, or are newly required."""
    for index, (name, kind, _) in enumerate(before):
        candidates = now[index : index + 1] if kind.startswith("POSITIONAL") else now
        if before[index] not in candidates:
            yield name
    known = {name for name, _, _ in before}
    for name, kind, default in now:
        if name not in known and default == "required" and not kind.startswith("VAR"):
            yield name


def test_every_kind_of_break_is_found():
    a, b = (["a", "POSITIONAL_OR_KEYWORD", "required"], ["b", "POSITIONAL_OR_KEYWORD", "0"])
    optional, required = ["c", "KEYWORD_ONLY", "None"], ["c", "KEYWORD_ONLY", "required"]
    cases = {
        "gone": (None, None),
        "Row.TOP": (6, 7),
        "swapped": ([a, b], [b, a]),
        "default": ([a, b], [a, [*b[:2], "1"]]),
        "stricter": ([a], [a, required]),
        "grown": ([a], [a, b, optional]),
    }
    before = {f"package.{name}": was for name, (was, _) in cases.items()}
    now = {f"package.{name}": now for name, (_, now) in cases.items() if name != "gone"}
    expected = ["gone", "Row.TOP", "swapped(a)", "swapped(b)", "default(b)", "stricter(c)"]
    assert list(broken_names(before, now)) == expected


def test_names_and_flags_break_only_as_listed():
    found = set(broken_names(NEWEST["names"], surface.public_names()))
    for command, flags in NEWEST["flags"].items():
        changed = flags.items() - surface.flags_of(command).items()
        found |= {f"{command} {flag}" for flag, _ in changed}
    assert found == BREAKS


def test_the_changelog_names_each_break_above_the_last_pinned_release():
    changelog = (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8")
    since, heading, _ = changelog.partition(f"\n## {RELEASES[-1]}\n")
    assert heading
    assert {name for name in BREAKS if f"`{name}`" not in since} == set()


@pytest.mark.parametrize(
    "path",
    [
        "canfield_agents.network.module:CardNetwork",
        "canfield_env.envs.encodings.card_features:CardRow",
        "canfield_env.envs.encodings.card_features:Global",
        "canfield_env.envs.encodings.extras:ExtraGlobal",
        "canfield_env.envs.encodings.move_features:MoveGlobal",
        "canfield_env.envs.encodings.move_features:MoveRow",
    ],
)
def test_classes_that_a_scripts_network_uses_unpickle_by_their_old_paths(path):
    """SB3 saves a network that a script defines with the path of each class that it uses."""
    module, name = path.split(":")
    package = import_module(module.partition(".")[0])
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is getattr(package, name)


@pytest.mark.parametrize(("release", "agent"), cases_of("cards_home"))
def test_agents_bring_as_many_cards_home_as_they_did(stored, release, agent):
    game = {"rules": "standard"} if agent.endswith(".zip") else {}  # which these did not record
    result = evaluate(agent, games=20, deterministic=True, trust=True, **game)
    assert (result.errors, result.illegal_moves) == (0, 0)
    assert result.mean_cards_home == pytest.approx(EXPECTED[release]["cards_home"][agent], abs=0.5)


@pytest.mark.parametrize(("release", "agent"), cases_of("cards_home_by_game"))
def test_agents_play_each_game_as_they_did(stored, release, agent):
    for module in Path().glob("*.py"):  # a run keeps the source of its network
        if agent != "wrapped-run":  # but not that of its wrappers
            module.unlink()
    options = EXPECTED[release]["evaluate_options"].get(agent, {})
    result = evaluate(agent, games=20, deterministic=True, trust=True, **options)
    same = result.per_game["cards_home"] == EXPECTED[release]["cards_home_by_game"][agent]
    assert result.errors == 0
    assert same.sum() >= 19  # another CPU's rounding may break a near tie the other way


PRINT_THE_REFUSED = """
import sys
from canfield_agents import load_agent
from canfield_env import CanfieldError

for agent in sys.argv[1:]:
    try:
        load_agent(agent, rules="standard")
    except CanfieldError as error:
        assert "--trust" in str(error), error
        print(agent)
"""


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[2:])
def test_only_the_runs_that_hold_code_need_trust(stored, release):
    """In a new process, since this one remembers what other tests have trusted."""
    for module in Path().glob("*.py"):  # source that is the user's own file needs no trust
        module.unlink()
    agents = EXPECTED[release]["cards_home_by_game"]
    refused = processes.run(sys.executable, "-c", PRINT_THE_REFUSED, *agents).stdout.split()
    assert refused == ["own-run", "state-run", "callback-run", "wrapped-run", "lstm-run"]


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
    flags = ["--out", run, "--resume", "--trust", f"--set=steps={steps}", "--set=final_games=1"]
    assert main(["train", *recipe, *flags]) == 0
    after, new = json.loads(Path(run, "run.json").read_text()), load_file(weights)
    assert (after["steps"], after["curve"][:-1]) == (steps, before["curve"])
    changed = {key for key, was in before["config"].items() if after["config"].get(key, was) != was}
    assert changed <= {
        "steps",
        "final_games",
        "start_from",
        "policy",
    }  # the last two name files and weights
    assert new["state.optimizer.0.step"] > old["state.optimizer.0.step"] > 0
    for name in (name for name in old if not name.startswith("state.")):
        np.testing.assert_allclose(new[name], old[name], atol=0.1)


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert_same_games("eval.jsonl", "again.jsonl")


@every_release
def test_solve_extends_its_records(stored):
    assert main(["solve", "--games", "4", "--workers", "1", "--out", "solve.jsonl"]) == 0
    assert lines_of("solve.jsonl")[:-1] == lines_of(stored / "solve.jsonl")


@pytest.mark.parametrize("release", RELEASES[1:])
def test_play_goes_on_with_an_unfinished_game(release, tmp_path, monkeypatch):
    before = lines_of(shutil.copy(HERE / release / "play.jsonl", tmp_path))
    monkeypatch.setattr("sys.stdin", io.StringIO("d\nq\n"))
    assert main(["play", "--terminal", f"--records={tmp_path}/play.jsonl", "--against=greedy"]) == 0
    *others, last = lines_of(tmp_path / "play.jsonl")
    assert others == before[:-1]
    assert json.loads(last)["moves"] == [*json.loads(before[-1])["moves"], "draw"]


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_report_is_replaced_whole(stored):
    assert main(["compare", "eval.jsonl", "--out", "old-report"]) == 0
    assert not Path("old-report/pairs.csv").exists()


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_callbacks_run_goes_on(stored):
    before = json.loads(Path("callback-run/run.json").read_text())["curve"]
    env = make_sb3_env(4, seed=0, encoding="moves", rules="strict")
    callback = ValidationCallback("callback-run", games=10, resume=True)
    MaskablePPO.load("callback-run/best.zip", env).learn(64, callback, reset_num_timesteps=False)
    *kept, added = json.loads(Path("callback-run/run.json").read_text())["curve"]
    assert (kept, added["steps"]) == (before, 256 + 64)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_callbacks_run_with_wrappers_goes_on(stored, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    from my_sb3 import flatten, stack

    before = json.loads(Path("wrapped-run/run.json").read_text())["curve"]
    env = stack(make_vec_env("CanfieldMoves-v0", 4, 0, wrapper_class=flatten))
    env = VecNormalize.load("wrapped-run/best_vecnormalize.pkl", env)
    wrappers = {"env_wrapper": flatten, "vec_env_wrapper": stack}
    callback = ValidationCallback("wrapped-run", games=10, resume=True, **wrappers)
    MaskablePPO.load("wrapped-run/best.zip", env).learn(64, callback, reset_num_timesteps=False)
    *kept, added = json.loads(Path("wrapped-run/run.json").read_text())["curve"]
    assert (kept, added["steps"]) == (before, 256 + 64)


@pytest.mark.parametrize("release", RELEASES[2:])
def test_an_lstm_model_and_its_policy_load_and_keep_to_the_mask(stored):
    env = MaskInObservation(gym.make("CanfieldMoves-v0", view="table"))
    observation, info = env.reset(seed=1)
    model = RecurrentPPO.load("lstm-run/best.zip", env)
    for player in (model, MaskedLstmPolicy.load("lstm-policy.pth")):
        actions = [player.predict(observation)[0] for _ in range(20)]
        assert info["action_mask"][actions].all()


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_finished_sweep_is_kept_and_its_seeds_are_averaged(stored):
    runs = sorted(map(str, Path("sweep").glob("seed-*")))
    again = ["sweep", f"{runs[0]}/config.toml", "--seeds=0-1", "--workers=1", "--out=sweep"]
    assert main([*again, "--resume"]) == 0
    for run in runs:
        weights = Path(run, "best.safetensors")
        assert weights.read_bytes() == (stored / weights).read_bytes()
    assert main(["compare", *runs, "--games=5", "--out=report"]) == 0
    assert (len(runs), len(lines_of("report/seeds.csv"))) == (2, 2)  # a header and one method


@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_scorecards_records_are_compared(stored):
    assert main(["compare", "scorecard.jsonl", "--out", "report"]) == 0
    [result] = json.loads(Path("report/comparison.json").read_text())["results"]
    assert (result["agent"], result["rules"], result["games"]) == ("mine", "casino", 3)


@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_scorecard_saves_the_same_records(stored):
    surface.play_first_actions(card := Scorecard("CanfieldCasino-v0", split="validation", games=3))
    card.save("again.jsonl", name="mine")
    assert_same_games("scorecard.jsonl", "again.jsonl")


@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_games_gif_is_replaced(stored):
    assert main(["replay", "play.jsonl", "--last", "--gif=game.gif", "--width=400"]) == 0
    assert Image.open(io.BytesIO(Path("game.gif").read_bytes())).width == 400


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
