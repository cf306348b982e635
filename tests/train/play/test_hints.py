import random

import pytest

from canfield_env import Game, Rules
from canfield_env.deals import split_deals
from canfield_env.game.game import engine_state
from canfield_env.rules import PRESETS
from canfield_train.play import advice
from canfield_train.play.advice import Hinter

HOUSE = Rules(worry_back=False, auto_home=True, build_on_base=False)
MIXED = Rules(draw=2, passes=2, open_reserve=True)


@pytest.fixture
def untrained(monkeypatch):
    monkeypatch.setattr(advice, "HINTER", "tips")


@pytest.mark.slow
@pytest.mark.parametrize("rules", [*PRESETS.values(), HOUSE, MIXED], ids=str)
def test_a_hint_is_legal_and_fair_wherever_a_person_has_got_to(untrained, rules):
    rng, hinter, twins_hinter = random.Random(1), Hinter(rules), Hinter(rules)
    card_hints = 0
    for deal in split_deals("validation", 2):
        game = Game(deal, rules)
        while len(game.moves) < 60 and game.legal_moves():
            hint = hinter(game)
            assert hint == twins_hinter(game.sample_hidden(rng))
            assert hint.move is None or hint.move in game.legal_moves()
            card_hints += hint.move not in (None, "draw")
            game.play(rng.choice(game.legal_moves()))
    assert card_hints


@pytest.mark.slow
def test_following_the_hints_ends_each_game_and_wins_some(untrained):
    def follow(deal):
        game, hinter = Game(deal), Hinter(Rules())
        while not game.won and (move := hinter(game).move):
            game.play(move)
            assert len(game.moves) < 2000
        return game.won

    assert set(map(follow, split_deals("validation", 6))) == {True, False}


def test_the_same_question_gets_the_same_hint(untrained, easy):
    game, hinter = Game(easy["deal"]), Hinter(Rules())
    for _ in range(12):
        assert hinter(game).move == "draw"
        game.play("draw")
    hint = hinter(game)
    assert hint.move != "draw"
    assert hinter(game) == hint
    game.play(hint.move)
    hinter(game)
    game.undo()
    assert hinter(game) == hint


@pytest.mark.slow
def test_the_steps_of_a_hint_are_what_asking_again_would_give(untrained):
    game, hinter, rest, kept = (
        Game(split_deals("validation", 1).deal_at(0)),
        Hinter(Rules()),
        None,
        0,
    )
    while (hint := hinter(game)).move and not game.won:
        assert rest in (None, hint)
        kept += rest is not None and rest.move != "draw"
        game.play(hint.move)
        rest = hint.after(hint.move)
    assert kept


def test_a_card_moved_before_the_automatic_move_took_it(untrained, easy):
    cards = easy["deal"].split()
    column, ace = 14, cards.index("AH")
    cards[column], cards[ace] = cards[ace], cards[column]
    game = Game(" ".join(cards), HOUSE)
    for move in ["AH-home", *["draw"] * 13]:
        game.play(move)
    assert Hinter(HOUSE)(game).move in game.legal_moves()


@pytest.mark.slow
@pytest.mark.parametrize("rules", [PRESETS["rainfall"], PRESETS["casino"], MIXED], ids=str)
def test_with_limited_passes_a_hint_turns_no_card_unseen_but_with_its_last_draw(rules):
    for deal in split_deals("validation", 1):
        game, hinter, twins_hinter = Game(deal, rules), Hinter(rules), Hinter(rules)
        while not game.won and (hint := hinter(game)).moves:
            assert hint == twins_hinter(game.sample_hidden(len(game.moves)))
            assert "from planner" in hint.text and len(game.moves) < 2000
            unseen = engine_state(game)[0].unturned
            for move in hint.moves:
                assert engine_state(game)[0].unturned == unseen
                game.play(move)
        assert game.cards_home > 1 and "draw" in game.moves


def test_the_solver_answers_for_the_position_and_leaves_it_alone(easy):
    game = Game(easy["deal"])
    game.play("2C-home")
    assert advice.can_be_won(game).text.startswith("Yes")
    assert game.moves == ["2C-home"]


@pytest.mark.slow
def test_standard_hints_come_from_the_planner_and_win(easy):
    game = Game(easy["deal"])
    while not game.won:
        hint = advice.hint(game)
        assert "from planner" in hint.text or hint.move == "draw"
        game.play(hint.move)
