from collections import Counter
from itertools import repeat
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError, Rules, load_deals
from canfield_env.rules import PRESETS
from games import DATA, LATER_MIXES, RULE_MIXES, STANDARD_WINS, won_game

POOL = load_deals("train", 4)


def dealt(seed, count=400, **options):
    env = gym.make("Canfield-v0", **options).unwrapped
    return [env.reset(seed=None if n else seed) and env.record()["deal"] for n in range(count)]


def test_a_pool_is_dealt_uniformly_by_the_seed():
    deals = dealt(0, deals=POOL)
    assert Counter(deals).keys() == set(POOL) and min(Counter(deals).values()) > 70
    assert deals == dealt(0, deals=POOL) != dealt(1, deals=POOL)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_games_in_progress_are_dealt_through_autoreset(mode, longest):
    record = won_game(PRESETS["standard"])
    late = [{"deal": each["deal"], "moves": each["moves"][:-1]} for each in (record, longest)]
    batch, wins = gym.make_vec("CanfieldMoves-v0", 3, deals=late, autoreset_mode=mode), 0
    batch.reset(seed=0)
    for _ in range(40):
        _, rewards, *_ = batch.step(np.zeros(3, int))
        wins += (rewards >= 1).sum()
    assert wins == (60 if mode == "NextStep" else 120)
    for now in batch.call("record"):
        start = next(each for each in late if each["deal"] == now["deal"])
        assert (now["env"]["deals"], now["moves"][-len(start["moves"]) :]) == (
            "pool",
            start["moves"],
        )


@pytest.mark.parametrize(
    ("deals", "cause"),
    [
        ([], "empty"),
        ("pool", "unknown deals"),
        (Path("deals.txt"), "load_deals"),
        ([POOL[0], POOL[1][3:]], "deal 2 of the pool.*51 cards"),
        ([{"deal": POOL[0], "moves": ["AS-home"] * 2}], "deal 1 of the pool: move"),
        ([{"cards": POOL[0]}], "unknown key"),
        ([{"deal": POOL[0], "move": ["draw"]}], "Did you mean 'moves'"),
        ([{"deal": POOL[0], "actions": [208]}], "unknown key 'actions'"),
        ([{"moves": ["draw"]}], "has no 'deal'"),
        ([{"deal": POOL[0], "moves": ["draw"], "rules": "strict"}], "does not play"),
        ([{key: STANDARD_WINS[0][key] for key in ("deal", "moves")}], "win the game already"),
        (STANDARD_WINS[:1], "win the game already"),
        (repeat("not even read"), "over the limit of 1,000,000"),
    ],
)
def test_a_faulty_pool_names_the_cause(deals, cause):
    with pytest.raises(CanfieldError, match=cause):
        gym.make("Canfield-v0", deals=deals)


def test_the_first_moves_of_a_won_record_are_a_start():
    record = STANDARD_WINS[0]
    assert dealt(0, 1, deals=[record | {"moves": record["moves"][:9]}]) == [record["deal"]]


def test_the_splits_are_fixed_and_no_environment_deals_from_validation_or_test():
    held_out = {*load_deals("validation", 2000), *load_deals("test", 2000)}
    assert len(held_out) == 4000 and load_deals("train", 9)[:4] == POOL
    assert held_out.isdisjoint([*load_deals("train", 2000), *dealt(0), *dealt(1)])
    assert len(load_deals(DATA / "published.tsv")) == 1000
    with pytest.raises(CanfieldError, match="Did you mean 'validation'"):
        load_deals("valdation")


def test_a_pool_does_not_compare_each_deals_rules_with_every_set_of_rules(monkeypatch):
    mixes, equal, comparisons = RULE_MIXES + LATER_MIXES, Rules.__eq__, []
    monkeypatch.setattr(Rules, "__eq__", lambda *pair: comparisons.append(1) or equal(*pair))

    def comparisons_for(size):
        comparisons.clear()
        pool = [{"deal": POOL[0], "rules": mixes[-1]}] * size
        env = gym.make("Canfield-v0", rules=mixes, stock="press", deals=pool)
        assert env.reset()[1]["rule_set"] == mixes.index(mixes[-1])
        return len(comparisons)

    assert comparisons_for(101) - comparisons_for(1) <= 2 * 100
