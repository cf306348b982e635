"""The same options give the same games, under every id and every kind of vector environment."""

import multiprocessing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

from canfield_env import ENV_IDS, load_deals

pytestmark = pytest.mark.gymnasium

ENVS, STEPS = 2, 24
TEXT_ID = "CanfieldText-v0"
ARRAY_IDS = [env_id for env_id in ENV_IDS if "Text" not in env_id]
DEAL, *POOL = load_deals("train", 4)
# Each case has options for the environment, and options for its first reset.
CASES = {
    "defaults": ({}, {"deal": DEAL}),
    "limits": ({"stall_limit": 4, "max_episode_steps": 6, "reward": "cards"}, {"deal": DEAL}),
    "mixed": (
        {
            "rules": ["strict", "rainfall"],
            "deals": POOL,
            "extended": "all",
            "stall_limit": 3,
            "max_episode_steps": -1,
        },
        {"deal": DEAL, "moves": ["draw"], "rules": "rainfall"},
    ),
}
each_case = pytest.mark.parametrize("case", CASES)


def choose(masks, step):
    """A legal action in each env, and now and then a masked one."""
    weights = 1 + np.random.default_rng(step).random(masks.shape)
    return (weights * (masks if step % 5 < 4 else 1 - masks)).argmax(axis=1)


def reply_to(infos, step):
    return tuple(
        moves[step % len(moves)] if moves and step % 5 < 4 else "?" for moves in infos["moves"]
    )


def play(envs, reset_options):
    """All that a vector environment returns, and then the records of its games."""
    results = [envs.reset(seed=3, options=reset_options)]
    for step in range(STEPS):
        infos = results[-1][-1]
        is_text = "moves" in infos
        results.append(
            envs.step(reply_to(infos, step) if is_text else choose(infos["action_mask"], step))
        )
    records = tuple(envs.call("record"))
    envs.close()
    return results, records


def of_singles(kind, env_id, mode, options, **settings):
    def make():
        return gym.make(f"canfield_env:{env_id}", **options)

    return kind([make] * ENVS, autoreset_mode=mode, **settings)


def assert_same(ours, theirs):
    assert ours[1] == theirs[1]
    for step, (one, other) in enumerate(zip(ours[0], theirs[0], strict=True)):
        assert data_equivalence(one, other, exact=True), f"step {step} differs"


@each_case
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("env_id", ARRAY_IDS)
def test_our_vector_env_equals_sync_vector_env(env_id, mode, case):
    options, start = CASES[case]
    ours = gym.make_vec(env_id, ENVS, autoreset_mode=mode, **options)
    theirs = of_singles(gym.vector.SyncVectorEnv, env_id, mode, options)
    assert_same(play(ours, start), play(theirs, start))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@each_case
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_async_vector_env_equals_sync_vector_env(env_id, case):
    options, start = CASES[case]
    mode = AutoresetMode.SAME_STEP if case == "mixed" else AutoresetMode.NEXT_STEP
    expected = play(of_singles(gym.vector.SyncVectorEnv, env_id, mode, options), start)
    envs = of_singles(gym.vector.AsyncVectorEnv, env_id, mode, options, context="fork")
    assert_same(play(envs, start), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("settings", [{"context": "spawn"}, {"copy": False}], ids=str)
def test_text_is_true_in_a_process_that_starts_afresh_and_without_copies(settings):
    envs = gym.make_vec(f"canfield_env:{TEXT_ID}", 1, "async", vector_kwargs=settings)
    single = gym.make(TEXT_ID)
    assert list(envs.reset(seed=0)[0]) == [single.reset(seed=0)[0]]
    for reply in ("1", "Move: ٣", "7♥-8♠"):
        assert list(envs.step((reply,))[0]) == [single.step(reply)[0]]
    envs.close()


@each_case
@pytest.mark.parametrize("env_id", ARRAY_IDS)
def test_make_sb3_env_equals_single_envs(env_id, case):
    """SB3's seeds deal other games than Gymnasium's, so each single env is given its game."""
    pytest.importorskip("stable_baselines3")
    from canfield_train import make_sb3_env

    options, start = CASES[case]
    envs = make_sb3_env(ENVS, seed=3, **ENV_IDS[env_id] | options)
    singles = [gym.make(env_id, **options) for _ in range(ENVS)]
    assert envs.observation_space == singles[0].observation_space
    assert envs.action_space.canfield == singles[0].action_space.canfield
    envs.set_options(start)
    observations = envs.reset()
    expected = [single.reset(options=start) for single in singles]
    for step in range(STEPS):
        assert np.array_equal(observations, [observation for observation, _ in expected])
        assert np.array_equal(envs.action_masks(), [info["action_mask"] for _, info in expected])
        actions = choose(envs.action_masks(), step)
        observations, rewards, dones, infos = envs.step(actions)
        for row, single in enumerate(singles):
            observation, reward, terminated, truncated, info = single.step(actions[row])
            expected[row] = observation, info
            assert (rewards[row], dones[row]) == (np.float32(reward), terminated or truncated)
            assert infos[row]["TimeLimit.truncated"] == (truncated and not terminated)
            assert all(infos[row][key] == info[key] for key in info.keys() - {"action_mask"})
            if dones[row]:
                assert np.array_equal(infos[row]["terminal_observation"], observation)
                (record,) = envs.env_method("record", indices=row)
                expected[row] = single.reset(
                    options={key: record[key] for key in ("deal", "rules")}
                )
