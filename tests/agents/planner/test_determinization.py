from collections import Counter

import numpy as np

from canfield_agents.network.weights import read_shipped
from canfield_agents.planner.search import follow_to_turn, new_evaluator, sample_deals
from canfield_env import Game
from canfield_env.engine.stock import draws_per_pass
from canfield_env.envs.settings import Settings
from canfield_env.game.game import engine_state
from canfield_env.game.notation import parse_move
from games import deal_with, random_deal


def samples_with_a_reserve_of(size, count):
    game = Game(random_deal("hidden"))
    for _ in range(draws_per_pass(game.rules.draw)):
        game.play("draw")
    position, deal = (each.copy() for each in engine_state(game))
    position.reserve, true_order = size, deal.cards.tolist()
    orders = [each.cards.tolist() for each in sample_deals(position, deal, range(count))]
    assert deal.cards.tolist() == true_order
    assert all(order[size - 1 :] == true_order[size - 1 :] for order in orders)
    return orders


def test_a_small_reserve_is_tried_once_in_each_order():
    assert [len(samples_with_a_reserve_of(size, 100)) for size in (3, 4)] == [2, 6]


def test_each_hidden_card_is_as_likely_to_come_next():
    counts = Counter(order[11] for order in samples_with_a_reserve_of(13, 2400))
    assert len(counts) == 12 and all(150 < count < 250 for count in counts.values())


def test_a_line_longer_than_the_stall_limit_writes_no_history_out_of_bounds():
    """Each card home puts off the stall, so nothing bounds a line's length by that limit."""
    settings = Settings.choose({"auto_fill": False}, stall_limit=1)
    start, deal = engine_state(Game(deal_with("7C", "8C 9C TC JC", "QC"), settings.rules))
    line = [parse_move(f"{rank}C-home", int(deal.base_rank)) for rank in "89TJQ"]
    episodes, history, *_ = new_evaluator(read_shipped("general").network(), settings)
    episodes[0].position, episodes[0].deal = start, deal
    memory = np.full((len(history) + 10, 2), -1)
    assert follow_to_turn(episodes, memory[: len(history)], np.array(line, np.uint8)) == 5
    assert (memory[len(history) :] == -1).all()
