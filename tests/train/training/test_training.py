"""The parts of a run, and whole runs inside this process."""

import json
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from canfield_agents import CardNetwork, load_agent
from canfield_agents.network.weights import BEST, LAST, read_weights
from canfield_agents.runs import read_history
from canfield_env import CanfieldError, Global
from canfield_env.deals import split_deals
from canfield_env.envs.encodings.card_features import GLOBALS_AT
from canfield_env.envs.settings import Settings
from canfield_train import evaluate, make_sb3_env
from canfield_train.cli import main
from canfield_train.training.buffer import priority_sample
from canfield_train.training.env import TrainingEnv
from canfield_train.training.ppo import RecipePPO, scheduled
from canfield_train.training.recipe import load_recipe
from canfield_train.training.run import train
from canfield_train.training.run_folder import TRAINER, RunFolder
from canfield_train.training.trainer import tensorboard_logger
from processes import ROOT

TINY = {
    "steps": 256,
    "device": "cpu",
    "threads": 1,
    "envs": 4,
    "minibatch": 32,
    "layers": 1,
    "solver_weight": 0,
    "validate_every": 256,
    "validation_games": 1,
    "final_games": 10,
}
WITH_A_CURVE = TINY | {"validate_every": 64}
TINY_FLAGS = [f"--set={key}={value}" for key, value in TINY.items()]


def weights(folder, name=LAST):
    return np.concatenate([each.ravel() for each in read_weights(folder / name).tensors.values()])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(None, tmp_path_factory.mktemp("trained"), overrides=TINY).folder


@pytest.fixture
def run(trained, tmp_path):
    """A finished run of `TINY`, which a test may change."""
    return shutil.copytree(trained, tmp_path / "run")


def test_schedules_join_their_points():
    assert [scheduled((4, 4, 0), left) for left in (1, 0.5, 0.25, 0)] == [4, 4, 2, 0]
    assert scheduled((3,), 0.3) == 3


def test_subsampling_favours_large_advantages_and_has_no_bias():
    np.random.seed(0)
    sizes, totals, drawn = np.array([0, 0.1, 0.2, 0.3, 0.5, 1, 1, 9]), np.zeros(8), np.zeros(8)
    for _ in range(6000):
        kept, probs = priority_sample(sizes, 4)
        totals[kept] += sizes[kept] / probs
        drawn[kept] += 1
    np.testing.assert_allclose(totals / 6000, sizes, rtol=0.1)
    assert drawn[0] == 0 < drawn[1] < drawn[4] < drawn[7]


def after_a_rollout(**changes):
    model = RecipePPO(
        load_recipe(
            TINY
            | {
                "envs": 128,
                "steps": 4096,
                "minibatch": 64,
                "policy": "mlp",
                "encoding": "moves",
                "optimizer": "adam",
            }
            | changes
        )
    )
    model.learn_one_rollout()
    return model


def test_the_value_that_suits_a_subsample_suits_the_whole_rollout():
    rollout = after_a_rollout().rollout_buffer
    rollout.values[:] = 0
    rollout.advantages[:] = rollout.returns[:] = np.random.exponential(size=rollout.values.shape)
    value = torch.zeros((), requires_grad=True)
    for _ in range(5):  # Newton's steps, each on new samples
        batches = [batch for _ in range(20) for batch in rollout.minibatches(64)]
        loss = sum(batch.value_errors(value).sum() for batch in batches)
        (slope,) = torch.autograd.grad(loss, value, create_graph=True)
        value = (value - slope / torch.autograd.grad(slope, value)[0]).detach().requires_grad_()
        assert value.item() == pytest.approx(rollout.returns.mean(), rel=0.05)


def test_the_policy_gradient_of_a_subsample_is_that_of_the_whole_rollout():
    def direction(keep, updates):
        """The mean direction of the gradient of the logits' biases, on one fixed rollout."""
        changes = {"learning_rate": 0, "entropy_weight": 0, "value_weight": 0, "target_kl": 0}
        model = after_a_rollout(keep=keep, minibatch=2048 if keep == 1 else 512, **changes)
        rollout, total = model.rollout_buffer, 0
        # Large advantages are sampled more often, and here they go with one action.
        actions = rollout.actions[..., 0]
        rollout.advantages[:] = np.select([actions == 0, actions == 1], [1, -0.05], 0.05)
        for _ in range(updates):
            model.train()
            total += model.policy.action_net.bias.grad
        return total / total.norm()

    torch.testing.assert_close(direction(0.25, 40), direction(1, 1), atol=0.02, rtol=0)


def test_subsampling_logs_the_losses_of_the_whole_rollout():
    whole, part = (
        after_a_rollout(
            keep=keep, learning_rate=0, minibatch=256, epochs=epochs
        ).logger.name_to_value
        for keep, epochs in ((1, 1), (0.2, 8))
    )
    for name in ("train/value_loss", "train/entropy_loss"):
        assert part[name] == pytest.approx(whole[name], rel=0.1)


def test_with_every_step_kept_the_update_is_that_of_maskable_ppo(monkeypatch):
    changes = {"keep": 1, "epochs": 2, "minibatch": 500}
    ours = after_a_rollout(**changes)
    monkeypatch.setattr(RecipePPO, "train", MaskablePPO.train)
    stock = after_a_rollout(**changes)
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict())


@pytest.mark.parametrize("view", ["memory", "table"])
def test_skipping_forced_moves_plays_the_same_game_for_the_same_reward(view):
    plain = make_sb3_env(1, seed=5, view=view, stall_limit=20)
    skipping = TrainingEnv(Settings.choose(view=view, stall_limit=20), 1, True, step_cost=0.01)
    skipping.seed(5)
    skipping.progress_reward = 0.5
    assert np.array_equal(plain.reset(), skipping.reset())
    skipped = 0
    for _ in range(300):
        action = skipping.action_masks().argmax(axis=1)
        observations, rewards, ended, _ = skipping.step(action)
        expected = 0.0
        while True:
            seen, reward, over, (info,) = plain.step(action)
            stalled = info.get("terminal_observation", seen[0])[GLOBALS_AT + Global.STALL] > 0
            expected += (reward[0] + info["is_success"]) / 2 - 0.01 * stalled
            if over or plain.action_masks().sum() > 1:
                break
            action, skipped = plain.action_masks().argmax(axis=1), skipped + 1
        assert np.array_equal(observations, seen)
        assert (rewards[0], ended) == (pytest.approx(expected, abs=1e-6), over)
    assert skipped > 20


@pytest.mark.heavy
def test_the_quick_recipe_soon_beats_people(tmp_path):
    history = train(None, tmp_path, overrides={"steps": 24_000, "validation_games": 100})
    assert history.curve[-1].win_rate > 2 / 14


@pytest.mark.heavy
@pytest.mark.parametrize("seed", [1, 2])  # which stall without the recipe's slot_prior
def test_the_recipe_moves_beats_first_even_when_it_is_cut_short(tmp_path, seed):
    run = train("moves", tmp_path, overrides={"steps": 150_000, "seed": seed})
    assert run.curve[-1].win_rate > evaluate("first", split="validation", games=500).win_rate


@pytest.mark.heavy
def test_the_command_ends_with_the_comparison_and_is_safe_to_run_twice(
    unscored, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert main(["train", *TINY_FLAGS]) == 0
    printed = capsys.readouterr()
    for expected in ("validation deals", "95% interval", "quick-2", "random", "greedy", "1 in 14"):
        assert expected in printed.out
    assert "100%" in printed.err
    first, second = tmp_path / "runs/quick-1", tmp_path / "runs/quick-2"
    assert np.array_equal(weights(first), weights(second))
    assert main(["train", "--resume", "--set", "steps=512"]) == 0
    assert (read_history(first).steps, read_history(second).steps) == (256, 512)
    plans = [(each["from_step"], each["planned_steps"]) for each in read_history(second).sessions]
    assert plans == [(0, 256), (256, 512)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{}, {"policy": "mlp", "optimizer": "adam", "keep": 1, "rules": "strict"}]
)
def test_what_a_folder_holds(tmp_path, changes, request):
    history = train(
        None, tmp_path, overrides=WITH_A_CURVE | changes | {"seed": 7, "validation_games": 4}
    ).history
    assert read_history(tmp_path) == history
    assert [point.steps for point in history.curve] == [64, 128, 192, 256]
    assert history.config["seed"] == 7
    assert {"torch", "canfield-env", "python"} <= history.sessions[0]["versions"].keys()
    assert read_weights(tmp_path / BEST).about["steps"] == history.best.steps
    assert evaluate(tmp_path, deals=split_deals("validation", 4)).win_rate == history.best.win_rate
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("validation/win_rate")] == [64, 128, 192, 256]
    assert {"time/fps", "train/approx_kl"} <= set(events.Tags()["scalars"])

    request.getfixturevalue("unscored")
    train(tmp_path / "config.toml", again := tmp_path / "again", overrides={"validate_every": 256})
    assert np.array_equal(weights(again), weights(tmp_path))
    train(
        tmp_path / "config.toml",
        other := tmp_path / "other",
        overrides={"seed": 8, "validate_every": 256},
    )
    assert not np.array_equal(weights(other), weights(tmp_path))


def test_a_hook_sees_each_validation_and_can_stop_the_run(unscored, tmp_path):
    seen = []

    def hook(steps, win_rate):
        seen.append((steps, win_rate))
        return steps == 128

    run = train(WITH_A_CURVE, tmp_path / "parts", on_validation=hook)
    assert (run.steps, run.folder, run.history.finished) == (128, tmp_path / "parts", False)
    with pytest.raises(ZeroDivisionError):  # as Optuna prunes by raising
        train(WITH_A_CURVE, run, resume=True, on_validation=lambda *given: hook(*given) or 1 / 0)
    run = train(WITH_A_CURVE, run, resume=True, on_validation=hook)
    assert seen == [(point.steps, point.win_rate) for point in run.curve] and len(seen) == 4
    whole = train(WITH_A_CURVE, tmp_path / "whole")
    assert np.array_equal(weights(run.folder), weights(whole.folder))
    assert run.history.experiment == whole.history.experiment


def test_training_leaves_the_callers_random_streams_alone(tmp_path):
    def draws(between):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(5)
        between()
        return random.random(), np.random.random(), torch.rand(1).item()

    assert draws(lambda: train(TINY | {"steps": 64, "rules": "casino"}, tmp_path)) == draws(
        lambda: None
    )


def test_runs_that_start_at_once_get_a_folder_each(unscored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with RunFolder.new(Path("runs"), "quick") as first:
        second = train(overrides=TINY | {"steps": 64}).folder
    assert (first.path.name, second.name) == ("quick-1", "quick-2")
    assert not first.path.exists()


def test_a_run_can_start_from_another(unscored, trained, tmp_path):
    first = trained
    frozen = TINY | {"start_from": str(first), "learning_rate": 0, "rules": "strict", "seed": 1}
    history = train(None, second := tmp_path / "second", overrides=frozen).history
    assert np.array_equal(weights(second), weights(first, BEST))
    assert history.started_from["config"]["rules"] == "standard"
    assert load_agent(second).rules.name == "strict"
    with pytest.raises(CanfieldError, match="has layers = 1, but the config has 2"):
        train(None, tmp_path / "third", overrides=frozen | {"layers": 2})
    assert not (tmp_path / "third").exists()


@pytest.mark.slow
@pytest.mark.parametrize("had_them", [False, True])
def test_a_later_run_may_gain_the_plan_features_and_never_loses_them(unscored, tmp_path, had_them):
    train(None, first := tmp_path / "first", overrides=TINY | {"plan_features": had_them})
    later = TINY | {"start_from": str(first)} | ({} if had_them else {"plan_features": True})
    train(later, second := tmp_path / "second")
    history = train(later | {"steps": 512}, second, resume=True).history
    assert (history.steps, history.config["plan_features"]) == (512, True)
    assert CardNetwork.from_pretrained(second).plan_features


def test_nothing_is_overwritten(run, tmp_path):
    before = contents(tmp_path)
    for out, options, message in [
        (run, {"overrides": TINY}, "already holds a run"),
        (run, {"resume": True, "overrides": {"seed": 1}}, "seed = 1: it began with 0"),
        (tmp_path, {"overrides": TINY}, "not empty"),
        (tmp_path, {"recipe": TINY, "resume": True}, "not empty"),
        (run / "run.json", {"overrides": TINY}, "is a file"),
        (tmp_path / "typo", {"resume": True}, "no run to resume"),
        (tmp_path / "typo", {"resume": True, "overrides": {"steps": 4096}}, "no run to resume"),
    ]:
        with pytest.raises(CanfieldError, match=message):
            train(out=out, **options)
    with RunFolder(run, TRAINER, resume=True), pytest.raises(CanfieldError, match="another run"):
        train(None, run, resume=True)
    assert train(None, run, resume=True).steps == 256
    assert contents(tmp_path) == before


def test_a_lost_checkpoint_does_not_start_the_run_again_over_its_best_weights(run):
    (run / LAST).unlink()
    before = contents(run)
    with pytest.raises(CanfieldError, match=f"{LAST} is missing"):
        train(None, run, resume=True)
    assert contents(run) == before


def test_damaged_files_are_named(run):
    good = (run / BEST).read_bytes()
    for content, message in [
        (good[: len(good) // 2], "cut short"),
        (b"", "cut short"),
        (good[:-1] + bytes([good[-1] ^ 1]), "checksum"),
        (good.replace(b"standard", b"standart"), "checksum"),
        (good.replace(b'"canfield"', b'"somebody"'), "not those of `canfield train`"),
        (re.sub(rb'(\{\\"format\\": ?)\d', rb"\g<1>9", good, count=1), "upgrade"),
    ]:
        (run / BEST).write_bytes(content)
        with pytest.raises(CanfieldError, match=f"{BEST}.*{message}"):
            load_agent(run)
    (run / LAST).write_bytes(good)
    with pytest.raises(CanfieldError, match=f"{LAST}.*no checkpoint"):
        train(None, run, resume=True, overrides={"steps": 512})
    (run / "run.json").write_text(json.dumps({"format": 1, "config": {}}))
    with pytest.raises(CanfieldError, match=r"run\.json is not the history.*`steps`"):
        read_history(run)


def test_a_second_run_in_another_thread_is_refused_and_the_first_repeats_its_seed(
    unscored, tmp_path
):
    def start_another(*_):
        with ThreadPoolExecutor(1) as pool, pytest.raises(CanfieldError, match="a process of its"):
            pool.submit(train, TINY, tmp_path / "second").result()

    first = train(TINY | {"validate_every": 128}, tmp_path / "first", on_validation=start_another)
    with ThreadPoolExecutor(1) as pool:
        alone = pool.submit(train, TINY, tmp_path / "alone").result()
    assert np.array_equal(weights(first.folder), weights(alone.folder))
    assert not (tmp_path / "second").exists()


def test_the_steps_that_a_resumed_run_takes_again_show_once_in_its_logs(tmp_path):
    for first in (1, 2):
        with tensorboard_logger(tmp_path, first) as logger:
            for step in range(first, 4):
                logger.record("loss", first)
                logger.dump(step)
    shown = EventAccumulator(str(tmp_path)).Reload().Scalars("loss")
    assert [(each.step, each.value) for each in shown] == [(1, 1), (2, 2), (3, 2)]


@pytest.mark.slow
def test_a_run_of_an_earlier_release_and_its_repeat_are_one_experiment(unscored, tmp_path):
    old = ROOT / "tests/release/0.2.0/mlp-run"
    assert "solver_weight" not in read_history(old).config
    repeat = train(old / "config.toml", tmp_path, overrides={"seed": 1}, on_validation=lambda *_: 1)
    assert repeat.history.experiment == read_history(old).experiment


@pytest.mark.parametrize(
    ("win_rates", "best"),
    [
        ([0.5, 0.72, 0.7, 0.69], 3),  # the highest may be luck
        ([0.5, 0.7, 0.3, 0.4], 1),  # a collapse
        ([0.7, 0.67, 0.65, 0.62], 2),  # a slow decline, in which no one step is clear
        ([0, 0, 0, 0], 3),
    ],
)
def test_the_last_weights_play_unless_earlier_ones_are_clearly_better(
    tmp_path, score_as, win_rates, best
):
    score_as(iter(win_rates).__next__)
    recipe = TINY | {"validation_games": 500, "validate_every": 64, "steps": 256}
    train(recipe, tmp_path, on_validation=lambda steps, _: steps == 128)
    train(recipe, tmp_path, resume=True)
    steps = 64 * (best + 1)
    assert (
        read_history(tmp_path).best.steps == read_weights(tmp_path / BEST).about["steps"] == steps
    )
