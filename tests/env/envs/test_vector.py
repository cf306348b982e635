import copy
import multiprocessing
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from canfield_env import CanfieldError
from games import random_deal

pytestmark = pytest.mark.gymnasium


def assert_equal(ours, theirs):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in ours], [theirs[key] for key in ours]
    if isinstance(ours, list | tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for pair in zip(ours, theirs, strict=True):
            assert_equal(*pair)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


def mostly_legal(masks, rng):
    return (rng.random(masks.shape) * (masks + 0.3)).argmax(axis=1)


def run(envs, steps, seed=0):
    rng = np.random.default_rng(seed)
    return [envs.step(mostly_legal(envs.action_masks(), rng)) for _ in range(steps)]


def started(count=40, **settings):
    envs = gym.make_vec("Canfield-v0", count, **settings)
    envs.reset(seed=5)
    return envs


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Canfield-v0", {"stall_limit": 9, "render_mode": "ansi"}),
        ("Canfield-v0", {"view": "table", "stall_limit": 12, "max_episode_steps": 17}),
        ("CanfieldStrict-v0", {"view": "oracle", "reward": "win"}),
        ("CanfieldMoves-v0", {"rules": ["strict", "casino", {"draw": 2}], "stall_limit": 9}),
    ],
)
def test_the_batch_equals_sync_vector_env(mode, name, settings):
    ours = gym.make_vec(name, 5, autoreset_mode=mode, **settings)
    theirs = SyncVectorEnv([lambda: gym.make(name, **settings)] * 5, autoreset_mode=mode)
    assert not isinstance(ours, SyncVectorEnv)
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    rng, endings = np.random.default_rng(0), 0
    for seed in (7, None, [3, None, 2**63, 3, 0]):
        assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
        for _ in range(50):
            actions = mostly_legal(ours.action_masks(), rng)
            step = ours.step(actions)
            assert_equal(step, theirs.step(actions))
            ended = step[2] | step[3]
            endings += ended.sum()
            if ended.any() and (mode is AutoresetMode.DISABLED or rng.random() < 0.2):
                assert_equal(
                    *(each.reset(options={"reset_mask": ended}) for each in (ours, theirs))
                )
        if "render_mode" in settings:
            assert ours.render() == theirs.render()
    assert endings > 10


def test_each_env_can_have_its_own_deal_and_moves():
    envs, deals = started(3, stock="press"), [random_deal(0), None, random_deal(2)]
    envs.reset(options={"deal": deals, "moves": [["draw"], None, []]})
    assert [envs.record(row)["deal"] for row in (0, 2)] == deals[::2]
    assert [envs.record(row)["moves"] for row in range(3)] == [["draw"], [], []]


def test_threads_change_nothing_and_end_with_the_env():
    before = set(threading.enumerate())
    threaded = started(100, threads=3)
    assert_equal(run(threaded, 80), run(started(100), 80))
    workers = set(threading.enumerate()) - before
    assert len(workers) == 2
    threaded.close()
    for worker in workers:
        worker.join(timeout=30)
        assert not worker.is_alive()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_with_a_threaded_batch():
    envs = started(threads=2)
    run(envs, 3)
    child = multiprocessing.get_context("fork").Process(target=run, args=(envs, 3), daemon=True)
    child.start()
    child.join(timeout=60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))]
)
def test_copies_keep_the_games(duplicate):
    envs = started(threads=2)
    run(envs, 5)
    assert_equal(run(duplicate(envs), 40), run(envs, 40))


def test_steps_share_no_memory():
    first, second = run(started(), 2)
    for pair in zip(
        [*first[:4], *first[4].values()], [*second[:4], *second[4].values()], strict=True
    ):
        assert not np.shares_memory(*pair)


def test_long_episodes_outgrow_the_first_buffers():
    envs = started(2, view="table", repeats="mask", stall_limit=2000)
    for _ in range(1000):
        envs.step([208, 208])
    assert envs.record(0)["moves"] == envs.record(1)["moves"] == ["draw"] * 1000


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda envs: envs.step([0, 209, 0]), "action 209 of env 1 is outside the space"),
        (lambda envs: envs.step([0, 0, -1]), "action -1 of env 2 is outside the space"),
        (lambda envs: envs.step([0, 0]), "expected 3 whole numbers"),
        (lambda envs: envs.step([0.5, 0, 0]), "expected 3 whole numbers"),
        (lambda envs: envs.step([*envs.action_masks().argmax(1)[:2], 208]), "illegal now in env 2"),
        (lambda envs: envs.reset(options={"deal": [random_deal(0), None, "7H"]}), "env 2: a deal"),
        (lambda envs: envs.reset(options={"deal": [random_deal(0)]}), "1 entries for 3 envs"),
        (lambda envs: envs.reset(options={"reset_mask": [1, 0]}), "reset_mask must be 3 bools"),
        (lambda envs: envs.reset(seed=-1), "seed must be"),
    ],
)
def test_bad_input_leaves_every_game_as_it_was(misuse, cause):
    envs = started(3, illegal="raise")
    before = [envs.record(row) for row in range(3)]
    with pytest.raises(CanfieldError, match=cause):
        misuse(envs)
    assert [envs.record(row) for row in range(3)] == before


def test_a_finished_env_must_be_reset_when_autoreset_is_disabled():
    envs = started(autoreset_mode="Disabled", stall_limit=1)
    envs.step(np.zeros(40, int))
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step(np.zeros(40, int))
