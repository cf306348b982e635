import hashlib
import itertools
import random
import re

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError
from canfield_env.envs.text import MAX_REPLY_LENGTH
from canfield_env.game.rules_text import rules_text
from canfield_env.rules import PRESETS
from canfield_train import Scorecard
from games import deal_with

pytestmark = pytest.mark.gymnasium

DEAL = deal_with(columns="9C 9S 8H 2C", reserve="2S 2D", stock="8C 3D 4D")


@pytest.fixture(params=["CanfieldText-v0", "CanfieldText-v1"])
def env_id(request):
    return request.param


def started(env_id="CanfieldText-v0", **options):
    env = gym.make(env_id, **options).unwrapped
    env.reset(options={"deal": DEAL})
    return env


@pytest.mark.parametrize(
    "options", [{}, {"view": "table"}, {"rules": ["casino", "superior"], "reward": "cards"}]
)
def test_it_is_the_same_game_as_under_cards(options):
    words, arrays = (
        gym.make(name, stall_limit=20, **options).unwrapped
        for name in ("CanfieldText-v0", "Canfield-v0")
    )
    rng = random.Random(0)
    for seed in range(4):
        (text, info), _, over = words.reset(seed=seed), arrays.reset(seed=seed), False
        assert text.startswith(rules_text(arrays.game().rules))
        while not over:
            assert info["moves"] == list(
                map(arrays.describe, np.flatnonzero(arrays.action_masks()))
            )
            number, move = rng.choice(list(enumerate(info["moves"], 1)))
            assert f"[{number}] {move}" in text and text in words.observation_space
            text, reward, over, _, info = words.step(f"Hm.\nMove: {rng.choice([number, move])}")
            assert (reward, over) == arrays.step(arrays.action_of(move))[1:3]
        assert words.record() == arrays.record()
        assert info["moves"] == [] and "The game is lost" in text
        assert words.step("draw")[:3] == (text, 0, True)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("Je ne sais pas \U0001f937", "names no move"),
        ("77", "no move 77"),
        ("2C-home", "builds up in suit"),
        ("8C-home", "draws cannot bring 8C to the top"),
        ("4D-home", "7D is next"),
        ("draw", "need not draw"),
        ("8H-9S", "already met"),
    ],
)
def test_a_refused_reply_counts_as_a_step_and_is_told_why(env_id, reply, why):
    env, strict = started(env_id), started(env_id, illegal="raise")
    for each in (env, strict):
        each.step("8H-9S")
        moves = each.step("8H-9C")[-1]["moves"]
    before = env.record()["moves"]
    text, reward, over, _, info = env.step(reply)
    assert why in text.splitlines()[0] and f"[1] {moves[0]}" in text
    assert (reward, over, info["illegal_action"], info["moves"]) == (0, False, True, moves)
    assert (env.record()["moves"], len(env.record()["actions"])) == (before, 3)
    assert reply in env.action_space and text in env.observation_space
    with pytest.raises(CanfieldError, match=why):
        strict.step(reply)


def test_a_refusal_that_quotes_the_reply_stays_in_the_observation_space():
    env, rng = started(stock="press", stall_limit=9999), random.Random(0)
    parts = ["Move: ", "draw", " ", "2H", "-", "\u017fpace", "\u0663", "\u2665", "\u212a", "\x1c"]
    replies = ["".join(rng.choices(parts, k=rng.randrange(1, 5))) for _ in range(200)]
    for reply in ["2H \u017fpace", *replies]:
        assert env.step(reply)[0] in env.observation_space


def test_several_draws_are_as_many_steps():
    env = started(stock="press")
    assert not env.step("d 9")[-1]["illegal_action"]
    assert env.record()["actions"] == [208] * 9


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(3, "is text"), ("x" * (MAX_REPLY_LENGTH + 1), "over the limit of 100,000")],
    ids=["a number", "too long"],
)
def test_a_reply_outside_the_space_is_an_error(reply, cause):
    env = started()
    with pytest.raises(CanfieldError, match=cause):
        env.step(reply)
    assert env.record()["actions"] == []
    assert not env.step("8H-9C".rjust(MAX_REPLY_LENGTH))[-1]["illegal_action"]


def test_the_longest_column_fits_the_space(env_id, longest):
    env = gym.make(env_id, stock="press", repeats="allow", stall_limit=999)
    env.reset(options={"deal": longest["deal"]})
    texts = [env.step(move)[0] for move in longest["moves"]]
    assert max(texts, key=len) in env.observation_space and texts[-1].endswith("You have won.")


def test_a_scorecard_scores_its_games():
    card, homes = Scorecard("CanfieldText-v0", split="validation", games=3), []
    env = card.make()
    while not card.done:
        _, over = env.reset(), False
        while not over:
            _, _, over, _, info = env.step("1")
        homes.append(info["cards_home"])
    assert (card.result().games, card.result().mean_cards_home) == (3, np.mean(homes))


def told_about_every_card(env_id, deal, **options):
    """All that a player is told who draws twice, and then tries to send each card home."""
    env = gym.make(env_id, **options)
    replies = sorted(deal)
    told = []
    for reply in replies:
        told.append(env.reset(options={"deal": " ".join(deal)}))
        told += [env.step("d 2"), env.step(reply), env.step(f"draw 2, then {reply}-home")]
    return told


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "is_fair"),
    [
        ({}, True),
        ({"view": "table"}, True),
        ({"rules": PRESETS["casino"]}, True),
        ({"rules": PRESETS["casino"], "view": "oracle"}, False),
    ],
)
def test_no_refusal_tells_where_an_unseen_card_lies(env_id, options, is_fair):
    cards = DEAL.split()
    twin = cards[10::-1] + cards[11:]
    if options:
        twin = [*cards[41:], *cards[11:41], *cards[:11]]
    true, other = (told_about_every_card(env_id, deal, **options) for deal in (cards, twin))
    assert (true == other) == is_fair


def test_the_table_view_names_only_cards_that_lie_face_up():
    env = started("CanfieldText-v1", view="table")
    text = env.step("draw 5")[0].partition("Legal moves")[0]
    layout = env.game().layout()
    shown = {*layout.reserve, *layout.waste, *sum(layout.columns + layout.foundations, ())}
    named = re.findall(r"\b[2-9ATJQK][CDHS]\b", re.sub(r"needs ..|\(takes.*", "", text))
    assert set(named) == shown - {"??"}


def test_the_prompt_of_v1_never_changes():
    """Models that were trained on it rely on it."""
    digest = hashlib.sha256()
    for rules, view in itertools.product(PRESETS, ["table", "memory", "oracle"]):
        env = gym.make("CanfieldText-v1", rules=rules, view=view)
        text, info = env.reset(seed=0)
        for _ in range(6):
            digest.update(text.encode())
            text, *_, info = env.step(f"Move: {len(info['moves'])}")
    assert digest.hexdigest()[:16] == "c2aff9cdbe7e0298"
