import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError, load_deals
from canfield_env.wrappers import MaskInObservation
from canfield_train import Scorecard, evaluate
from canfield_train.benchmark import scored_games
from canfield_train.benchmark.recorded import results_in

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


def by_a_batch(mode, **options):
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


LOOPS = {"single": by_single_envs, "sb3": by_sb3, "threads": by_a_batch("NextStep", threads=2)}
LOOPS |= {mode: by_a_batch(mode) for mode in ("NextStep", "SameStep", "Disabled")}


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


def test_a_batch_shows_what_single_envs_show():
    cards = [Scorecard(games=6) for _ in range(2)]
    batches = cards[0].make_vec(2), gym.vector.SyncVectorEnv([cards[1].make] * 2)
    ours, theirs = (envs.reset(seed=0) for envs in batches)
    while cards[0]._dealer.finished < 4:
        np.testing.assert_equal(ours, theirs)
        ours, theirs = (envs.step(ours[-1]["action_mask"].argmax(1)) for envs in batches[::-1])


@pytest.mark.parametrize("how", ["reset", "close", "TimeLimit"])
def test_a_game_that_is_cut_short_is_lost_but_one_not_begun_is_dealt_again(how, easy, tmp_path):
    deals = [easy["deal"], *load_deals("validation", 1)]
    card = Scorecard(deals=deals)
    env = card.make(max_episode_steps=2 if how == "TimeLimit" else None)
    for seed in (1, 2, None):
        env.reset(seed=seed)
        assert env.unwrapped.record()["deal"] == deals[0]
    env.close()
    play_one_game(env) if how == "TimeLimit" else env.step(env.reset()[1]["action_mask"].argmax())
    if how == "close":
        env.close()
        env = card.make()
    env.reset()
    assert env.unwrapped.record()["deal"] == deals[1]
    with pytest.raises(CanfieldError, match="only 1 of the 2 games"):
        card.result()
    while not card.done:
        play_one_game(env)
    assert (card.result().wins, card.result().per_game["ending"][0]) == (0, "truncated")
    assert card.result().cut_short and "lost by being cut short" in str(card.result())
    card.save(tmp_path / "games.jsonl")
    assert np.array_equal(results_in(tmp_path / "games.jsonl")[0].outcomes, card.result().outcomes)


def test_later_games_are_training_deals_and_do_not_count():
    card = Scorecard(games=2)
    env, deals = card.make(), []
    for _ in range(6):
        play_one_game(env)
        deals.append(env.unwrapped.record()["deal"])
    assert deals[:2] == load_deals("test", 2) and set(deals[2:]).isdisjoint(load_deals("test", 99))
    assert (card.result().games, card.result().deals) == (2, "test deals (suite v1)")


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
        (lambda card, deal: card.save("games.jsonl"), "play on"),
    ],
)
def test_what_would_change_the_task_is_refused(attempt, cause):
    with pytest.raises(CanfieldError, match=cause):
        attempt(Scorecard(games=2), load_deals("train", 1)[0])


def test_a_loop_that_waits_for_an_abandoned_environment_is_told_so(monkeypatch):
    monkeypatch.setattr(scored_games, "_MOST_IDLE_STEPS", 50)
    card = Scorecard(games=2)
    abandoned, env = card.make(), card.make()
    abandoned.reset()
    with pytest.raises(CanfieldError, match="no longer played"):
        while not card.done:
            play_one_game(env)
    abandoned.close()
    play_one_game(env)
    assert np.array_equal(card.result().outcomes, evaluate(first, games=2).outcomes)


def test_it_takes_the_options_of_its_id_and_says_no_more_than_it_knows(tmp_path):
    card = Scorecard("CanfieldCasino-v0", games=3)
    by_single_envs(card)
    card.save(tmp_path / "games.jsonl", name="mine")
    record = json.loads((tmp_path / "games.jsonl").read_text().splitlines()[0])
    assert (record["rules"], record["agent"], record["seed"]) == ("casino", "mine", None)
    assert card.result().mean_dollars < 0 and card.result().deterministic is None
