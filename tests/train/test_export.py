"""Minari loads what `canfield export` writes, and the environment agrees with every step."""

import cProfile
import itertools
import json
import pstats
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import Game, Global
from canfield_env.deals import split_deals
from canfield_env.envs.encodings.card_features import GLOBALS_AT
from canfield_train import evaluate
from canfield_train.cli import main
from processes import ROOT

minari = pytest.importorskip("minari", reason="needs the extra 'minari'")
pytestmark = pytest.mark.heavy

ID = "canfield/games-v0"
DRAW = 208


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "sets")


def read(path="games.jsonl"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write(records):
    Path("games.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def export(*flags):
    assert main(["export", "games.jsonl", "--id", ID, *flags]) == 0
    return minari.load_dataset(ID)


def wanderer(deal, rules, moves):
    """A person who repeats positions, stalls and plays on when all is lost."""
    game, lots = Game(deal, rules), random.Random(deal)
    while len(game.moves) < moves and (legal := game.legal_moves()):
        game.play(lots.choice(legal))
    return game.record() | {"agent": "person"}


def card_moves(moves):
    return [move for move in moves if move != "draw"]


def check(dataset, records):
    """Every game is whole, and is the environment's own up to any dead end. Counts those."""
    env, past_dead_end = dataset.recover_environment(), 0
    notes = dataset.storage.get_episode_metadata(dataset.episode_indices)
    for episode, note, record in zip(dataset, notes, records, strict=True):
        observation, info = env.reset(options=note["options"])
        moves = list(map(env.unwrapped.describe, episode.actions))
        assert note["options"]["deal"] == record["deal"]
        assert card_moves(moves) == card_moves(record["moves"])
        assert env.spec.kwargs["stock"] == "reach" or moves == record["moves"]
        assert episode.infos["action_mask"][np.arange(len(episode)), episode.actions].all()
        assert episode.infos["is_success"][-1] == record["won"]
        assert not (episode.terminations | episode.truncations)[:-1].any()
        assert episode.terminations[-1] != episode.truncations[-1]
        for row in range(len(episode) + 1):
            np.testing.assert_equal(episode.observations[row], observation)
            np.testing.assert_equal({key: each[row] for key, each in episode.infos.items()}, info)
            if row == len(episode):
                break
            observation, reward, ended, _, info = env.step(episode.actions[row])
            assert reward == episode.rewards[row]
            if ended != episode.terminations[row]:
                assert env.unwrapped.record()["ending"] == "dead_end"
                past_dead_end += 1
                break
    return past_dead_end


@pytest.mark.parametrize("view", ["memory", "table"])
def test_an_agents_games_are_its_own_steps(view):
    evaluate("tips", view=view, games=8, out="games.jsonl")
    dataset, records = export(), read()
    assert check(dataset, records) == 0
    assert [episode.actions.tolist() for episode in dataset] == [r["actions"] for r in records]
    assert all(episode.terminations[-1] for episode in dataset)
    assert records[0]["env"].items() <= dataset.env_spec.kwargs.items()
    assert minari.list_local_datasets()[ID]["algorithm_name"] == "tips"


@pytest.mark.parametrize("stock", ["press", "reach"])
def test_the_solvers_wins(stock, capsys):
    assert (
        main(["solve", "--rules=published", "--games=6", "--workers=1", "--out=games.jsonl"]) == 0
    )
    dataset, wins = export("--stock", stock), [record for record in read() if record["won"]]
    assert check(dataset, wins) == 0
    out = capsys.readouterr().out
    assert f"no step: {6 - len(wins)}" in out and "hidden cards" in out


@pytest.mark.parametrize("flags", [[], ["--view=memory"], ["--stock=reach"]])
@pytest.mark.parametrize("rules", ["standard", "strict"])
def test_a_persons_games_are_whole_past_every_limit(rules, flags, capsys):
    records = [wanderer(deal, rules, 400) for deal in split_deals("test", 4)]
    assert all(card_moves(record["moves"]) for record in records)
    write(records)
    dataset = export(*flags)
    past_dead_end = check(dataset, records)
    out = capsys.readouterr().out
    assert (f"are whole: {past_dead_end}." in out) == (past_dead_end > 0)
    if flags == ["--view=memory"]:
        assert past_dead_end > 0
    if flags == []:  # with no memory, the environment sees few dead ends
        assert "stall limit of 96 is lifted" in out
        assert dataset.recover_environment(eval_env=True).spec.kwargs["stall_limit"] == 96


def test_the_stall_count_runs_on_past_a_dead_end():
    write([wanderer(hopeless_deal(), "strict", 60)])
    episode = export("--view=memory")[0]
    assert episode.observations[:, GLOBALS_AT + Global.STALL].tolist() == list(range(61))
    assert episode.terminations.tolist() == [False] * 59 + [True]


def hopeless_deal():
    env = gym.make("CanfieldStrict-v0")
    masks = (
        (deal, env.reset(options={"deal": deal})[1]["action_mask"])
        for deal in split_deals("test", 3000)
    )
    return next(deal for deal, mask in masks if mask[DRAW])


def test_a_deal_with_no_first_move_is_one_step():
    evaluate("greedy", rules="strict", deals=[hopeless_deal()], out="games.jsonl")
    dataset = export()
    assert check(dataset, read()) == 0 and dataset[0].actions.tolist() == [DRAW]


def test_a_repeated_position_lifts_the_repeat_mask_alone(capsys):
    win = read(ROOT / "tests/data/standard-wins.jsonl")[0]
    game = Game(win["deal"])
    for at, move in enumerate(win["moves"]):
        if detour := there_and_back(game):
            win["moves"][at:at] = detour
            break
        game.play(move)
    write([win])
    dataset = export()
    assert check(dataset, [win]) == 0
    assert dataset.env_spec.kwargs["repeats"] == "allow"
    assert "stall limit" not in capsys.readouterr().out


def there_and_back(game):
    for there in card_moves(game.legal_moves()):
        away = game.clone()
        away.play(there)
        for back in card_moves(away.legal_moves()):
            home = away.clone()
            home.play(back)
            if home.key() == game.key():
                return [there, back]
    return None


def test_rules_and_won_choose_among_mixed_games():
    wins = read(ROOT / "tests/data/standard-wins.jsonl")[:1]
    write([*wins, wanderer(wins[0]["deal"], "strict", 9), wanderer(wins[0]["deal"], "standard", 9)])
    assert check(export("--rules=standard", "--won"), wins) == 0


def played_in(env, games):
    """Records of a player who takes many masked actions, with what it was shown at the start."""
    env.action_space.seed(0)
    for seed in range(games):
        (first, info), over = env.reset(seed=seed), False
        while not over:
            mask = info["action_mask"] if env.action_space.np_random.random() < 0.7 else None
            _, _, over, _, info = env.step(env.action_space.sample(mask))
        yield env.unwrapped.record(), first


@pytest.mark.parametrize("flags", [[], ["--rules=standard"]])
def test_the_games_of_an_env_with_mixed_rules_and_masked_actions(flags):
    env = gym.make("Canfield-v0", rules=["standard", "casino", {"draw": 2}], stall_limit=12)
    played = [game for game in played_in(env, 8) if not flags or game[0]["rules"] == "standard"]
    records = [record for record, _ in played]
    assert any(len(record["actions"]) > len(record["moves"]) for record in records)
    assert len({str(record["rules"]) for record in records}) == (1 if flags else 3)
    write(records)
    dataset = export(*flags)
    assert check(dataset, records) == 0
    np.testing.assert_equal([each.observations[0] for each in dataset], [at for _, at in played])


def test_the_work_grows_with_the_games_and_not_with_games_times_sets_of_rules():
    def calls_to_export(games):
        write(Game(deal, rules).record() | {"moves": ["draw"]} for rules in rule_sets[:games])
        with cProfile.Profile() as profile:
            assert main(["export", "games.jsonl", f"--id=games-v{next(versions)}"]) == 0
        return pstats.Stats(profile).total_calls

    deal, versions = next(iter(split_deals("test", 1))), itertools.count()
    rule_sets = [
        {"passes": passes, "draw": draw, "worry_back": worry_back}
        for passes, draw, worry_back in itertools.product(range(1, 10), (1, 2, 3), (True, False))
    ]
    calls_to_export(2)  # which imports and compiles
    few, some, many = map(calls_to_export, (10, 30, 50))
    assert many - some < 1.05 * (some - few)


def test_one_game_with_limited_passes_makes_every_press_a_step():
    evaluate("greedy", games=1, out="games.jsonl")
    records = [*read(), wanderer(read()[0]["deal"], "rainfall", 30)]
    write(records)
    dataset = export()
    check(dataset, records)
    assert dataset.env_spec.kwargs["stock"] == "press"


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"moves": ["draw", "AS-AS"]}, [], "line 1: move 2"),
        ({"won": True}, [], "line 1: the record says won"),
        ({"env": {"stall_limit": "soon"}}, [], "line 1: stall_limit must be"),
        ({"env": 3}, [], "line 1"),
        ({"moves": []}, [], "no game has a step"),
        ({"moves": ["draw"] * 100_001}, [], "over the limit"),
        ({}, ["--won"], "no game is left"),
        ({}, ["--view=table", "--stock=reach"], "error: stock 'reach' needs a view with memory"),
        ({}, ["--id=../up-v0"], "in letters, digits, - and _"),
        ({}, ["--id=my games-v0"], "in letters, digits, - and _"),
        ({}, ["--id=games"], "An id is NAME-vN"),
        ({}, ["--id=mine/-v0"], "or NAMESPACE/NAME-vN"),
        ({}, ["--id=t/a-v0"], "a namespace has at least two characters"),
        ({}, ["--id=/mine/a-v0"], "or NAMESPACE/NAME-vN"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(change, flags, cause, capsys):
    write([wanderer(next(iter(split_deals("test", 1))), "standard", 5) | change])
    own_id = any(flag.startswith("--id") for flag in flags)
    assert main(["export", "games.jsonl", *flags, *([] if own_id else ["--id", ID])]) == 1
    assert cause in capsys.readouterr().err
    assert not list(Path("sets").glob("*"))


def test_a_data_set_is_never_overwritten(capsys):
    evaluate("greedy", games=3, out="games.jsonl")
    export()
    evaluate("greedy", games=1, out="games.jsonl")
    assert main(["export", "games.jsonl", "--id", ID]) == 1
    assert "already exists" in capsys.readouterr().err
    assert minari.load_dataset(ID).total_episodes == 3


def test_games_under_moves_keep_their_slots_and_others_can_be_given_slots():
    evaluate("first", games=4, out="games.jsonl")
    records = read()
    write(
        records
        + [
            Game(record["deal"]).record() | {"moves": record["moves"][:20]}
            for record in records[:1]
        ]
    )
    dataset = export()
    env = dataset.recover_environment()
    assert env.observation_space.dtype == np.float32 and len(dataset) == 5
    for episode, record in zip(dataset, records, strict=False):
        assert episode.actions.tolist() == record["actions"]
        seen = [env.reset(options={"deal": record["deal"]})[0]]
        seen += [env.step(action)[0] for action in episode.actions]
        assert np.array_equal(seen, episode.observations)
