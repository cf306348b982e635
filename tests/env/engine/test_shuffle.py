import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import chisquare

from canfield_env.deals import stream_deal, stream_key
from canfield_env.engine.pack import shuffle


@pytest.fixture(scope="module")
def deals():
    cards, key = np.zeros((20_000, 52), np.int8), stream_key("uniformity")
    for index, deal in enumerate(cards):
        shuffle(deal, key, index)
    return cards.astype(int)


def test_a_seed_s_deals_never_change():
    env = gym.make("canfield_env:Canfield-v0").unwrapped
    dealt = []
    for seed in (0, None, 2**64 - 1):
        env.reset(seed=seed)
        dealt.append(env.record()["deal"])
    assert dealt == [
        "TH 2S 6S 8D QC 8S TD 4S 3S TC 9D 7C 3D 9S 5C 4D 5D JC JS 8H 3C 6D 6C 6H 7D 7H "
        "KH AH AD QH 8C QS 4H TS 4C 9C 5S KS 3H 5H KD KC 9H JH AS 2D JD AC 7S 2C QD 2H",
        "3C TD 7C QD TS 2C 8S JC TH 9C 8C 5S 6D KD 4C 9H 8H 3H QC AD 6H 7D JD QH JH AS "
        "2S 7H 6S 3D JS KH 5C 8D 4H 7S 5D 5H TC 2D KS KC 4S 6C 2H QS 3S 9D 9S AC 4D AH",
        "7D 5C 4S 3H KC KS 9S 9H 2D 3C 7H 2S 3D KH 9C 2C TD 8S AD 7C JS 5S 4C 6S 8C TS "
        "TC 6C 6H JD KD 9D 7S QD AC AH AS JH 2H QC 5D 8D 5H QH JC TH 6D 4H 4D QS 3S 8H",
    ]


def test_every_card_is_as_likely_in_every_place(deals):
    counts = np.bincount((deals + 52 * np.arange(52)).ravel())
    assert chisquare(counts, ddof=2 * 51).pvalue > 0.001


def test_neighbouring_cards_are_independent(deals):
    counts = np.bincount((52 * deals[:, :-1] + deals[:, 1:]).ravel(), minlength=52 * 52)
    assert chisquare(counts[~np.eye(52, dtype=bool).ravel()]).pvalue > 0.001


def test_nearby_seeds_and_streams_share_no_deals():
    keys = [stream_key("env", seed) for seed in (*range(40), 1212, 2**64, 2**64 + 1)]
    keys += [stream_key(name) for name in ("train", "validation", "test")]
    assert len({stream_deal(key, index) for key in keys for index in range(100)}) == 100 * len(keys)
