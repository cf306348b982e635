"""A game that is left in the middle goes on at the next start."""

import json
from contextlib import closing

import pytest

from canfield_env.deals import split_deals
from canfield_env.rules import PRESETS
from canfield_train.play.saved_games import read_games
from canfield_train.play.session import Session

FIRST, SECOND, THIRD = split_deals("test", 3)


@pytest.fixture
def begin(records):
    def begin(*deals, rules="standard"):
        return closing(Session(PRESETS[rules], records, [("Mine", deal) for deal in deals]))

    return begin


@pytest.fixture
def left(begin, easy):
    with begin(easy["deal"]) as session:
        session.play("2C-home")
        session.note_help("hint")
        session.toggle_notes()


def test_it_stays_one_record_with_its_help_and_its_notes(begin, left, records, saved, easy):
    (before,) = saved()
    assert (before["won"], before["unfinished"]) == (False, True)
    records.write_text(json.dumps(before | {"mine": 1}, separators=(",", ":")))
    with begin() as session:
        assert (session.title, session.shows_notes) == ("Mine, standard rules", True)
        session.undo()
        for move in easy["moves"]:
            session.play(move)
    ending = {"moves": easy["moves"], "won": True, "unfinished": False, "mine": 1}
    assert saved() == [before | ending | {"help": {"hint": 1, "undo": 1}}]
    with begin() as session:
        assert session.game.deal == FIRST
    assert list(records.parent.iterdir()) == [records]


def test_chosen_deals_and_other_rules_leave_it_waiting(begin, left):
    with begin(THIRD) as session:
        assert session.game.deal == THIRD
        session.deal_next()
        assert session.game.deal == FIRST
    with begin(rules="strict") as session:
        assert not session.reopened
        session.play("draw")
    with begin() as session:
        assert session.game.moves == ["2C-home"]


@pytest.mark.parametrize("give_up", [Session.deal_next, Session.deal_again])
def test_a_game_that_was_given_up_stays_lost(begin, left, saved, give_up):
    with begin() as session:
        give_up(session)
    with begin() as session:
        assert session.game.deal == FIRST
    assert [(game["won"], game["unfinished"]) for game in saved()] == [(False, False)]


def test_a_later_try_at_its_deal_ends_it(begin, left, easy):
    with begin(easy["deal"], rules="strict") as session:
        session.play("draw")
    with begin() as session:
        assert session.game.deal == FIRST


def test_two_sessions_never_have_the_same_game(begin, left, saved):
    with begin() as first, begin() as second:
        second.play("draw")
        with begin() as third:
            assert (first.reopened, second.game.deal, third.game.deal) == (True, FIRST, SECOND)
        first.play("draw")
    with begin() as latest, begin() as earlier:
        assert (latest.game.moves, earlier.game.moves) == (["draw"], ["2C-home", "draw"])
    assert len(saved()) == 2


def test_a_deal_that_two_sessions_were_dealt_has_one_first_try(begin, saved):
    with begin() as first, begin() as second:
        first.deal_next()
        first.play("draw")
        second.deal_next()
        assert second.game.deal == THIRD
    assert [game["attempt"] for game in saved()] == [1, 1, 2]


@pytest.mark.parametrize(
    "damage",
    [{"moves": ["KS-home"]}, {"help": {"undo": "2"}}, {"help": 3}, {"id": "a/b"}, {"attempt": ""}],
    ids=str,
)
def test_a_damaged_record_is_left_as_it_is(begin, left, records, saved, damage):
    damaged = saved()[0] | damage
    records.write_text(json.dumps(damaged))
    with begin() as session:
        session.play("draw")
    assert (saved()[0], saved()[1]["deal"]) == (damaged, FIRST)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_it_goes_on_after_an_editor_has_saved_the_file(begin, left, records, saved, encoding):
    records.write_text(json.dumps(saved(), indent=2), encoding)
    with begin() as session:
        session.play("3C-home")
    assert [game["moves"] for game in saved()] == [["2C-home", "3C-home"]]


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n"])
def test_the_other_games_are_kept_whatever_ends_the_lines(begin, left, records, saved, ending):
    (game,) = saved()
    other = game | {"id": "0" * 16, "deal": FIRST, "unfinished": False}
    records.write_text(f"{json.dumps(other)}{ending}{json.dumps(game)}{ending}", newline="")
    with begin() as session:
        session.play("3C-home")
    assert [each.moves for each in read_games(records)] == [["2C-home"], ["2C-home", "3C-home"]]


def test_it_goes_on_in_a_file_that_was_joined_to_its_own_copy(begin, left, records):
    line = records.read_text()
    records.write_text(f"{line}{line}# {line}")
    with begin() as session:
        session.play("3C-home")
    with begin() as session:
        assert session.game.moves == ["2C-home", "3C-home"]
    assert records.read_text().endswith(f"# {line}")


def test_it_goes_on_after_a_data_frame_has_saved_its_numbers(begin, left, records, saved):
    floats = {"format": 1.0, "attempt": 2.0, "help": {"hint": 1.0}}
    records.write_text(json.dumps(saved()[0] | floats))
    with begin() as session:
        assert (session.title, session.game.moves) == ("Mine, try 2, standard rules", ["2C-home"])
