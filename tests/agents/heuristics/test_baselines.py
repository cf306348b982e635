from collections import Counter

import numpy as np
import pytest

from canfield_agents.heuristics import tips
from canfield_agents.heuristics.baselines import Greedy, choose_uniformly
from canfield_agents.heuristics.tips import Lookahead
from canfield_env.cards import NAMES
from canfield_env.deals import split_deals
from canfield_train import evaluate
from games import RELATIVES


class Watcher:
    view = "memory"

    def __init__(self, watch, player, stock):
        self._watch, self._player, self.stock = watch, player, stock

    def act(self, turn):
        actions = self._player.act(turn)
        self._watch(turn, actions)
        return actions


def watched(watch, player, stock, deals):
    evaluate(Watcher(watch, player, stock), deals=deals)


def preference(piles, move):
    card, _, target = move.partition("-")
    kinds = [
        card in piles.reserve,
        any(column[:1] == (card,) for column in piles.columns),
        target == "home",
        card in piles.waste,
        move == "draw",
        True,
    ]
    return kinds.index(True)


@pytest.mark.slow
def test_greedy_takes_the_first_kind_of_move_on_its_list():
    chosen = Counter()

    def watch(turn, actions):
        for row, action in enumerate(actions):
            game = turn.game(row)
            piles = game.layout()
            ranks = {turn.action_of(row, m): preference(piles, m) for m in game.legal_moves()}
            assert ranks[action] == min(rank for a, rank in ranks.items() if turn.masks[row, a])
            chosen[ranks[action]] += 1

    watched(watch, Greedy(), "press", split_deals("validation", 10))
    assert set(chosen) >= {0, 1, 2, 3, 4}


def test_random_choices_are_uniform_and_follow_the_seed(records_of):
    choices = np.tile([True, False, True, True], (300, 1))
    assert Counter(choose_uniformly(choices, np.arange(300, dtype=np.uint64))) == {
        0: 100,
        2: 100,
        3: 100,
    }
    assert records_of(Greedy(seed=1), games=9) != records_of(Greedy(seed=2), games=9)


@pytest.mark.slow
def test_tips_beats_greedy_which_beats_random():
    results = [
        evaluate(name, deals=split_deals("validation", 300))
        for name in ("random", "greedy", "tips")
    ]
    assert results[0].interval[1] < results[1].interval[0]
    assert results[1].interval[1] < results[2].interval[0]


@pytest.mark.slow
def test_each_piece_of_advice_changes_some_move():
    decisive = set()

    def watch(turn, actions):
        moves = Lookahead(turn)
        for advice in set(tips.ADVICE) - decisive:
            others = sum(other(moves) for other in tips.ADVICE if other is not advice)
            points = tips.make_progress(moves) + tips.lose_patience(moves) + others
            if (moves.best(points, 0) != actions).any():
                decisive.add(advice)

    for stock, games in (("reach", 40), ("press", 1)):
        watched(watch, tips.Tips(), stock, split_deals("validation", games))
    assert len(decisive) == 7


def deal_with(reserve_top, columns, stock):
    """An ace as the base, and the stock's cards by their places from 1."""
    placed = {12: reserve_top, 13: "AS", **dict(enumerate(columns, 14))}
    placed |= {17 + place: card for place, card in stock.items()}
    rest = iter([card for card in NAMES if card not in placed.values()])
    return " ".join(placed.get(index) or next(rest) for index in range(52))


class Opener:
    """Plays 8S-9H, and then as `greedy` does."""

    def act(self, turn):
        return [turn.action_of(0, "8S-9H")] if turn.steps[0] == 0 else Greedy().act(turn)


def points_for(move, advice, stock, step=0):
    """The reserve's top is KS, so AH is needed, on a black 2."""
    found = []

    def watch(turn, _):
        if turn.steps[0] == step:
            moves = Lookahead(turn)
            found.extend(advice(moves)[moves.action == turn.action_of(0, move)])

    watched(watch, Opener(), "reach", [deal_with("KS", ["2S", "2C", "9H", "9D"], stock)])
    (points,) = found
    return points


def test_tips_plans_for_the_reserves_top():
    assert points_for("AH-2S", tips.plan_ahead, {3: "8S", 6: "AH"}) >= 6
    assert points_for("8S-9H", tips.plan_ahead, {3: "8S", 6: "AH"}) < 3


def test_tips_sees_a_needed_card_come_into_reach_or_leave_it():
    def points(move, step, place):
        stock = {3: "8S", 12: "8C", place: "AH"}
        return points_for(move, tips.keep_needed_cards_in_reach, stock, step)

    assert points("8S-9H", 0, place=10) > points("8S-9H", 0, place=11) + 3
    assert points("8C-9D", 1, place=9) < points("8C-9D", 1, place=10) - 3


def test_tips_looks_through_the_stock_first(records_of):
    records = records_of("tips", stock="press", deals=split_deals("validation", 3))
    assert all(record["moves"][:12] == ["draw"] * 12 for record in records)


def test_tips_takes_no_look_where_passes_are_limited(records_of):
    records = records_of("tips", rules="rainfall", deals=split_deals("validation", 3))
    assert not any(record["moves"][:34] == ["draw"] * 34 for record in records)


@pytest.mark.slow
@pytest.mark.parametrize("rules", RELATIVES, ids=str)
def test_they_play_each_relative_in_every_view_and_never_a_masked_action(rules):
    games = [("table", "press"), ("memory", "press"), ("oracle", None)]
    agents = [
        ("random", "moves"),
        ("random", None),
        ("first", None),
        ("greedy", None),
        ("tips", None),
    ]
    for view, stock in games:
        game = {"rules": rules, "view": view, "stock": stock, "split": "validation", "games": 2}
        results = [evaluate(name, encoding=encoding, **game) for name, encoding in agents]
        assert [result.masked_actions for result in results] == [0] * len(agents)
