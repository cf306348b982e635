import random

import gymnasium as gym
import numpy as np
import pytest

from canfield_agents import load_agent, suggest
from canfield_env import CanfieldError, Game, load_deals
from canfield_env.game.game import unseen_cards

DEALS = load_deals("validation", 3)


def followed(agent, game):
    while moves := suggest(agent, game):
        unseen = unseen_cards(game)
        for move in moves[:-1]:
            game.play(move)
            assert unseen_cards(game) == unseen or set(moves) == {"draw"}
        game.play(moves[-1])
    return game


class Peeking:
    """Asks for every card, and chooses by the whole observation."""

    view, stock = "oracle", "press"

    def act(self, turn):
        rows = zip(turn.masks, turn.seeds(), strict=True)
        return [random.Random(int(bits)).choice(np.flatnonzero(mask)) for mask, bits in rows]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "rules"),
    [
        ("tips", "standard"),
        ("first", "strict"),
        ("ppo", "rainfall"),
        ("standard-table", "standard"),
        ("planner", "standard"),
        (Peeking(), "standard"),
    ],
)
def test_twin_deals_get_the_same_moves_and_those_can_be_played(agent, rules):
    agent = load_agent(agent, rules=rules, budget=10 if agent == "planner" else None)
    game, rng, card_moves = Game(DEALS[0], rules), random.Random(0), 0
    for _ in range(12):
        before, moves = game.moves, suggest(agent, game)
        assert game.moves == before and moves == suggest(agent, game.sample_hidden(rng))
        for move in moves or rng.sample(game.legal_moves(), 1):
            game.play(move)
            card_moves += move != "draw"
        if game.won or not game.legal_moves():
            break
    assert card_moves


@pytest.mark.slow
def test_following_ppo_plays_the_benchmarks_game(records_of):
    agent = load_agent("ppo")
    for record in records_of("ppo", deals=DEALS):
        game = followed(agent, Game(record["deal"]))
        ours, theirs = ([m for m in each if m != "draw"] for each in (game.moves, record["moves"]))
        assert game.won == record["won"] and ours == theirs[: len(ours)] and ours


@pytest.mark.slow
@pytest.mark.parametrize("name", ["planner", "ppo-recurrent"])
def test_an_agent_with_a_state_wins_an_easy_game(easy, name):
    assert followed(load_agent(name), Game(easy["deal"])).won


@pytest.mark.slow
def test_a_model_is_asked_behind_its_wrappers(easy):
    from sb3_contrib import MaskablePPO

    def wrapped(env):
        return gym.wrappers.FrameStackObservation(env, 2)

    model = MaskablePPO("MlpPolicy", wrapped(gym.make("CanfieldMoves-v0")), seed=0)
    game = followed(load_agent(model, env_wrapper=wrapped), Game(easy["deal"]))
    assert game.cards_home > 1


def test_bad_questions_say_why(easy):
    with pytest.raises(CanfieldError, match="expected a Game"):
        suggest("tips", easy["deal"])
    with pytest.raises(CanfieldError, match="unknown agent"):
        suggest("tipz", Game(easy["deal"]))
