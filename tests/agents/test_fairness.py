"""Every shipped agent is fair, and plays a deal the same way in any company."""

import pickle
import random

import pytest

from canfield_agents import load_agent
from canfield_agents.loading import NAMES
from canfield_agents.network.weights import SHIPPED_NAMES, shipped_name
from canfield_env import Game
from canfield_env.deals import split_deals
from canfield_env.rules import PRESETS

BASELINE_GAMES = [
    ("standard", "memory", "reach"),
    ("strict", "memory", "press"),
    ("standard", "table", "press"),
]
RELATIVE_GAMES = [
    ("draw-one", "memory", "reach"),
    ("draw-one", "table", "press"),
    ("classic", "memory", "reach"),
    ("rainfall", "memory", "press"),
    ("rainfall", "table", "press"),
    ("casino", "memory", "press"),
    ("superior", "table", "press"),
]
OWN_WEIGHTS_GAMES = [
    ("standard", "memory", "reach"),
    ("published", "memory", "reach"),
    ("strict", "memory", "reach"),
    ("standard", "table", "press"),
    ("strict", "table", "press"),
]
GAMES = {
    "ppo": OWN_WEIGHTS_GAMES + RELATIVE_GAMES,
    "ppo-recurrent": [("standard", "table", "press")],
    # tests/agents/planner/ plays more of its twins through whole games.
    "planner": [BASELINE_GAMES[0], ("rainfall", "memory", "press"), ("casino", "memory", "press")],
}
SLOW = ("ppo-recurrent", "planner")
ENTRIES = [
    pytest.param(name, *game, marks=[pytest.mark.slow] if name in SLOW else [])
    for name in sorted({*NAMES, "first", *GAMES})
    for game in GAMES.get(name, BASELINE_GAMES + RELATIVE_GAMES)
]


class InBatchesOf:
    def __init__(self, size, agent):
        self.batch_size, self._agent = size, agent

    def __getattr__(self, name):
        return getattr(object.__getattribute__(self, "_agent"), name)


def shipped(name, **terms):
    return load_agent(name, budget=10 if name == "planner" else None, **terms)


def twin(deal, number, rules, stock):
    """The deal with some of the cards that start face down in other places."""
    cards = deal.split()
    places = [] if PRESETS[rules].open_reserve else list(range([12, 8, 3][number % 3]))
    if stock == "press" and (number % 2 or not places):  # `reach` starts with a look at the stock
        places += range(45, 52)
    for place, card in zip(places, random.Random(number).sample(places, len(places)), strict=True):
        cards[place] = deal.split()[card]
    return " ".join(cards)


def moves_until_told_apart(record, other):
    """Each game's moves, and its end, for as long as the two tables look the same."""
    games = [Game(each["deal"], each["rules"]) for each in (record, other)]
    lines = [], []
    for moves in zip([*record["moves"], "end"], [*other["moves"], "end"], strict=False):
        if games[0].layout() != games[1].layout():
            break
        for game, line, move in zip(games, lines, moves, strict=True):
            line.append(move)
            if move != "end":
                game.play(move)
        if moves[0] != moves[1]:
            break
    return lines


def twin_lines(records_of, agent, **terms):
    deals = list(split_deals("validation", 6))
    twins = [
        twin(deal, number, terms["rules"], terms["stock"]) for number, deal in enumerate(deals)
    ]
    records = records_of(agent, deals=deals + twins, **terms)
    assert not any(record["masked_actions"] for record in records)
    return list(map(moves_until_told_apart, records[:6], records[6:]))


def test_the_twin_test_covers_all_shipped_weights():
    through_ppo = {shipped_name(PRESETS[rules], *rest) for rules, *rest in GAMES["ppo"]}
    assert through_ppo | GAMES.keys() >= set(SHIPPED_NAMES)


@pytest.mark.parametrize(("name", "rules", "view", "stock"), ENTRIES)
def test_twin_deals_get_the_same_moves(records_of, name, rules, view, stock):
    terms = {"rules": rules, "view": view, "stock": stock}
    lines = twin_lines(records_of, shipped(name, **terms), **terms)
    assert all(first == second for first, second in lines)
    assert any(move not in ("draw", "end") for first, _ in lines for move in first)


@pytest.mark.parametrize(
    ("rules", "stock"), [("standard", "reach"), ("casino", "press"), ("superior", "press")]
)
def test_an_agent_that_sees_hidden_cards_fails_the_twin_test(records_of, rules, stock):
    lines = twin_lines(records_of, "random", rules=rules, view="oracle", stock=stock)
    assert any(first != second for first, second in lines)


@pytest.mark.parametrize("name", NAMES)
def test_moves_do_not_depend_on_the_batch_or_on_earlier_games(records_of, name):
    deals = list(split_deals("validation", 5))
    together = records_of(InBatchesOf(5, shipped(name)), deals=deals)
    alone = records_of(InBatchesOf(1, shipped(name)), deals=deals[::-1])
    assert together == alone[::-1]


@pytest.mark.slow
def test_records_do_not_depend_on_the_number_of_workers(records_of):
    agent = InBatchesOf(2, shipped("planner"))
    assert records_of(agent, games=5, workers=2) == records_of(agent, games=5)


def test_ppo_plays_the_same_once_it_is_pickled_for_a_worker(records_of):
    agent = shipped("ppo")
    assert records_of(pickle.loads(pickle.dumps(agent)), games=5) == records_of(agent, games=5)
