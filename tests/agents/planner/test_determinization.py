from collections import Counter

from canfield_agents.planner.determinization import EASY_DEAL, sample_deals
from canfield_env import Game
from canfield_env.engine.stock import LOOK_PRESSES
from canfield_env.game.game import engine_state


def samples_with_a_reserve_of(size, count):
    game = Game(EASY_DEAL)
    for _ in range(LOOK_PRESSES):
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
