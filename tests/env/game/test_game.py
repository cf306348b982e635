import copy
import pickle
import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from canfield_env import CanfieldError, Game, Rules
from games import STANDARD_WINS, deal_with, random_deal
from model import RANKS, Model


def played(deal, moves, rules="standard"):
    game = Game(deal, rules)
    for move in moves.split():
        game.play(move)
    return game


@pytest.mark.parametrize("base", RANKS)
def test_a_king_goes_on_an_ace_under_every_base(base):
    game = Game(deal_with(base=f"{base}C", columns="AH KS"))
    assert "KS-AH" in game.legal_moves()


@pytest.mark.parametrize("base", RANKS[1:])
def test_an_ace_follows_a_king_home_under_every_base(base):
    run = [f"{rank}C" for rank in RANKS[RANKS.index(base) + 1 :] + "A"]
    deal = deal_with(base=f"{base}C", reserve=" ".join(run))
    game = played(deal, " ".join(f"{card}-home" for card in run))
    assert game.layout().foundations[0][-2:] == ("KC", "AC")


def test_what_drawing_three_exposes():
    game = Game(deal_with(stock="2C 9D KS 4H"))
    game.play("draw")
    assert game.layout().waste == ("2C", "9D", "KS")
    for _ in range(11):
        game.play("draw")
    assert (len(game.layout().waste), game.layout().stock) == (34, ())
    game.play("draw")
    assert game.layout().waste == ()
    game.play("draw")
    assert game.layout().waste[-1] == "KS"


def test_undoing_a_draw_takes_its_card_out_of_play():
    game = played(deal_with(base="7C", stock="2C 9D 8C"), "draw")
    assert "8C-home" in game.legal_moves()
    game.undo()
    assert "8C-home" not in game.legal_moves()
    with pytest.raises(CanfieldError, match="no move to undo"):
        game.undo()


def test_a_base_card_may_be_worried_back_and_the_base_rank_stays():
    game = played(deal_with(base="7C", columns="8H"), "7C-8H")
    assert game.cards_home == 0
    assert "7C-home" in game.legal_moves()
    assert str(game).count("(7)") == 4


@pytest.mark.parametrize(("build_on_base", "cards_home"), [(True, 1), (False, 2)])
def test_a_base_rank_card_waits_for_its_guests(build_on_base, cards_home):
    rules = Rules(worry_back=False, auto_home=True, build_on_base=build_on_base)
    game = played(deal_with(base="7C", columns="7H 2C 2S 2D", reserve="2H"), "draw", rules)
    assert game.cards_home == cards_home


@pytest.mark.parametrize(
    "duplicate",
    [Game.clone, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))],
)
def test_copies_are_whole_and_independent(duplicate):
    record = STANDARD_WINS[0]
    game = played(record["deal"], " ".join(record["moves"][:30]))
    before, twin = game.record(), duplicate(game)
    assert twin.key() == game.key()
    twin.undo()
    for move in record["moves"][29:]:
        twin.play(move)
    assert twin.won
    assert game.record() == before


def test_people_may_write_cards_their_own_way():
    deal = deal_with(columns="TD 9S")
    game = Game(deal.lower().replace("t", "10").replace("h", "♥").replace(" ", ", "))
    game.play(" 9♠ - 10d ")
    assert (game.deal, game.moves) == (deal, ["9S-TD"])


@pytest.mark.parametrize(
    ("deal", "cause"),
    [
        (deal_with().replace("2C", ""), "missing: 2C"),
        (deal_with().replace("2C", "3C"), "doubled: 3C; missing: 2C"),
        (deal_with().replace("2C", "1C"), "'1C' is not a card"),
        ("2C " * 10_000, r"has 10000 cards \(doubled: 2C; missing: AC"),
        (None, "string of 52 cards"),
    ],
    ids=["missing", "doubled", "misspelt", "long", "none"],
)
def test_a_bad_deal_names_its_fault(deal, cause):
    with pytest.raises(CanfieldError, match=cause):
        Game(deal)


@pytest.mark.parametrize(
    ("move", "cause"),
    [("7H", "not a move"), ("7H-9S", "never goes on"), ("7H-hom", "not a card"), (3, "is text")],
)
def test_a_bad_move_names_its_fault(move, cause):
    game = Game(deal_with())
    with pytest.raises(CanfieldError, match=cause):
        game.play(move)
    assert game.moves == []


def test_a_sample_keeps_all_that_was_seen_and_shuffles_the_rest():
    record = STANDARD_WINS[1]
    game, model = Game(record["deal"]), Model(record["deal"], Rules())
    for number, move in enumerate(record["moves"][:150]):
        pairs = list(zip(game.deal.split(), game.sample_hidden(number).deal.split(), strict=True))
        assert all(true == sampled for true, sampled in pairs if true in model.seen)
        if len(model.seen) < 44:
            assert any(true != sampled for true, sampled in pairs)
        game.play(move)
        model = model.after(move)


def test_a_sample_replays_and_undoes_like_any_game():
    record = STANDARD_WINS[2]
    sample = played(record["deal"], " ".join(record["moves"][:40])).sample_hidden(1)
    assert played(sample.deal, " ".join(sample.moves)).key() == sample.key()
    for _ in range(40):
        sample.undo()
    assert sample.key() == Game(sample.deal).key()


def test_samples_are_uniform():
    run = "8C 9C TC JC QC KC AC 2C"
    moves = "draw " * 13 + " ".join(f"{card}-home" for card in run.split())
    game, rng = played(deal_with(reserve=run), moves), np.random.default_rng(0)
    orders = Counter(game.sample_hidden(rng).deal for _ in range(2400))
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 0.001


@pytest.mark.parametrize("make_rng", [np.random.default_rng, random.Random, int])
def test_the_true_order_does_not_show_through_a_sample(make_rng):
    cards = random_deal(0).split()
    twin = cards[18:30] + cards[12:18] + cards[:12] + cards[30:][::-1]
    samples = {Game(" ".join(deal)).sample_hidden(make_rng(5)).deal for deal in (cards, twin)}
    assert len(samples) == 1
