"""What other people's trainers rely on, under every id."""

import json
import pickle
import threading
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from canfield_env import ENV_IDS, CanfieldError, Rules, load_deals
from canfield_env.wrappers import MaskInObservation

pytestmark = pytest.mark.gymnasium
ARRAY_IDS = [env_id for env_id in ENV_IDS if gym.spec(env_id).vector_entry_point]
every_id = pytest.mark.parametrize("env_id", ARRAY_IDS)


def both_batches(env_id, mode="NextStep", **options):
    mode = gym.vector.AutoresetMode(mode)
    singles = [lambda: gym.make(env_id, **options)] * 4
    ours = gym.make_vec(env_id, 4, autoreset_mode=mode, **options)
    return ours, gym.vector.SyncVectorEnv(singles, autoreset_mode=mode)


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.parametrize("options", [{}, {"view": "oracle", "reward": "win"}])
@pytest.mark.filterwarnings("error", "ignore:.*CanfieldText-v0 is out of date")
def test_gymnasiums_checker_has_nothing_to_say(env_id, options):
    check_env(gym.make(env_id, **options).unwrapped, skip_render_check=True)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["CanfieldCasino-v0", "CanfieldText-v1"])
@pytest.mark.filterwarnings("error")
def test_nor_has_it_about_the_render_modes(env_id, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gym.make(env_id).unwrapped)


@pytest.mark.slow
@every_id
@pytest.mark.filterwarnings("error")
def test_nor_has_sb3s(env_id):
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(gym.make(env_id))


def test_each_id_has_its_game_and_its_sizes():
    def facts(env_id):
        env = gym.make(env_id)
        stamp, names = env.action_space.canfield, ("rules", "view", "stock", "repeats", "reward")
        return " ".join(map(stamp.get, names)), *env.observation_space.shape

    assert {env_id.removeprefix("Canfield"): facts(env_id) for env_id in ARRAY_IDS} == {
        "-v0": ("standard memory reach mask progress", 1105),
        "Strict-v0": ("strict memory reach mask progress", 1105),
        "Moves-v0": ("standard memory reach mask progress", 257),
        "DrawOne-v0": ("draw-one memory reach mask progress", 263),
        "Classic-v0": ("classic memory reach mask progress", 263),
        "Rainfall-v0": ("rainfall memory press allow progress", 263),
        "Casino-v0": ("casino memory press allow cards", 263),
        "Superior-v0": ("superior memory reach mask progress", 263),
        "Table-v0": ("standard table press allow progress", 1105),
        "TableNotes-v0": ("standard memory press allow progress", 1105),
    }


def test_every_space_says_what_game_it_is_for_even_after_pickling():
    test, train = load_deals("test", 2), load_deals("train", 1)
    pool = [
        *test,
        {"deal": train[0], "moves": ["draw"]},
        {"deal": train[0], "moves": ["draw"] * 13},
    ]
    env, batch = (
        gym.make("CanfieldStrict-v0", deals=pool),
        gym.make_vec("CanfieldStrict-v0", deals=pool),
    )
    spaces = [env.observation_space, env.action_space, MaskInObservation(env).observation_space]
    spaces += [batch.single_observation_space, batch.single_action_space]
    spaces += [MaskInObservation(batch).single_observation_space]
    stamp, *others = (space.canfield for space in pickle.loads(pickle.dumps(spaces)))
    assert others == [json.loads(json.dumps(stamp))] * 5
    other_pool = gym.make("CanfieldStrict-v0", deals=pool[::-1]).action_space.canfield["pool"]
    assert stamp["pool"].pop("sha256") != other_pool["sha256"]
    assert stamp == {
        "format": 1,
        "rules": "strict",
        "view": "memory",
        "stock": "reach",
        "repeats": "mask",
        "reward": "progress",
        "stall_limit": 64,
        "deals": "pool",
        "encoding": "cards",
        "pool": {"size": 4, "late_starts": 1, "splits": {"test": 2, "validation": 0, "train": 2}},
    }


@every_id
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_batch_and_its_wrapper_equal_wrapped_single_envs(env_id, mode):
    batch = MaskInObservation(both_batches(env_id, mode, stall_limit=4)[0], mask_dtype="bool")
    make = [lambda: MaskInObservation(gym.make(env_id, stall_limit=4), mask_dtype="bool")] * 4
    singles = gym.vector.SyncVectorEnv(make, autoreset_mode=gym.vector.AutoresetMode(mode))
    assert (batch.observation_space, batch.autoreset_mode) == (
        singles.observation_space,
        singles.autoreset_mode,
    )
    np.testing.assert_equal(batch.reset(seed=0), singles.reset(seed=0))
    for action in range(40):
        assert data_equivalence(*(e.step(np.full(4, action % 3)) for e in (batch, singles)), True)
    some = np.array([True, False, False, True])
    np.testing.assert_equal(
        *(envs.reset(options={"reset_mask": some})[0] for envs in (batch, singles))
    )


@every_id
def test_call_and_get_attr_answer_as_single_envs_do(env_id):
    batches = both_batches(env_id, render_mode="ansi")
    for envs in batches:
        envs.reset(seed=0)
    for name, *args in (
        ["action_masks"],
        ["describe", 0],
        ["record"],
        ["render"],
        ["observe", "oracle"],
    ):
        np.testing.assert_equal(*(envs.call(name, *args) for envs in batches))
    single = gym.make(env_id).unwrapped
    for state, record in zip(batches[0].call("get_state"), batches[1].call("record"), strict=True):
        single.set_state(state)
        assert single.record() == record
    for name in ("render_mode", "action_space", "settings"):
        assert batches[0].get_attr(name) == batches[1].get_attr(name)
    with pytest.raises(AttributeError):
        batches[0].get_attr("wings")


def test_an_unknown_keyword_is_a_type_error_too():
    with pytest.raises(TypeError, match="unexpected keyword argument 'from_pixels'") as raised:
        gym.make("Canfield-v0", from_pixels=False)
    assert isinstance(raised.value, CanfieldError)


@pytest.mark.parametrize(
    ("env_id", "uses_masks", "count"),
    [("Canfield-v0", False, 1), ("Canfield-v0", True, 0), ("CanfieldMoves-v0", False, 0)],
)
def test_a_run_of_mostly_masked_actions_is_warned_once(env_id, uses_masks, count):
    env = gym.make(env_id)
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(1500):
            action = env.action_space.sample(info["action_mask"] if uses_masks else None)
            *_, over, _, info = env.step(action)
            info = env.reset()[1] if over else info
    assert ["CanfieldMoves-v0" in str(each.message) for each in caught] == [True] * count


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_np_random_is_the_source_of_unseeded_games(make):
    env = make("Canfield-v0").unwrapped
    unseeded = env.reset()[0]
    assert np.array_equal(env.reset(seed=env.np_random_seed)[0], unseeded)
    games = []
    for seed in (1, 1, 2):
        env.np_random = np.random.default_rng(seed)
        games.append([env.reset()[0].tolist() for _ in range(2)])
    assert games[0] == games[1] != games[2] and games[0][0] != games[0][1]


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_a_spec_is_json_whatever_form_the_rules_had(make, tmp_path):
    (file := tmp_path / "house.toml").write_text("worry_back = false")
    for rules in (Path(file), Rules(worry_back=False), [Path(file), Rules(worry_back=False)]):
        options = json.loads(make("Canfield-v0", rules=rules).spec.to_json())["kwargs"]
        env = gym.make("Canfield-v0", rules=options["rules"]).unwrapped
        assert env.settings.rules == Rules(worry_back=False)


def test_without_copies_the_observations_are_the_same_and_share_one_buffer():
    copying, reusing = (gym.make_vec("Canfield-v0", 4, copy=copy) for copy in (True, False))
    _, (_, infos) = copying.reset(seed=0), reusing.reset(seed=0)
    steps = []
    for _ in range(30):
        actions = infos["action_mask"].argmax(axis=1)
        steps.append(reusing.step(actions))
        np.testing.assert_equal(steps[-1], copying.step(actions))
        infos = steps[-1][-1]
    assert steps[0][0] is steps[-1][0]
    assert not np.shares_memory(steps[0][-1]["action_mask"], infos["action_mask"])


@pytest.mark.parametrize(("make", "action"), [(gym.make, 208), (gym.make_vec, [208])])
def test_a_second_thread_is_refused_while_one_is_inside_a_step(make, action):
    """The warning about masked actions comes from inside a step, and so can start the intruder."""
    env, errors = make("Canfield-v0", stall_limit=9999).unwrapped, []
    env.reset(seed=0)

    def intrude():
        for attempt in (lambda: env.step(action), env.reset, env.get_state):
            with pytest.raises(CanfieldError, match="another thread") as raised:
                attempt()
            errors.append(raised)

    def in_the_middle(*_):
        (thread := threading.Thread(target=intrude)).start()
        thread.join()

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = in_the_middle
        for _ in range(1000):
            env.step(action)
    assert len(errors) == 3


@pytest.mark.parametrize(
    "mistake",
    [
        lambda envs: envs.reset(options=5),
        lambda envs: envs.reset(options={"reset_mask": [[True], [True, False]]}),
        lambda envs: envs.step([[0], [0, 1]]),
        lambda _: gym.make("Canfield-v0").reset(options=5),
        lambda _: gym.make_vec("Canfield-v0", 2, max_episode_steps=2**70),
    ],
)
def test_bad_input_is_always_our_error(mistake):
    envs = gym.make_vec("Canfield-v0", 2)
    envs.reset()
    with pytest.raises(CanfieldError):
        mistake(envs)


def test_too_little_memory_is_a_message(monkeypatch):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr("canfield_env.envs.episode.EpisodeState.array", refuse)
    with pytest.raises(CanfieldError, match="too little memory for 1,000,000 envs"):
        gym.make_vec("Canfield-v0", 1_000_000)
