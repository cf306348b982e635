import copy
import json
import os
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from canfield_env import CanfieldError, Global
from games import STANDARD_WINS, deal_with, random_deal

pytestmark = pytest.mark.gymnasium

DRAW = 208
LOOK = ["draw"] * 13
# No card in reach fits anywhere.
NO_FIRST_MOVE = deal_with(
    base="7C",
    columns="2C 2S 2D 2H",
    reserve="KS AC AD AH AS 7D 7H 7S 8C",
)
# 8H can go back and forth between its hosts.
SHUTTLE = {"deal": deal_with(columns="9C 9S 8H 2C", reserve="2S 2D"), "moves": ["8H-9C"]}


def started(seed=1, options=None, **settings):
    env = gym.make("Canfield-v0", **settings).unwrapped
    env.reset(seed=seed, options=options)
    return env


def play_on(env, steps):
    return [env.step(int(env.action_masks().argmax())) for _ in range(steps)]


def overall(observation, feature):
    return observation[feature - len(Global)]


@pytest.mark.slow
def test_it_loads_with_no_import_and_ignores_the_hash_seed():
    program = (
        "import gymnasium as gym, sys\n"
        "env = gym.make('canfield_env:Canfield-v0', render_mode='rgb_array')\n"
        "_, info = env.reset(seed=3)\n"
        "for _ in range(9): info = env.step(info['action_mask'].argmax())[-1]\n"
        "print(env.unwrapped.record(), 'torch' in sys.modules, 'pygame' in sys.modules)"
    )
    env = started(seed=3)
    play_on(env, 9)
    other_seed = {"PYTHONHASHSEED": "2" if os.getenv("PYTHONHASHSEED") == "1" else "1"}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | other_seed, text=True
    )
    assert printed == f"{env.record()} False False\n"


def test_steps_return_plain_types_the_same_keys_and_new_memory():
    env = gym.make("Canfield-v0")
    arrays, infos = [], []
    for seed in range(3):
        observation, info = env.reset(seed=seed)
        over = False
        while not over:
            arrays += [observation, info["action_mask"]]
            action = env.action_space.sample(mask=info["action_mask"])
            observation, reward, over, truncated, info = env.step(action)
            assert (type(reward), type(over), truncated) == (float, bool, False)
            assert observation in env.observation_space
            assert info["action_mask"].any()
            infos.append({key: type(value) for key, value in info.items()})
    assert all(each == infos[0] for each in infos)
    assert not any(map(np.shares_memory, arrays, arrays[2:]))


def test_describe_and_action_of_are_inverses():
    env = started()
    assert [env.action_of(env.describe(action)) for action in range(209)] == list(range(209))


def test_a_masked_action_counts_as_a_step_and_changes_nothing_else():
    env = started()
    before, mask = env.record(), env.action_masks()
    observation, reward, over, _, info = env.step(mask.argmin())
    assert (reward, over, info["illegal_action"]) == (0, False, True)
    assert overall(observation, Global.STALL) == 1
    assert env.record()["moves"] == before["moves"]
    assert (info["action_mask"] == mask).all()


def test_a_masked_action_can_raise():
    env = started(illegal="raise")
    before = env.record()
    with pytest.raises(CanfieldError, match=r"action 208 \(draw\) is illegal"):
        env.step(DRAW)
    assert env.record() == before


@pytest.mark.parametrize("action", [-1, 209, 2**70, 1.0, "draw", None, np.array([1, 2])], ids=repr)
def test_an_action_outside_the_space_is_an_error(action):
    env = started()
    before = env.record()
    with pytest.raises(CanfieldError, match="outside the space"):
        env.step(action)
    assert env.record() == before


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rules": "standart"}, "Did you mean 'standard'"),
        ({"view": "table", "stock": "reach"}, "needs a view with memory"),
        ({"rules": ["standard", "rainfall"], "stock": "reach"}, "under rainfall the passes"),
        ({"rules": []}, "length of a list of rules"),
        ({"rules": [["standard"]]}, "not a list"),
        ({"extended": 1}, "True or False"),
        ({"view": "all"}, "unknown view"),
        ({"repeats": True}, "unknown repeats"),
        ({"stall_limit": 0}, "stall_limit must be"),
        ({"rewards": "win"}, "Did you mean 'reward'"),
        ({"rules": {"auto_home": True}}, "cannot go with worry_back"),
    ],
)
def test_bad_settings_name_their_fault(settings, cause):
    with pytest.raises(CanfieldError, match=cause):
        gym.make("Canfield-v0", **settings)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"deal": random_deal(0)[3:]}, "missing"),
        ({"deal": deal_with(), "moves": ["draw", "7C-home"]}, "move 2: 7C-home is not a legal"),
        ({"deal": deal_with(), "moves": "draw"}, "must be a list"),
        ({key: STANDARD_WINS[0][key] for key in ("deal", "moves")}, "win the game already"),
        ({"deal": deal_with(), "rules": "strict"}, "does not play"),
        ({"moves": ["draw"]}, "needs a 'deal'"),
        ({"deals": deal_with()}, "Did you mean 'deal'"),
    ],
)
def test_a_bad_reset_leaves_the_game_and_the_stream_alone(options, cause):
    env, untouched = started(), started()
    with pytest.raises(CanfieldError, match=cause):
        env.reset(seed=9, options=options)
    assert data_equivalence(play_on(env, 3), play_on(untouched, 3), exact=True)
    assert data_equivalence(env.reset(), untouched.reset(), exact=True)


def test_a_first_reset_that_fails_can_be_tried_again():
    env = gym.make("Canfield-v0")
    with pytest.raises(CanfieldError):
        env.reset(options={"deal": "mistyped"})
    _, info = env.reset(seed=1)
    assert not env.step(info["action_mask"].argmax())[-1]["illegal_action"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_keep_the_game_and_the_stream(duplicate):
    env = started()
    play_on(env, 4)
    twin = duplicate(env)
    assert data_equivalence(play_on(twin, 20), play_on(env, 20), exact=True)
    assert twin.record() == env.record()
    assert data_equivalence(twin.reset(), env.reset(), exact=True)


def test_a_deal_with_no_first_move_is_lost_by_an_unrecorded_draw():
    env = started(options={"deal": NO_FIRST_MOVE})
    assert np.flatnonzero(env.action_masks()).tolist() == [DRAW]
    _, reward, over, _, info = env.step(DRAW)
    assert (reward, over, info["illegal_action"], info["action_mask"].sum()) == (0, True, False, 1)
    assert (env.record()["moves"], env.record()["ending"]) == (LOOK, "no_move")


@pytest.mark.parametrize(
    ("stock", "given", "recorded"),
    [
        ("reach", ["8H-9C"], [*LOOK, "8H-9C"]),
        ("reach", [*LOOK, "8H-9C"], [*LOOK, "8H-9C"]),
        ("reach", ["draw"], [*LOOK, "draw"]),
        ("press", ["8H-9C"], ["8H-9C"]),
    ],
)
def test_the_look_goes_before_given_moves(stock, given, recorded):
    env = started(options=SHUTTLE | {"moves": given}, stock=stock)
    assert env.record()["moves"] == recorded
    env.reset()
    assert env.record()["moves"] == LOOK * (stock == "reach")


@pytest.mark.parametrize("moves", [["7D-home"], ["7D-8S", "draw"], ["7H-home", "draw", "draw"]])
def test_the_look_sets_off_no_automatic_move_before_the_players_own(moves):
    rules = {"preset": "published", "auto_home": True}
    given = {"deal": deal_with(base="7C", columns="7D 8S 7H 2C"), "moves": moves}
    env, by_hand = (started(options=given, rules=rules, stock=each) for each in ("reach", "press"))
    assert env.game().layout(reveal=True) == by_hand.game().layout(reveal=True)
    recorded = env.record()["moves"]
    assert recorded == [moves[0], *LOOK, *moves[1:]]
    env.reset(options=given | {"moves": recorded})
    assert env.record()["moves"] == recorded


def test_the_stall_count_and_the_history_start_after_given_moves():
    env = gym.make("Canfield-v0").unwrapped
    observation, info = env.reset(options=SHUTTLE | {"moves": ["8H-9C", "8H-9S", "8H-9C"]})
    assert overall(observation, Global.STALL) == 0
    assert info["action_mask"][env.action_of("8H-9S")]
    assert not env.step(env.action_of("8H-9S"))[-1]["action_mask"][env.action_of("8H-9C")]


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 64),
        ({"stock": "press"}, 96),
        ({"rules": "classic", "extended": False}, 128),
        ({"stall_limit": 700}, 700),
    ],
)
def test_going_back_and_forth_earns_nothing_and_stalls(settings, limit):
    env = started(options=SHUTTLE, repeats="allow", **settings)
    steps = [env.step(env.action_of(f"8H-9{'SC'[step % 2]}")) for step in range(limit)]
    assert [step[2] for step in steps] == [False] * (limit - 1) + [True]
    assert not any(step[1] for step in steps)
    assert overall(steps[-1][0], Global.STALL) == min(limit, 255)
    assert env.record()["ending"] == "stalled"


@pytest.mark.parametrize(("reward", "total"), [("progress", 1.75), ("win", 1), ("cards", 51 / 52)])
def test_a_win_and_what_follows_it(reward, total):
    record = STANDARD_WINS[0]
    env = started(options={"deal": record["deal"]}, view="table", reward=reward, stall_limit=999)
    steps = [env.step(env.action_of(move)) for move in record["moves"]]
    assert sum(step[1] for step in steps) == pytest.approx(total)
    assert steps[-1][2] and steps[-1][-1]["is_success"]
    assert env.step(DRAW)[1:3] == (0, True)
    assert (env.record()["moves"], env.record()["won"]) == (record["moves"], True)


@pytest.mark.parametrize("settings", [{}, {"view": "table", "stall_limit": 9}])
def test_a_record_rebuilds_its_steps(settings):
    env = started(options=SHUTTLE, **settings)
    steps = [env.step(0), *play_on(env, 5)]
    record = json.loads(json.dumps(env.record()))
    opening = {"deal": record["deal"], "moves": record["moves"][: record["opening"]]}
    again = started(options=opening, rules=record["rules"], **record["env"])
    assert data_equivalence([again.step(action) for action in record["actions"]], steps, exact=True)


def test_text_shows_the_base_rank_and_only_face_up_cards():
    deal = deal_with(columns="9C 9S 8H 2C", reserve="2S 2D")
    env = started(options={"deal": deal}, view="table", render_mode="ansi")
    assert env.render() == (
        "stock 34   waste  0: --         7C   (7)  (7)  (7)\n"
        "\n"
        "reserve 13: 2S                  9C   9S   8H   2C\n"
        "\n"
        "steps without progress: 0 of 96\n"
    )
