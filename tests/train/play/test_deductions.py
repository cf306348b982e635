"""What the game tells a person unasked, which must be true and no more than they could know."""

import random

import pytest

from canfield_env import Game, solve
from canfield_env.game.game import replay
from canfield_env.game.piles import FACE_DOWN
from canfield_env.rules import PRESETS
from canfield_train.play import advice
from canfield_train.play.advice import finishing_moves, has_no_way_forward, notes_on
from canfield_train.play.session import NO_WAY_FORWARD, Session, named_deals
from games import STANDARD_WINS, random_deal
from model import Model


@pytest.mark.parametrize(
    "rules", ["standard", "strict", "casino", "superior", {"passes": 2}], ids=str
)
def test_a_dead_end_is_lost_whatever_lies_face_down(rules):
    rng, dead_ends = random.Random(0), 0
    for seed in range(8):
        game = Game(random_deal(seed), rules)
        for _ in range(150):
            stuck, twin = has_no_way_forward(game), game.sample_hidden(rng)
            assert stuck == has_no_way_forward(twin)
            if stuck:
                assert solve(game).verdict == solve(twin).verdict == "lost"
                dead_ends += 1
                break
            game.play(rng.choice(game.legal_moves()))
    assert dead_ends >= 2


def test_an_undo_out_of_a_dead_end_takes_the_news_back(records):
    session = Session(PRESETS["standard"], records, named_deals("Deal", "env", 429))
    for _ in range(13):
        session.play("draw")
    session.undo()
    assert (session.news, session.unfinished) == (NO_WAY_FORWARD, False)
    session.undo()
    assert (session.news, session.unfinished) == ("", True)


def test_a_finish_wins_and_is_offered_only_with_every_card_placed(easy):
    offers = 0
    for record in [easy, *STANDARD_WINS[:2]]:
        game = Game(record["deal"])
        for move in record["moves"]:
            assert not has_no_way_forward(game)
            if finish := finishing_moves(game):
                assert game.sample_hidden(0).deal == game.sample_hidden(1).deal == game.deal
                assert replay(game.deal, game.rules, game.moves + finish).won
                offers += 1
            game.play(move)
    assert offers >= 3


def test_with_an_open_reserve_a_finish_waits_only_for_the_stock(easy):
    game = Game(easy["deal"], "superior")
    assert not finishing_moves(game)
    for _ in range(13):
        game.play("draw")
    assert replay(game.deal, game.rules, game.moves + finishing_moves(game)).won
    assert advice.RESERVE not in notes_on(game)


def test_notes_hold_all_that_was_seen_and_no_more():
    record = STANDARD_WINS[1]
    game, model = Game(record["deal"]), Model(record["deal"], PRESETS["standard"])
    for move in ["draw"] * 13 + record["moves"][:80]:
        noted = notes_on(game)
        assert noted == notes_on(game.sample_hidden(0))
        stock = [card if card in model.seen else FACE_DOWN for card in model.stock]
        assert list(noted.get(advice.STOCK, ())) == stock
        assert list(noted.get(advice.WASTE, ())) == model.waste
        reserve = [] if FACE_DOWN in stock else model.reserve[:-1]
        assert sorted(noted.get(advice.RESERVE, ())) == sorted(reserve)
        game.play(move)
        model = model.after(move)
