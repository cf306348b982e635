import random

import pytest

from canfield_env import CanfieldError, Game, Rules
from canfield_env.game.game import engine_state
from canfield_env.game.notation import move_names
from games import (
    LATER_MIXES,
    RELATIVES,
    RULE_MIXES,
    STANDARD_WINS,
    each_of,
    long_game,
    random_deal,
    won_game,
)
from model import RANKS, Model


def assert_same(game, model):
    assert sorted(game.legal_moves()) == sorted(model.legal_moves())
    layout = game.layout(reveal=True)
    assert layout.columns == tuple(map(tuple, model.columns))
    assert layout.foundations == tuple(map(tuple, model.homes.values()))
    assert (layout.reserve, layout.waste) == (tuple(model.reserve), tuple(model.waste))
    assert layout.stock == tuple(model.stock[::-1])
    assert (game.won, layout.passes_left) == (model.won, model.passes_left)


def state_bytes(game):
    """All that the engine knows of a game, and so more than `assert_same` compares."""
    position, deal = engine_state(game)
    return position.tobytes(), deal.cards.tobytes()


def wander(game, model, rng, steps):
    """Play at random, checking each position against the model, and then undo every move."""
    trail = []
    while len(trail) < steps and (moves := game.legal_moves()):
        trail.append(state_bytes(game))
        game.play(move := rng.choice(moves))
        model = model.after(move)
        assert_same(game, model)
    for earlier in reversed(trail):
        game.undo()
        assert state_bytes(game) == earlier


def follow(record, rules, rng, detours):
    game, model = Game(record["deal"], rules), Model(record["deal"], rules)
    for move in record["moves"]:
        assert_same(game, model)
        if rng.random() < detours:
            wander(game, model, rng, 6)
        game.play(move)
        model = model.after(move)
    assert_same(game, model)
    assert model.won == record["won"]


@each_of(RULE_MIXES + LATER_MIXES)
def test_random_play(rules):
    rng = random.Random(str(rules))
    deal = random_deal(rng.random())
    game, model = Game(deal, rules), Model(deal, rules)
    wander(game, model, rng, 130)
    assert_same(game, model)


@each_of(LATER_MIXES)
def test_long_games_under_the_later_rules(rules):
    follow(long_game(rules), rules, random.Random(0), detours=0.15)


@each_of(RULE_MIXES)
def test_skilled_play_with_random_detours(rules):
    follow(won_game(rules), rules, random.Random(0), detours=0.15)


@pytest.mark.slow
def test_every_reference_win_replays():
    assert len(STANDARD_WINS) == 107
    for record in STANDARD_WINS:
        game = Game(record["deal"])
        for move in record["moves"]:
            game.play(move)
        assert game.won
        assert game.legal_moves() == []


@pytest.mark.slow
def test_columns_of_52_cards():
    records = [record for record in STANDARD_WINS if record["longest_column"] == 52]
    assert records
    for record in records[:3]:
        follow(record, Rules(), random.Random(0), detours=0.2)


@each_of(RULE_MIXES[::7] + RELATIVES)
def test_every_other_move_is_refused_and_changes_nothing(rules):
    record = long_game(rules)
    game, model = Game(record["deal"], rules), Model(record["deal"], rules)
    for number, move in enumerate(record["moves"]):
        if number % 40 == 0:
            for illegal in set(move_names(RANKS.index(model.base))) - model.legal_moves():
                with pytest.raises(CanfieldError, match="not a legal move"):
                    game.play(illegal)
            assert_same(game, model)
        game.play(move)
        model = model.after(move)


@each_of(RULE_MIXES[::7] + RELATIVES)
def test_keys_are_equal_just_when_positions_are(rules):
    rng, pairs = random.Random(0), set()
    record = long_game(rules)
    game, model = Game(record["deal"], rules), Model(record["deal"], rules)
    for move in record["moves"]:
        other, other_model = game.clone(), model
        for _ in range(8):
            pairs.add((other.key(), other_model.position()))
            if moves := other.legal_moves():
                other.play(detour := rng.choice(moves))
                other_model = other_model.after(detour)
        game.play(move)
        model = model.after(move)
    keys, positions = zip(*pairs, strict=True)
    assert len(set(keys)) == len(set(positions)) == len(pairs) > 100
