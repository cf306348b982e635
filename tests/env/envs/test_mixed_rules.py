"""`rules` as a list, from which each game samples its own."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError, ExtraGlobal, Global, MoveGlobal, Rules, solve
from games import LATER_MIXES, RULE_MIXES, deal_with

MIX = ["standard", "strict", "draw-one"]
DEAL = deal_with(columns="9C 9S 8H 2C", reserve="2S 2D")


def records(count, reset=None, **options):
    env = gym.make("Canfield-v0", **options).unwrapped
    return [env.reset(seed=None if n else 0, options=reset) and env.record() for n in range(count)]


def rules_counted(games):
    return Counter(game["rules"] for game in games)


def test_the_rules_are_sampled_uniformly_and_change_no_deal():
    games = records(200, rules=[*MIX, "strict"])
    assert [game["deal"] for game in games] == [game["deal"] for game in records(200)]
    assert rules_counted(games) == pytest.approx(
        {"standard": 50, "strict": 100, "draw-one": 50}, abs=18
    )


@pytest.mark.parametrize("encoding", ["cards", "moves"])
@pytest.mark.parametrize("rules", [MIX, ["standard", "casino", "superior"]])
def test_each_game_is_that_of_its_own_record(rules, encoding):
    env, met = gym.make("Canfield-v0", rules=rules, encoding=encoding).unwrapped, set()
    for seed in range(8):
        steps = [env.reset(seed=seed)]
        steps += [env.step(env.action_masks().argmax()) for _ in range(20)]
        record = env.record()
        alone = gym.make("Canfield-v0", rules=record["rules"], **record["env"])
        again = [alone.reset(options={"deal": record["deal"]})]
        for *_, info in steps:
            assert rules[info.pop("rule_set")] == record["rules"]
        np.testing.assert_equal(
            again + [alone.step(each) for each in record["actions"]],
            steps[: 1 + len(record["actions"])],
        )
        met.add(record["rules"])
    assert met == set(rules)


@pytest.mark.parametrize(
    ("encoding", "at"), [("cards", 1092 + len(Global)), ("moves", len(MoveGlobal))]
)
def test_the_observation_grows_only_for_a_later_field(encoding, at):
    def first(**options):
        env = gym.make("Canfield-v0", encoding=encoding, **options)
        return env.reset(options={"deal": DEAL, "rules": "standard"})[0]

    plain, extras = first(), slice(at, at + len(ExtraGlobal))
    assert np.array_equal(first(rules=["standard", "strict"]), plain)
    for longer in (first(rules=MIX), first(extended=True)):
        assert np.array_equal(np.delete(longer, extras), plain)
        shown = {name.name: longer[at + name] for name in ExtraGlobal if longer[at + name]}
        assert shown == {"DRAW": 3, "RESERVE_FIRST": 1}


@pytest.mark.parametrize("as_pool", [True, False])
def test_a_given_game_samples_its_rules_unless_it_names_them(as_pool):
    def games(start):
        return records(30, rules=MIX, **({"deals": [start]} if as_pool else {"reset": start}))

    assert set(rules_counted(games({"deal": DEAL}))) == set(MIX)
    assert set(rules_counted(games({"deal": DEAL, "rules": Rules(draw=1)}))) == {"draw-one"}
    late = games({"deal": DEAL, "moves": ["8H-9C"]})
    openings = {game["rules"]: game["moves"].index("8H-9C") for game in late}
    assert openings == {"standard": 13, "strict": 13, "draw-one": 35}
    split = {"deal": DEAL, "moves": ["8H-9C", "8H-9S"]}
    with pytest.raises(CanfieldError, match=r"under strict, move 2.*Give the 'rules'"):
        games(split)
    assert set(rules_counted(games(split | {"rules": "standard"}))) == {"standard"}


@pytest.mark.slow
def test_winnable_deals_are_winnable_under_the_rules_that_they_sampled():
    games = records(12, rules=["strict", "published-whole"], deals="winnable")
    assert len(rules_counted(games)) == 2
    assert {solve(game["deal"], game["rules"]).verdict for game in games} == {"won"}


def test_skipping_deals_does_not_favour_the_easier_rules(monkeypatch):
    def is_winnable(deal, rules):
        return rules.name == "standard" or deal[1] == "S"

    monkeypatch.setattr("canfield_env.solver.solving.is_winnable", is_winnable)
    games = records(100, rules=MIX[:2], deals="winnable")
    assert rules_counted(games)["strict"] == pytest.approx(50, abs=12)


@pytest.mark.parametrize("env_id", ["Canfield-v0", "CanfieldText-v0"])
def test_info_gives_the_index_of_the_games_rules_only_for_a_list(env_id):
    env, met = gym.make(env_id, rules=MIX), set()
    for seed in range(8):
        infos = env.reset(seed=seed)[1], env.step("1" if "Text" in env_id else 0)[-1]
        assert {MIX[info["rule_set"]] for info in infos} == {env.unwrapped.record()["rules"]}
        met.add(infos[0]["rule_set"])
    assert met == {0, 1, 2}
    assert gym.make(env_id, rules=["strict"]).reset()[1]["rule_set"] == 0
    assert "rule_set" not in gym.make(env_id, rules="strict").reset()[1]


def test_same_step_autoreset_gives_the_rules_of_the_game_that_ended():
    envs = gym.make_vec("Canfield-v0", 8, rules=MIX, autoreset_mode="SameStep", stall_limit=1)

    def rule_sets():
        return [MIX.index(record["rules"]) for record in envs.call("record")]

    envs.reset(seed=0)
    ended = rule_sets()
    infos = envs.step(envs.action_masks().argmin(axis=1))[-1]
    assert infos["final_info"]["rule_set"].tolist() == ended
    assert infos["rule_set"].tolist() == rule_sets() != ended


@pytest.mark.parametrize("encoding", ["cards", "moves"])
def test_extended_all_shows_every_rule_field(encoding):
    mixes = list(dict.fromkeys(RULE_MIXES + LATER_MIXES))
    options = {"rules": mixes, "encoding": encoding, "stock": "press"}
    env, shorter = (gym.make("Canfield-v0", extended=each, **options) for each in ("all", True))
    first = len(MoveGlobal) if encoding == "moves" else 1092 + Global.ANY_GROUP
    added = slice(first + 6, first + 12) if encoding == "moves" else slice(0)
    shown = set()
    for rules in mixes:
        start = {"deal": DEAL, "rules": rules}
        observation, expected = env.reset(options=start)[0], shorter.reset(options=start)[0]
        assert observation in env.observation_space
        assert np.array_equal(np.delete(observation, added), expected)
        shown.add(observation[first : first + 12].tobytes())
    assert len(shown) == len(mixes)


def test_extended_all_gives_moves_the_rule_fields_of_cards_and_is_recorded():
    moves = gym.make("CanfieldMoves-v0", rules="strict", extended="all").unwrapped
    observation, cards = moves.reset(seed=0)[0], gym.make("CanfieldStrict-v0").reset(seed=0)[0]
    assert observation[len(MoveGlobal) + 6 :][:6].tolist() == cards[-6:].tolist()
    again = gym.make("Canfield-v0", rules="strict", **moves.record()["env"])
    assert np.array_equal(again.reset(seed=0)[0], observation)
