"""The `moves` encoding is the same game as `cards`, and its facts are what their names say."""

import random

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError, MoveGlobal, MoveRow
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.settings import Settings
from canfield_env.rules import PRESETS
from games import LATER_MIXES, RULE_MIXES, deal_with, each_of, long_game, won_game

TRACKS = [("table", "press"), ("memory", "press"), ("memory", "reach"), ("oracle", "reach")]
DRAW = 59


def make(encoding="moves", **options):
    return gym.make("Canfield-v0", encoding=encoding, **options).unwrapped


def offered(env):
    return [env.describe(action) for action in np.flatnonzero(env.action_masks())]


def parts(observation):
    return observation[: len(MoveGlobal)], observation[-12 * len(MoveRow) :].reshape(
        12, len(MoveRow)
    )


def play_beside_cards(deal, choose, **options):
    """Yields the `moves` env and its observation before each move, which `choose` picks."""
    cards, moves = make("cards", **options), make(**options)
    _, (observation, _) = (env.reset(options={"deal": deal}) for env in (cards, moves))
    over = False
    while not over:
        legal = offered(cards)
        move = choose(legal)
        assert sorted(offered(moves)) == sorted(legal)
        assert observation in moves.observation_space
        yield moves, observation
        (_, *theirs, their_info), (observation, *ours, info) = (
            env.step(env.action_of(move)) for env in (cards, moves)
        )
        assert ours == theirs
        assert info | {"action_mask": 0} == their_info | {"action_mask": 0}
        over = ours[1]
    assert moves.record()["moves"] == cards.record()["moves"]


@each_of(RULE_MIXES[::3] + LATER_MIXES[::3])
def test_random_games_are_the_same_as_under_cards(rules):
    rng, deal = random.Random(0), long_game(rules)["deal"]
    for view, stock in TRACKS[: 2 if rules.passes else None]:
        options = {"rules": rules, "view": view, "stock": stock, "stall_limit": 15}
        assert list(play_beside_cards(deal, rng.choice, **options))


@pytest.mark.parametrize("stock", ["press", "reach"])
@pytest.mark.parametrize("rules", ["standard", "strict", "published", "draw-one"])
def test_the_solvers_wins_replay(rules, stock):
    record = won_game(PRESETS[rules])
    line = iter([move for move in record["moves"] if stock == "press" or move != "draw"])
    options = {"rules": rules, "stock": stock, "repeats": "allow"}
    *_, (env, _) = play_beside_cards(record["deal"], lambda _: next(line), **options)
    assert env.record()["won"]


def test_an_action_is_the_same_move_whether_or_not_its_position_was_shown():
    shown, blind = (EpisodeBatch(Settings.choose(encoding="moves"), 64) for _ in range(2))
    rng = np.random.default_rng(0)
    for batch in (shown, blind):
        batch.set_stream(slice(None), np.arange(64))
        batch.deal(np.arange(64))
    for step in range(60):
        actions = rng.integers(0, 10, 64)  # masked ones too, and some past the slots that are kept
        shown.step(actions)
        if step % 3 == 0:
            blind.observe_all()
        blind.advance(actions)
        assert np.array_equal(shown.field("position"), blind.field("position"))


def test_every_move_has_a_slot_beside_spaces_and_the_longest_column(longest):
    line, options = (
        iter(longest["moves"]),
        {"stock": "press", "repeats": "allow", "stall_limit": 999},
    )
    steps = play_beside_cards(longest["deal"], lambda _: next(line), **options)
    assert max(env.action_masks().sum() for env, _ in steps) > 51


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["standard", "draw-one", "superior"])
def test_a_row_holds_the_change_that_its_move_then_makes(rules):
    env, rng, checked = make(rules=rules), random.Random(0), 0
    gains = np.where(np.isin(range(13), [8, 9, 11, 12]), 1, 3)
    for seed in range(12):
        (observation, info), over = env.reset(seed=seed), False
        talon = set(env.game().layout(reveal=True).stock)
        while not over and not info["action_mask"][DRAW]:
            before, rows = parts(observation)
            assert np.array_equal(rows[:, MoveRow.FILLED], info["action_mask"][: len(rows)])
            slot = rng.randrange(int(rows[:, MoveRow.FILLED].sum()))
            move, piles = env.describe(slot), env.episodes.layout(0)
            observation, _, over, _, info = env.step(slot)
            row, after = rows[slot], parts(observation)[0]
            assert row[MoveRow.TO_HOME] == move.endswith("home")
            assert row[MoveRow.FROM_STOCK] == (move[:2] in talon)
            talon.discard(move[:2])
            assert row[MoveRow.FROM_HOME] == any(move[:2] in pile for pile in piles.foundations)
            assert row[MoveRow.DIGS] == (after[MoveGlobal.RESERVE] < before[MoveGlobal.RESERVE])
            shows_a_card = row[MoveRow.DIGS] and len(piles.reserve) > 1 and rules != "superior"
            change = 0 if shows_a_card else (after - before)[:13] * gains
            np.testing.assert_allclose(row[:13], change, atol=1e-5)
            checked += 1
    assert checked > 150


@pytest.mark.parametrize(
    ("stock", "nearness"),
    [("2S 3S 9D", 11 / 16), ("9D 2S 3S", 4 / 16)],
    ids=["in reach", "covered"],
)
def test_nearness_counts_the_cards_that_must_go_first(stock, nearness):
    deal = deal_with(base="AC", columns="TS 4C 4S 6C", reserve="8C 9H", stock=stock)
    position, _ = parts(make().reset(options={"deal": deal})[0])
    assert position[MoveGlobal.RESERVE_NEAR_COLUMN] == nearness


def test_an_empty_slot_plays_the_first_move_and_is_flagged():
    env, twin, strict = make(), make(), make(illegal="raise")
    for each in (env, twin, strict):
        each.reset(seed=1)
    for empty in (DRAW, 30):
        (ours, *_, info), (theirs, *_, their_info) = env.step(empty), twin.step(0)
        assert np.array_equal(ours, theirs)
        assert (info["illegal_action"], their_info["illegal_action"]) == (True, False)
    record = env.record()
    assert (record["actions"], record["env"]["encoding"]) == ([DRAW, 30], "moves")
    assert record["moves"] == twin.record()["moves"]
    with pytest.raises(CanfieldError, match="an empty slot"):
        strict.step(30)
    with pytest.raises(CanfieldError, match="not legal now"):
        strict.action_of("draw")


def test_under_press_the_last_slot_draws():
    env = make(stock="press")
    env.reset(seed=1)
    assert (env.action_of("draw"), env.action_space.n) == (DRAW, DRAW + 1)
    assert not env.step(DRAW)[-1]["illegal_action"]
    assert env.record()["moves"] == ["draw"]
