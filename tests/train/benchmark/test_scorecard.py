import copy
import json
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError, load_deals
from canfield_env.deals import Deals
from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard, evaluate
from canfield_train.benchmark.records import results_in

GAMES = {"split": "validation", "games": 12}


def first(observations, masks):
    return masks.argmax(axis=-1)


def play_one_game(env, seed=None):
    (_, info), ended = env.reset(seed=seed), False
    while not ended:
        *_, terminated, truncated, info = env.step(info["action_mask"].argmax())
        ended = terminated or truncated


def by_single_envs(card):
    envs = [MaskInObservation(card.make()) for _ in range(2)]
    while not card.done:
        for env in envs:
            play_one_game(env, seed=0)


def by_a_vector_env(mode, **options):
    def play(card):
        envs = card.make_vec(5, autoreset_mode=mode, **options)
        envs.reset(seed=0)
        while not card.done:
            _, _, terminated, _, _ = envs.step(envs.action_masks().argmax(axis=1))
            if mode == "Disabled" and terminated.any():
                envs.reset(options={"reset_mask": terminated})

    return play


def by_sb3(card):
    envs = card.make_sb3_env(20)
    envs.reset()
    while not card.done:
        envs.step(envs.action_masks().argmax(axis=1))


LOOPS = {"single": by_single_envs, "sb3": by_sb3, "threads": by_a_vector_env("NextStep", threads=2)}
LOOPS |= {mode: by_a_vector_env(mode) for mode in ("NextStep", "SameStep", "Disabled")}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("options", [{"rules": "strict"}, {"view": "table"}])
def test_its_result_and_its_records_are_those_of_evaluate(loop, options, tmp_path):
    card = Scorecard("canfield_env:CanfieldMoves-v0", **GAMES, **options)
    LOOPS[loop](card)
    how = {"name": "mine", "seed": 0, "deterministic": True}
    expected = evaluate(first, encoding="moves", out=tmp_path / "theirs", **GAMES, **options, **how)
    result = card.result(**how)
    times = dict.fromkeys(("seconds_a_game", "cpu_seconds_a_game"))
    assert result.to_json() == expected.to_json() | times
    assert np.array_equal(result.outcomes, expected.outcomes)
    card.save(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_a_vector_env_shows_what_single_envs_show():
    cards = [Scorecard(games=6) for _ in range(2)]
    batches = cards[0].make_vec(2), gym.vector.SyncVectorEnv([cards[1].make] * 2)
    ours, theirs = (envs.reset(seed=0) for envs in batches)
    while cards[0].undealt:
        np.testing.assert_equal(ours, theirs)
        ours, theirs = (envs.step(ours[-1]["action_mask"].argmax(1)) for envs in batches[::-1])


def test_threads_get_the_result_and_the_records_of_one_thread(tmp_path):
    deals, sought = load_deals("validation", 32), []

    def seek_and_read(index):
        """Read a deal as from a file, slowly enough that threads without a lock would clash."""
        sought.append(index)
        time.sleep(0.001)
        return deals[sought[-1]]

    def play(env):
        all_started.wait()
        while card.undealt:
            play_one_game(env)

    card = Scorecard("CanfieldMoves-v0", deals=Deals("given deals", len(deals), seek_and_read))
    all_started = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(play, [card.make() for _ in range(8)]))
    how = {"name": "mine", "seed": 0, "deterministic": True}
    expected = evaluate(first, encoding="moves", deals=deals, out=tmp_path / "theirs", **how)
    card.save(tmp_path / "ours", **how)
    assert np.array_equal(card.result().outcomes, expected.outcomes)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def cut_short(card, how):
    """Take a step in the card's first game and end it early. Return an environment to go on in."""
    env = card.make(max_episode_steps=2 if how == "TimeLimit" else None)
    play_one_game(env) if how == "TimeLimit" else env.step(env.reset()[1]["action_mask"].argmax())
    if how == "close":
        env.close()
        return card.make()
    return env


@pytest.mark.parametrize(
    ("how", "unfinished"), [("reset", "lose"), ("close", "lose"), ("TimeLimit", "raise")]
)
def test_a_game_that_may_be_cut_short_is_lost(how, unfinished, easy, tmp_path):
    deals = [easy["deal"], *load_deals("validation", 1)]
    card = Scorecard(deals=deals, unfinished=unfinished)
    env = cut_short(card, how)
    env.reset()
    assert env.unwrapped.record()["deal"] == deals[1]
    with pytest.raises(CanfieldError, match="only 1 of the 2 games"):
        card.result()
    play_one_game(env)
    assert (card.result().wins, card.result().per_game["ending"][0]) == (0, "truncated")
    assert card.result().cut_short and "lost by being cut short" in str(card.result())
    card.save(tmp_path / "games.jsonl")
    assert np.array_equal(results_in(tmp_path / "games.jsonl")[0].outcomes, card.result().outcomes)


@pytest.mark.parametrize("how", ["reset", "close"])
def test_by_default_a_game_that_is_cut_short_leaves_no_result(how, easy, tmp_path):
    card = Scorecard(deals=[easy["deal"], *load_deals("validation", 1)])
    play_one_game(cut_short(card, how))
    assert card.done
    for attempt in (card.result, lambda: card.save(tmp_path / "games.jsonl")):
        with pytest.raises(CanfieldError, match=r'cut 1 game short.*unfinished="lose"'):
            attempt()


def test_resetting_a_vector_env_after_each_game_leaves_no_result():
    card = Scorecard("CanfieldMoves-v0", **GAMES)
    envs = card.make_vec(4)
    while not card.done:
        (_, infos), ended = envs.reset(), np.zeros(4, bool)
        while not ended.all():
            _, _, terminated, _, infos = envs.step(infos["action_mask"].argmax(axis=1))
            ended |= terminated
    with pytest.raises(CanfieldError, match="reset it only once"):
        card.result()


@pytest.mark.parametrize("make", ["make_vec", "make_sb3_env"])
def test_a_vector_envs_own_step_limit_loses_games(make, tmp_path):
    card = Scorecard(**GAMES)
    envs = getattr(card, make)(5, max_episode_steps=3)
    envs.reset()
    while not card.done:
        envs.step(envs.action_masks().argmax(axis=1))
    card.save(tmp_path / "games.jsonl")
    records = map(json.loads, (tmp_path / "games.jsonl").read_text().splitlines())
    endings = [record["ending"] for record in records if len(record["actions"]) <= 3]
    assert endings == card.result().per_game["ending"].tolist() and "truncated" in endings


def test_a_game_with_no_step_is_dealt_again():
    card = Scorecard(**GAMES)
    env = card.make()
    for seed in (1, 2, None):
        env.reset(seed=seed)
        assert (env.unwrapped.record()["deal"], card.undealt) == (*load_deals("validation", 1), 11)
    env.close()
    assert card.undealt == 12
    by_single_envs(card)
    assert np.array_equal(card.result().outcomes, evaluate(first, **GAMES).outcomes)


def test_masked_actions_and_refused_replies_are_in_the_records(tmp_path):
    card = Scorecard("CanfieldText-v0", games=2)
    env, expected = card.make(), []
    while card.undealt:
        (_, info), ended = env.reset(), False
        env.step("I resign.")
        while not ended:
            _, _, ended, _, info = env.step(info["moves"][0])
        expected.append(env.unwrapped.record() | {"masked_actions": 1})
    card.save(tmp_path / "games.jsonl")
    lines = (tmp_path / "games.jsonl").read_text().splitlines()
    for record, line in zip(expected, lines, strict=True):
        assert record.items() <= json.loads(line).items()


@pytest.mark.parametrize(
    "make",
    [lambda card: card.make(), lambda card: card.make_vec(2), lambda card: card.make_sb3_env(2)],
)
def test_a_second_agent_cannot_take_the_first_ones_score(make):
    card = Scorecard(games=1)
    play_one_game(card.make())
    with pytest.raises(CanfieldError, match="a new Scorecard for each agent"):
        make(card)


def test_no_game_depends_on_the_temporary_folder_or_on_a_failed_save(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    card = Scorecard(games=3)
    by_single_envs(card)
    (tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(CanfieldError, match="left as it is"):
        card.save(tmp_path / "notes.txt")
    card.save(tmp_path / "games.jsonl")
    assert results_in(tmp_path / "games.jsonl")[0].games == 3


def test_the_records_that_gave_the_deals_are_not_written_over(tmp_path):
    evaluate("greedy", games=2, out=(path := tmp_path / "games.jsonl"))
    card, before = Scorecard(deals=path), path.read_bytes()
    by_single_envs(card)
    with pytest.raises(CanfieldError, match="also an input"):
        card.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "splits"),
    [
        ({"games": 2}, ["test"]),
        ({"split": "validation", "games": 2}, ["validation"]),
        ({"deals": [*load_deals("test", 1), *load_deals("train", 1)]}, ["test", "train"]),
    ],
)
def test_its_spaces_name_the_splits_that_a_model_would_learn_on(options, splits):
    card = Scorecard(**options)
    vector = card.make_vec(2)
    spaces = [vector.single_observation_space, vector.single_action_space]
    for env in (card.make(), MaskInObservation(card.make()), card.make_sb3_env(2)):
        spaces += [env.observation_space, env.action_space]
    assert [space.canfield["seen_splits"] for space in spaces] == [splits] * 8
    assert "seen_splits" not in gym.make("Canfield-v0").action_space.canfield


def test_a_search_can_copy_a_game_into_an_environment_of_its_own():
    env, own = Scorecard(games=1).make(), gym.make("Canfield-v0")
    observation, _ = env.reset()
    assert np.array_equal(own.unwrapped.set_state(env.unwrapped.get_state())[0], observation)


def test_later_games_are_training_deals_and_do_not_count():
    card = Scorecard(games=2)
    env, deals = card.make(), []
    for _ in range(6):
        play_one_game(env)
        deals.append(env.unwrapped.record()["deal"])
    assert deals[:2] == load_deals("test", 2) and set(deals[2:]).isdisjoint(load_deals("test", 99))
    assert (card.result().games, card.result().deals) == (2, "test deals (suite v1)")


@pytest.mark.parametrize("kind", ["single", "text", "NextStep", "SameStep", "sb3"])
def test_info_says_of_each_step_whether_its_game_counts(kind):
    card = Scorecard("CanfieldText-v0" if kind == "text" else "Canfield-v0", games=3)
    if kind == "sb3":
        envs = card.make_sb3_env(1)
    elif kind in ("single", "text"):
        envs = gym.vector.SyncVectorEnv([card.make])
    else:
        envs = card.make_vec(1, autoreset_mode=kind)
    envs.reset()
    games, flags = [], set()
    while len(games) < 5:
        if kind == "sb3":
            *_, ended, [info] = envs.step(envs.action_masks().argmax(axis=1))
        else:
            actions = ["1"] if kind == "text" else np.argmax(envs.call("action_masks"), axis=1)
            _, _, ended, _, infos = envs.step(actions)
            info = {"scored": infos.get("final_info", infos)["scored"][0]}
        flags.add(info["scored"])
        if ended[0]:
            games, flags = [*games, flags], set()
    assert games == [{True}] * 3 + [{False}] * 2


def test_a_reset_says_whether_its_game_counts_and_undealt_counts_down():
    card = Scorecard(games=2)
    seen = [(card.make().reset()[1]["scored"], card.undealt) for _ in range(3)]
    assert seen == [(True, 1), (True, 0), (False, 0)] and not card.done


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda card, deal: Scorecard(stall_limit=500), "stall_limit is 64"),
        (lambda card, deal: Scorecard(deals=[{"deal": deal, "moves": []}]), "not a pool"),
        (lambda card, deal: Scorecard(rules=["standard", "strict"]), "one set of rules"),
        (lambda card, deal: Scorecard("CartPole-v1"), "unknown id"),
        (lambda card, deal: card.make(deals=[deal]), "part of the task"),
        (lambda card, deal: card.make_vec(2, rules="strict"), "part of the task"),
        (lambda card, deal: card.make_sb3_env(2, stall_limit=9), "part of the task"),
        (lambda card, deal: card.make().reset(options={"deal": deal}), "takes no deal"),
        (lambda card, deal: card.make_vec(2).reset(options={"deal": deal}), "takes no deal"),
        (lambda card, deal: card.make().unwrapped.set_state(None), "set_state would"),
        (lambda card, deal: card.make_vec(2).set_state(None), "set_state would"),
        (lambda card, deal: copy.deepcopy(card.make()), "cannot be copied"),
        (lambda card, deal: pickle.dumps(card.make_vec(2)), "cannot be copied"),
        (lambda card, deal: cloudpickle.dumps(card.make), "used in another process"),
        (lambda card, deal: Scorecard(unfinished="skip"), "unknown unfinished"),
        (lambda card, deal: card.save("games.jsonl"), "play on"),
    ],
)
def test_what_would_change_the_task_is_refused(attempt, cause):
    with pytest.raises(CanfieldError, match=cause):
        attempt(Scorecard(games=2), load_deals("train", 1)[0])


def test_a_loop_that_waits_for_an_abandoned_environment_is_told_so(monkeypatch):
    monkeypatch.setattr("canfield_train.benchmark.scored_games.MAX_IDLE_STEPS", 50)
    card = Scorecard(games=2)
    abandoned, env = card.make(), card.make()
    abandoned.reset()
    with pytest.raises(CanfieldError, match="no longer played"):
        while not card.done:
            play_one_game(env)
    abandoned.close()
    play_one_game(env)
    assert np.array_equal(card.result().outcomes, evaluate(first, games=2).outcomes)


def test_a_loop_may_wait_for_a_slower_thread(monkeypatch):
    monkeypatch.setattr("canfield_train.benchmark.scored_games.MAX_IDLE_STEPS", 5)
    card, dealt, may_go_on = Scorecard(games=1), threading.Event(), threading.Event()

    def play_slowly(env):
        env.reset()
        dealt.set()
        may_go_on.wait()
        play_one_game(env)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(play_slowly, card.make())
        dealt.wait()
        try:
            for _ in range(10):
                play_one_game(card.make())
        finally:
            may_go_on.set()
    assert card.result().games == 1


def test_it_takes_the_options_of_its_id_and_says_no_more_than_it_knows(tmp_path):
    card = Scorecard("CanfieldCasino-v0", games=3)
    by_single_envs(card)
    card.save(tmp_path / "games.jsonl", name="mine")
    record = json.loads((tmp_path / "games.jsonl").read_text().splitlines()[0])
    assert (record["rules"], record["agent"], record["seed"]) == ("casino", "mine", None)
    assert card.result().mean_dollars < 0 and card.result().deterministic is None
