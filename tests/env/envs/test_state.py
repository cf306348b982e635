"""`get_state`, `set_state` and `observe`."""

import copy
import pickle
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from canfield_env import ENV_IDS, CanfieldError, Game, load_deals
from canfield_env.game.game import replay

ENVS = 12


def begun(steps=25, envs=ENVS, **options):
    batch = gym.make_vec("Canfield-v0", envs, **options)
    return batch, play(batch, batch.reset(seed=0)[1], steps)[-1][-1]


def play(batch, infos, steps):
    rng, shown = np.random.default_rng(0), []
    for _ in range(steps):
        masks = infos["action_mask"]
        shown.append(batch.step(((1 + rng.random(masks.shape)) * masks).argmax(axis=1)))
        infos = shown[-1][-1]
    return shown


@pytest.mark.parametrize(
    "options",
    [
        {"stall_limit": 12},
        {
            "encoding": "moves",
            "view": "table",
            "autoreset_mode": "SameStep",
            "max_episode_steps": 40,
        },
        {"rules": ["rainfall", "superior", "strict"], "stall_limit": 12},
        {"stall_limit": 500, "stock": "press", "deals": load_deals("train", 5)},
    ],
)
def test_a_state_goes_on_exactly_as_its_batch_did(options):
    batch, infos = begun(**options)
    state, other = pickle.dumps(batch.get_state()), gym.make_vec("Canfield-v0", ENVS, **options)
    expected, records = play(batch, infos, 300), batch.call("record")
    for envs in (batch, other):
        again = play(envs, envs.set_state(pickle.loads(state))[1], 300)
        assert data_equivalence(again, expected, exact=True)
        assert envs.call("record") == records


def test_rows_go_between_a_batch_and_a_single_env():
    batch, _ = begun()
    state, records, single = (
        batch.get_state(),
        batch.call("record"),
        gym.make("Canfield-v0").unwrapped,
    )
    observation, _ = single.set_state(state[3])
    assert (len(state), len(single.get_state()), single.record()) == (ENVS, 1, records[3])
    observations, _ = batch.set_state(single.get_state()[np.zeros(ENVS, int)])
    assert (observations == observation).all()
    batch.set_state(state[::-1])
    assert batch.call("record") == records[::-1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"view": "table"},
        {"stock": "press", "encoding": "moves"},
        {"rules": "casino"},
        {"rules": "superior", "stock": "press"},
    ],
)
def test_resampling_changes_only_what_was_never_seen(options):
    batch, _ = begun(steps=6, **options)
    copies = batch.get_state()[np.zeros(ENVS, int)]
    true, _ = batch.set_state(copies)
    first = batch.record(0)
    assert np.array_equal(batch.set_state(copies, resample=0)[0], true)
    records = batch.call("record")
    assert len({record["deal"] for record in records}) == ENVS
    for record in records:
        games = [replay(each["deal"], each["rules"], each["moves"]) for each in (record, first)]
        assert record["moves"] == first["moves"]
        assert games[0].sample_hidden(0).deal == games[1].sample_hidden(0).deal


def test_states_are_joined_and_put_into_some_rows():
    (young, _), (old, _) = begun(steps=2), begun(steps=30)
    expected = list(young.call("record"))
    expected[5], expected[3], expected[0] = old.record(1), old.record(2), young.record(7)
    states = [old.get_state()[1:3], young.get_state()[7]]
    observations, _ = young.set_state(states, rows=[5, 3, 0])
    assert list(young.call("record")) == expected
    assert np.array_equal(observations[[5, 3]], old.observe()[1:3])
    young.set_state([old.get_state()[row] for row in range(ENVS)])
    assert data_equivalence(
        *(play(each, {"action_mask": old.action_masks()}, 40) for each in (young, old)), exact=True
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([0, 0], "twice"),
        ([0, ENVS], "from 0 to 11"),
        ([True, False], "whole number"),
        ([1], "length is 2"),
        (3, "a list"),
    ],
)
def test_bad_rows_change_nothing(rows, cause):
    batch, _ = begun()
    before = batch.call("record")
    with pytest.raises(CanfieldError, match=cause):
        batch.set_state(batch.get_state()[4:6], rows=rows)
    assert batch.call("record") == before


@pytest.mark.parametrize("options", [{"encoding": "moves"}, {"rules": "rainfall"}])
def test_a_resampled_state_holds_not_a_byte_that_the_player_does_not_know(options):
    cards, rows, keys = load_deals("train", 1)[0].split(), np.array([2, 0]), np.array([5, -7])
    twin = cards[10::-1] + cards[11:]  # the step may turn up card 11
    if "rules" in options:
        twin = [*cards[40:], *cards[12:40], *cards[:12]]
    states = []
    for history, deal in enumerate((cards, twin)):
        batch, _ = begun(steps=30 * history + 1, envs=3, **options)
        batch.reset(seed=history, options={"deal": " ".join(deal), "moves": ["draw"]})
        observations, *_ = batch.step(
            np.full(3, batch.single_action_space.n - 1) * ("rules" in options)
        )
        states.append(batch.episodes.get_state(rows, keys))
        other = gym.make_vec("Canfield-v0", 2, **options)
        assert np.array_equal(other.set_state(states[-1])[0], observations[rows])
        assert len({" ".join(deal), *(record["deal"] for record in other.call("record"))}) == 3
    for name in ("episodes", "histories", "logs"):
        assert getattr(states[0], name).tobytes() == getattr(states[1], name).tobytes()


def test_a_state_does_not_carry_its_pool():
    pool = load_deals("train", 500)
    state = pickle.dumps(begun(envs=1, deals=pool)[0].get_state())
    assert len(state) < 5000
    with pytest.raises(CanfieldError, match="another pool"):
        gym.make_vec("Canfield-v0", 1, deals=pool[::-1]).set_state(pickle.loads(state))


@pytest.mark.slow
def test_resampling_is_uniform_and_ignores_the_true_order():
    cards, batch, samples = load_deals("train", 1)[0].split(), gym.make_vec("Canfield-v0", 1200), []
    for deal in (cards, cards[11::-1] + cards[12:]):
        batch.reset(options={"deal": " ".join(deal)})
        batch.set_state(batch.get_state(), resample=7)
        samples.append([record["deal"] for record in batch.call("record")])
    assert samples[0] == samples[1]
    next_up = Counter(Game(deal).layout(reveal=True).reserve[-2] for deal in samples[0])
    assert len(next_up) == 12 and 65 < min(next_up.values()) <= max(next_up.values()) < 135


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rules": "strict"}, "rules standard, not strict"),
        ({"encoding": "moves"}, "encoding cards"),
        ({"stall_limit": 9}, "stall_limit 64, not 9"),
        ({"deals": load_deals("train", 2)}, "deals any, not pool"),
        ({"num_envs": 3}, "length is 12"),
    ],
)
def test_a_state_from_other_options_is_refused(options, cause):
    with pytest.raises(CanfieldError, match=cause):
        gym.make_vec("Canfield-v0", **{"num_envs": ENVS} | options).set_state(
            begun()[0].get_state()
        )


def test_other_mistakes_are_refused():
    oracle, _ = begun(view="oracle")
    with pytest.raises(CanfieldError, match="seen every card"):
        oracle.set_state(oracle.get_state(), resample=1)
    with pytest.raises(CanfieldError, match="get_state"):
        oracle.set_state([])
    with pytest.raises(CanfieldError, match="unknown view"):
        oracle.observe("orakel")


@pytest.mark.parametrize("encoding", ["cards", "moves"])
def test_observe_gives_the_oracles_view_of_the_same_games(encoding):
    fair, _ = begun(steps=4, encoding=encoding, stock="press")
    oracle, _ = begun(steps=4, encoding=encoding, stock="press", view="oracle")
    own = fair.observe()
    assert np.array_equal(fair.observe(view="oracle"), oracle.observe())
    assert np.array_equal(fair.observe(), own) and not np.array_equal(own, oracle.observe())


def steps_to_truncation(env):
    """Draw until the step limit. Under the view `table` that ends no game so soon."""
    is_text = isinstance(env.action_space, gym.spaces.Text)
    draw = "draw 2" if is_text else env.action_space.n - 1
    return next(step for step in range(1, 99) if env.step(draw)[3])


def limited(env_id="Canfield-v0", steps=0, **options):
    """An env with a limit of 10 steps, of which it has taken some."""
    env = gym.make(env_id, view="table", max_episode_steps=10, **options)
    env.reset(seed=0)
    for _ in range(steps):
        env.step("draw 2" if "Text" in env_id else env.action_space.n - 1)
    return env


@pytest.mark.gymnasium
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_a_state_is_exact_behind_the_wrappers_of_gym_make(env_id):
    env = limited(env_id, steps=3)
    root = env.unwrapped.get_state()
    never_reset = gym.make(env_id, view="table", max_episode_steps=10)
    checked = gym.make(env_id, view="table", max_episode_steps=10, disable_env_checker=False)
    for each in (env, env, never_reset, checked, env):
        each.unwrapped.set_state(root)
        assert steps_to_truncation(each) == 7


@pytest.mark.gymnasium
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_sets_its_own_step_limit_and_no_other(duplicate):
    env, root = limited(steps=5), limited(steps=2).unwrapped.get_state()
    twin = duplicate(env)
    twin.unwrapped.set_state(root)
    assert (steps_to_truncation(twin), steps_to_truncation(env)) == (8, 5)


@pytest.mark.gymnasium
def test_a_state_comes_under_the_step_limit_of_the_env_that_takes_it():
    def steps_left(state, limit):
        envs = gym.make_vec("Canfield-v0", 1, view="table", max_episode_steps=limit)
        envs.set_state(state)
        return next(step for step in range(1, 99) if envs.step([208])[3][0]), envs.get_state()

    root = limited(steps=3).unwrapped.get_state()
    steps, truncated = steps_left(root, 10)
    assert (steps, steps_left(root, 5)[0], steps_left(truncated, 14)[0]) == (7, 2, 4)
    single = gym.make("Canfield-v0", view="table", max_episode_steps=12)
    single.unwrapped.set_state(truncated)
    assert steps_to_truncation(single) == 2
    assert single.unwrapped.record()["actions"] == [208] * 12
