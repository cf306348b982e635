import random
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CardRow, Game, Rules
from games import LATER_MIXES, RULE_MIXES, STANDARD_WINS, each_of, long_game, random_deal, won_game
from model_episode import ModelEpisode

MODES = [
    {"view": view, "stock": stock, "repeats": repeats}
    for view in ("table", "memory", "oracle")
    for stock in ("press", "reach")
    for repeats in ("mask", "allow")
    if (view, stock) != ("table", "reach")
]


def modes_for(rules):
    return [mode for mode in MODES if mode["stock"] == "press" or not rules.passes]


def offered(env, info):
    return {env.describe(action) for action in np.flatnonzero(info["action_mask"])}


def assert_same_observation(observation, model, moves):
    rows = observation[: 52 * len(CardRow)].reshape(52, -1).tolist()
    shown = [{name.name: row[name] for name in CardRow if row[name]} for row in rows]
    assert shown == model.rows(moves)
    assert observation[52 * len(CardRow) :].tolist() == model.globals()


def play_beside_model(deal, rules, mode, rng, moves=(), look_every=8):
    """One random episode. Returns how it ended."""
    limit = 30 if rules.draw == 3 else 50
    env = gym.make("Canfield-v0", rules=rules, stall_limit=limit, **mode).unwrapped
    observation, info = env.reset(options={"deal": deal, "moves": moves})
    model, over = ModelEpisode(deal, rules, moves=moves, **mode), False
    while not over:
        legal = model.offered()
        assert offered(env, info) == legal
        if rng.randrange(look_every) == 0:
            assert_same_observation(observation, model, legal)
        move = rng.choice(sorted(legal))
        observation, reward, over, _, info = env.step(env.action_of(move))
        assert reward == pytest.approx(model.step(move) if model.successors else 0)
        assert (info["is_success"], info["cards_home"]) == (model.game.won, len(model.game.home))
        assert over or model.stall < limit

    record = env.record()
    assert offered(env, info) == {"draw"}
    assert {
        "won": lambda: model.game.won,
        "no_move": lambda: not model.successors,
        "dead_end": lambda: not model.can_progress(),
        "stalled": lambda: model.stall == limit,
    }[record["ending"]]()
    game = Game(record["deal"], record["rules"])
    for move in record["moves"]:
        game.play(move)
    assert game.layout(reveal=True).columns == tuple(map(tuple, model.game.columns))
    assert game.layout(reveal=True).waste == tuple(model.game.waste)
    return record["ending"]


@each_of(RULE_MIXES + LATER_MIXES)
def test_episodes_from_the_deal_and_from_deep_in_a_game(rules):
    rng, record = random.Random(str(rules)), (won_game if rules in RULE_MIXES else long_game)(rules)
    first, *modes = rng.sample(modes_for(rules), 3)
    play_beside_model(random_deal(str(rules)), rules, first, rng)
    for mode in modes:
        moves = record["moves"][: rng.randrange(len(record["moves"]))]
        play_beside_model(record["deal"], rules, mode, rng, moves)


@pytest.mark.parametrize("mode", MODES, ids=lambda mode: "-".join(mode.values()))
def test_a_column_of_52_is_observed(mode):
    record = next(record for record in STANDARD_WINS if record["longest_column"] == 52)
    game = Game(record["deal"])
    while max(map(len, game.layout().columns)) < 52:
        game.play(record["moves"][len(game.moves)])
    play_beside_model(game.deal, Rules(), mode, random.Random(0), game.moves, look_every=4)


@pytest.mark.slow
@pytest.mark.parametrize("mixes", [RULE_MIXES, LATER_MIXES], ids=["first", "later"])
def test_every_dead_end_is_one(mixes):
    rng, endings = random.Random(1), Counter()
    for rules in mixes:
        stock = rng.choice(modes_for(rules))["stock"]
        mode = {"view": "memory", "stock": stock, "repeats": "mask"}
        endings[play_beside_model(random_deal(rng.random()), rules, mode, rng, look_every=999)] += 1
    assert endings["dead_end"] >= 10
