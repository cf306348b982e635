import json
import pickle
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from canfield_agents import load_agent
from canfield_agents.runs import Point, read_history
from canfield_env import CanfieldError, load_deals
from canfield_env.wrappers import MaskInObservation
from canfield_train import ValidationCallback, evaluate, make_sb3_env

SMALL = {"n_steps": 16, "batch_size": 64, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}}
EXTRACTOR = """
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

class Net(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16)
        self.layer = nn.Linear(space.shape[0], 16)

    def forward(self, observations):
        return self.layer(observations).relu()
"""

pytestmark = pytest.mark.usefixtures("command")


class Killed(BaseCallback):
    def _on_step(self):
        if self.num_timesteps > 130:
            raise KeyboardInterrupt
        return True


def make_env(seed=None, **options):
    """Validation takes most of these tests' time, and the games of `strict` are short."""
    return make_sb3_env(4, seed=seed, **{"encoding": "moves", "rules": "strict"} | options)


def make_model(wrapper=lambda env: env, seed=None, model_options=(), **options):
    env = wrapper(make_env(seed, **options))
    return MaskablePPO("MlpPolicy", env, **SMALL | dict(model_options))


def steps_of(folder):
    return [point.steps for point in read_history(folder).curve]


def assert_plays_as_validated(player, **options):
    result = evaluate(player, split="validation", games=20, **options)
    assert result.win_rate == read_history("run").best.win_rate
    return result


@pytest.mark.slow
def test_the_folder_is_a_run_whose_model_knows_its_game():
    callback = ValidationCallback("run", every=64, games=20)
    assert callback.latest is None
    make_model().learn(128, callback)
    assert steps_of("run") == [64, 128, 128] and read_history("run").finished
    assert callback.latest.win_rate == read_history("run").curve[-1].win_rate
    for player in ("run", "run/best.zip"):
        assert assert_plays_as_validated(player).rules.name == "strict"
    assert sorted(path.name for path in Path("run").iterdir()) == ["best.zip", "run.json"]


@pytest.mark.parametrize("reset", [True, False])
def test_several_calls_of_learn_are_one_run(reset):
    model, callback = make_model(), ValidationCallback("run", every=96, games=2)
    for _ in range(3):
        model.learn(64, callback, reset_num_timesteps=reset)
    assert steps_of("run") == [64, 96, 128, 192, 192]
    assert read_history("run").config["steps"] == 192


@pytest.mark.slow
def test_a_killed_job_goes_on(command):
    first = ValidationCallback("run", every=64, games=8)
    with pytest.raises(KeyboardInterrupt):
        make_model().learn(256, [first, Killed()])
    assert not read_history("run").finished
    assert "run (unfinished run)" in command("compare", "run", "--games=1").out
    history = read_history("run")
    history.curve[0] = Point(64, 0, win_rate=1.0)
    history.write(Path("run"))
    best = Path("run/best.zip").read_bytes()

    with pytest.raises(CanfieldError, match="with rules = 'classic'"):
        make_model(rules="classic").learn(64, ValidationCallback("run", 64, 8, resume=True))
    model = MaskablePPO.load("run/best.zip", make_env())
    model.learn(128, ValidationCallback("run", 64, 8, resume=True), reset_num_timesteps=False)
    assert steps_of("run") == [64, 128, 192, 256, 256] and read_history("run").finished
    assert Path("run/best.zip").read_bytes() == best
    with pytest.raises(CanfieldError, match="already holds a run"):
        make_model().learn(64, first)


@pytest.mark.parametrize("resume", [False, True])
def test_it_claims_its_folder_and_replaces_no_file_of_the_users(resume):
    held = ValidationCallback("run", games=2, resume=resume)
    with pytest.raises(CanfieldError, match="another run is writing"):
        ValidationCallback("run", resume=resume)
    make_model().learn(64, held)
    with pytest.raises(CanfieldError, match="already holds a run: go on with resume=True"):
        ValidationCallback("run")
    Path("mine").mkdir()
    Path("mine/best.zip").write_text("my own")
    with pytest.raises(CanfieldError, match=r"best\.zip was not written by"):
        ValidationCallback("mine", resume=resume)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["my own"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normalised", "stacked", "recurrent"])
def test_the_folder_plays_behind_the_wrappers_of_the_training(kind):
    def stack(env):
        return VecFrameStack(env, 2)

    if kind == "recurrent":
        wrappers, env = (
            {"env_wrapper": MaskInObservation},
            gym.make("CanfieldMoves-v0", rules="strict"),
        )
        options = SMALL | {"batch_size": 16, "policy_kwargs": {"lstm_hidden_size": 8}}
        model = RecurrentPPO("MultiInputLstmPolicy", MaskInObservation(env), **options)
    elif kind == "stacked":
        wrappers, model = {"vec_env_wrapper": stack}, make_model(lambda e: stack(VecNormalize(e)))
    else:
        wrappers, model = {}, make_model(VecNormalize)
    callback = ValidationCallback("run", games=20, **wrappers)
    model.learn(16, callback)
    for given in ({}, wrappers):
        result = assert_plays_as_validated("run", **given)
        assert np.array_equal(result.outcomes, callback.latest.outcomes)
        assert result.masked_actions == callback.latest.masked_actions


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"wrapper": lambda env: VecFrameStack(env, 2)}, "give them as env_wrapper"),
        ({"wrapper": VecNormalize, "encoding": "cards"}, "stored as bytes"),
        ({"rules": ["standard", "strict"]}, "say which"),
    ],
)
def test_a_model_that_cannot_be_scored_is_refused_before_it_learns(options, cause):
    model = make_model(**options)
    with pytest.raises(CanfieldError, match=cause):
        model.learn(10**6, ValidationCallback("run"))
    assert model.num_timesteps == 0 and not Path("run").exists()


@pytest.mark.slow
def test_only_true_repeats_are_averaged(command, monkeypatch):
    monkeypatch.setattr("canfield_train.compare.plots.render_plots", lambda _: {})
    differences = {
        "repeat-1": {},
        "repeat-2": {},
        "deals": {"deals": load_deals("train", 5)},
        "reward": {"reward": "win"},
        "stall-limit": {"stall_limit": 9},
        "truncated": {"max_episode_steps": 9},
        "wrapper": {"wrapper": lambda env: VecNormalize(env, norm_obs=False)},
        "gamma": {"model_options": {"gamma": 0.5}},
        "steps": {},
    }
    for seed, (name, options) in enumerate(differences.items()):
        model = make_model(seed=seed, **options)
        model.learn(128 if name == "steps" else 64, ValidationCallback(name, games=1))
    assert command("compare", *differences, "--games=1", "--out=report").status == 0
    groups = json.loads(Path("report/comparison.json").read_text())["across_seeds"]
    assert [group["runs"] for group in groups] == [["repeat-1", "repeat-2"]]


def test_a_run_keeps_the_source_of_its_network(monkeypatch):
    results = {}
    for name in ("relu", "sigmoid"):
        Path("my_extractor.py").write_text(EXTRACTOR.replace("relu", name))
        monkeypatch.delitem(sys.modules, "my_extractor", raising=False)
        options = {"features_extractor_class": __import__("my_extractor").Net, "net_arch": []}
        callback = ValidationCallback(name, games=20)
        make_model(model_options={"policy_kwargs": options, "seed": 0}).learn(64, callback)
        results[name] = callback.latest.outcomes
    assert not np.array_equal(*results.values())
    assert read_history("relu").experiment != read_history("sigmoid").experiment
    Path("my_extractor.py").unlink()
    assert np.array_equal(evaluate("relu", split="validation", games=20).outcomes, results["relu"])


def test_a_second_model_is_refused_unless_it_has_the_weights_of_the_first():
    model, callback = make_model(seed=0), ValidationCallback("run", games=2)
    model.learn(64, callback).save("saved")
    with pytest.raises(CanfieldError, match="curve of another model"):
        make_model(seed=1).learn(64, callback)
    MaskablePPO.load("saved", model.get_env()).learn(64, callback)
    assert steps_of("run") == [64, 128]


@pytest.mark.slow
def test_the_folder_holds_a_whole_run_at_every_instant(monkeypatch):
    """A copy is taken before each rename or removal, as a kill would have left the folder."""
    instants = []

    def copying_first(change):
        def changed(path, *args, **kwargs):
            if Path(path).parent.name == "run":
                instants.append(shutil.copytree("run", f"instant-{len(instants)}"))
            return change(path, *args, **kwargs)

        return changed

    model, callback = make_model(VecNormalize), ValidationCallback("run", every=64, games=2)
    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        model.learn(128, callback)

    with_model = [folder for folder in instants if Path(folder, "best.zip").exists()]
    assert len(with_model) > 3 and with_model == instants[-len(with_model) :]
    for folder in with_model:
        steps = MaskablePPO.load(Path(folder, "best.zip")).num_timesteps
        statistics = pickle.loads(load_agent(folder).player.wrappers.statistics)
        assert statistics.obs_rms.count == pytest.approx(steps + 4, abs=0.1)  # 4 are of the reset
        with pytest.raises(CanfieldError, match="already holds a run"):
            ValidationCallback(folder)
    first = with_model[0]
    assert steps_of(first) == []  # run.json lags behind the model
    make_model(VecNormalize).learn(64, ValidationCallback(first, games=2, resume=True))
    assert steps_of(first) == [64, 128]
