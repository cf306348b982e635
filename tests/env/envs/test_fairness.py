"""Two deals that a player cannot yet tell apart must look the same in every way."""

import random

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CardRow, Game
from canfield_env.envs.single import CanfieldEnv
from canfield_env.rules import PRESETS
from games import LATER_MIXES, RULE_MIXES, long_game
from model import Model

RULES = [*PRESETS.values(), *RULE_MIXES[5::16], *LATER_MIXES[9::13]]
QUICK = ("standard", "rainfall")
CASES = [
    pytest.param(
        rules,
        view,
        stock,
        id=f"{rules}-{view}-{stock}",
        marks=() if rules.name in QUICK else pytest.mark.slow,
    )
    for rules in RULES
    for view, stock in [("table", "press"), ("memory", "press"), ("memory", "reach")]
    if stock == "press" or not (rules.passes or rules.open_reserve)  # else nothing is unseen
]


def make(**options):
    return gym.make("Canfield-v0", render_mode="ansi", **options).unwrapped


def all_shown(env, returned):
    """What a reset or a step has just `returned`, and the text of the game."""
    *shown, info = returned
    return [np.asarray(part).tolist() for part in (*shown, *info.values(), env.render())]


def show(env, deal, opening, actions):
    """All that the env shows at the end of these actions."""
    returned = env.reset(options={"deal": deal, "moves": opening})
    for action in actions:
        returned = env.step(action)
    return all_shown(env, returned)


def twin_of(deal, model, rng):
    """The deal with the cards that the model's game has never turned up shuffled."""
    unseen = [card for card in deal.split() if card not in model.seen]
    rng.shuffle(unseen)
    return " ".join(card if card in model.seen else unseen.pop() for card in deal.split())


def twins_told_apart(rules, **options):
    """Play at random from points of a won game, and count the twins that show differently."""
    rng, record = random.Random(0), long_game(rules)
    env, second = (make(rules=rules, stall_limit=12, **options) for _ in range(2))
    differences = tried = 0
    for start in (0, 0, 3, 8, 15, 30):
        opening, actions, over = record["moves"][:start], [], False
        _, info = env.reset(options={"deal": record["deal"], "moves": opening})
        model, played = Model(record["deal"], rules), 0
        while not over:
            actions.append(rng.choice(np.flatnonzero(info["action_mask"])))
            returned = env.step(actions[-1])
            _, _, over, _, info = returned
            if over or rng.random() < 2 / (4 + len(actions)):
                for move in env.record()["moves"][played:]:
                    model, played = model.after(move), played + 1
                twin = twin_of(record["deal"], model, rng)
                if twin != record["deal"]:
                    tried += 1
                    differences += all_shown(env, returned) != show(second, twin, opening, actions)
    assert tried >= 5
    return differences


@pytest.mark.parametrize(("rules", "view", "stock"), CASES)
@pytest.mark.parametrize("encoding", ["cards", "moves"])
def test_fair_views_show_twins_alike(rules, view, stock, encoding):
    assert twins_told_apart(rules, view=view, stock=stock, encoding=encoding) == 0


@pytest.mark.parametrize("encoding", ["cards", "moves"])
@pytest.mark.parametrize("rules", ["standard", "rainfall", "superior"])
def test_an_encoder_that_peeks_fails_the_same_test(rules, encoding, monkeypatch):
    step = CanfieldEnv.step

    def peeking(env, action):
        _, *outcome = step(env, action)
        return env.observe("oracle"), *outcome

    monkeypatch.setattr(CanfieldEnv, "step", peeking)
    assert twins_told_apart(PRESETS[rules], stock="press", encoding=encoding) > 0


def test_the_oracle_fails_the_same_test():
    assert twins_told_apart(PRESETS["standard"], view="oracle") > 0


@pytest.mark.parametrize("encoding", ["cards", "moves"])
def test_the_table_view_forgets_the_stock(encoding):
    cards = long_game(PRESETS["standard"])["deal"].split()
    twin = [*cards[18:30], *cards[12:18], *cards[:12], *cards[30:][::-1]]
    true, other = (" ".join(deal) for deal in (cards, twin))
    assert Game(true).layout() == Game(other).layout()
    look = [208 if encoding == "cards" else 59] * 13
    table, press = make(view="table", encoding=encoding), make(stock="press", encoding=encoding)
    assert show(table, true, [], look) == show(table, other, [], look)
    assert show(press, true, [], look) != show(press, other, [], look)


@pytest.mark.parametrize("rules", ["rainfall", "casino"])
def test_with_limited_passes_only_the_turned_cards_are_known(rules):
    env = make(rules=rules)
    env.reset(seed=0)
    for _ in range(32):
        observation, *_ = env.step(208)
        piles, rows = env.game().layout(reveal=True), observation[: 52 * len(CardRow)]
        unknown = rows[CardRow.UNKNOWN :: len(CardRow)].sum()
        assert unknown == len(piles.stock) + 12 and not set(piles.stock) & set(env.render().split())


@pytest.mark.parametrize("view", ["table", "memory"])
def test_an_open_reserve_is_shown_in_order_and_never_resampled(view):
    env = make(rules="superior", view=view, stock="press")
    env.reset(seed=0)
    game = env.game()
    reserve = game.layout(reveal=True).reserve
    assert " ".join(reserve[-2::-1]) in env.render()
    env.set_state(env.get_state(), resample=1)
    for other in (env.game(), game.sample_hidden(1)):
        assert other.layout().reserve == reserve and other.deal != game.deal


def test_the_text_shows_every_card_that_memory_can_place():
    env = gym.make("Canfield-v0", render_mode="ansi").unwrapped
    env.reset(seed=3)
    text, piles = env.render(), env.game().layout(reveal=True)
    assert set(env.game().deal.split()) <= set(text.split())
    assert " ".join(piles.stock[::-1]) in " ".join(text.split())
    assert " ".join(piles.reserve[:-1]) not in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
