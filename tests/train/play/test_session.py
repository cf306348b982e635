import json
import threading
from itertools import islice

import pytest

from canfield_env import CanfieldError, Rules
from canfield_env.deals import split_deals
from canfield_env.game.game import replay
from canfield_env.rules import PRESETS
from canfield_train import evaluate
from canfield_train.play import saved_games
from canfield_train.play.advice import Advice
from canfield_train.play.score import score_of
from canfield_train.play.session import FINISHED_FOR_YOU, Session
from canfield_train.tables import as_cells


def begin(records, *deals, rules=PRESETS["standard"]):
    return Session(rules, records, [("Deal", deal) for deal in deals])


def win(session, record):
    for move in record["moves"]:
        session.play(move)


def test_a_game_is_one_line_that_follows_each_move(records, saved, easy):
    session = begin(records, easy["deal"])
    session.play("2C-home")
    session.play("draw")
    assert [(g["moves"], g["assisted"]) for g in saved()] == [(["2C-home", "draw"], False)]
    session.undo()
    assert [(g["moves"], g["assisted"]) for g in saved()] == [(["2C-home"], True)]


def test_a_refused_undo_is_not_help_and_a_win_is_final(records, saved, easy):
    session = begin(records, easy["deal"])
    with pytest.raises(CanfieldError, match="no move to undo"):
        session.undo()
    win(session, easy)
    for ask in (session.undo, lambda: session.note_help("hint")):
        with pytest.raises(CanfieldError, match="is won"):
            ask()
    assert [(g["won"], g["assisted"]) for g in saved()] == [(True, False)]


def test_a_deal_passed_over_is_lost_and_an_untouched_one_waits(records, saved):
    first, second = islice(split_deals("test"), 2)
    begin(records).deal_next()
    assert [(g["deal"], g["moves"], g["won"]) for g in saved()] == [(first, [], False)]
    assert begin(records).game.deal == second


def test_later_tries_are_known_across_sessions_and_rules(records, saved, easy):
    session = begin(records, easy["deal"])
    session.deal_again()  # untouched, so still the first try
    session.play("draw")
    session.deal_again()
    session.play("draw")
    begin(records, easy["deal"].lower(), rules=Rules(worry_back=False)).play("draw")
    assert [game["attempt"] for game in saved()] == [1, 2, 3]


def test_two_sessions_share_a_file(records, saved):
    def draw_often(session):
        for _ in range(20):
            session.play("draw")

    threads = [
        threading.Thread(target=draw_often, args=[begin(records, d)])
        for d in split_deals("test", 3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(game["moves"]) for game in saved()] == [20] * 3


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", ""), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_games_are_added_to_a_file_however_it_was_saved(records, easy, encoding, ending):
    earlier = easy | {"agent": "person", "note": "première"}
    records.write_bytes((json.dumps(earlier, ensure_ascii=False) + ending).encode(encoding))
    begin(records).play("draw")
    first, second = saved_games.read_games(records)
    assert (first.fields, second.moves) == (earlier, ["draw"])


def test_a_file_of_something_else_is_refused_and_left_alone(records, monkeypatch):
    records.write_text("my notes\n")
    with pytest.raises(CanfieldError, match="line 1"):
        begin(records)
    with pytest.raises(CanfieldError, match="is not a folder"):
        begin(records / "games.jsonl")
    with pytest.raises(CanfieldError, match="is a folder"):
        begin(records.parent)
    monkeypatch.setattr(saved_games, "MAX_CHARACTERS", 3)
    with pytest.raises(CanfieldError, match="over the limit"):
        begin(records)
    assert records.read_text() == "my notes\n"


def test_the_score_counts_each_kind_of_game_apart(records, easy):
    records.write_text(json.dumps(easy | {"agent": "greedy"}) + "\n")
    session = begin(records, easy["deal"])
    win(session, easy)
    session.deal_again()
    win(session, easy)
    session.deal_next()
    abandoned = session.game.deal
    session.deal_next()
    session.note_help("solver")
    session.deal_next()
    session.play("draw")
    begin(records, rules=PRESETS["strict"]).play("draw")

    sheet = score_of(records, session.rules, ["greedy", "nobody"], session.game_id)
    cells = as_cells(sheet)[1:]
    rows = [(who.strip(), games, won) for who, games, won, *_ in cells]
    greedy = evaluate("greedy", view="table", deals=[easy["deal"], abandoned])
    assert rows[:3] == [
        ("you, unaided", "2", "1"),
        ("greedy, same deals", "2", str(greedy.wins)),
        ("you, with undo or help", "1", "0"),
    ]
    assert rows[4] == ("you, on later tries", "1", "1")
    assert cells[0][4] == "9.5% to 90.5%"
    assert cells[5][3] == "7.1%"
    notes = " ".join(sheet.notes)
    assert "nobody is left out" in notes
    assert "other rules, not shown: 1" in notes
    assert "Of 3 first tries, you won 1 with no undo or help." in notes
    after_quitting = score_of(records, session.rules, [])
    assert after_quitting.rows[0]["games"] == 3
    assert "1 unfinished game counts as lost for now." in after_quitting.notes


def test_agents_are_scored_with_the_view_that_the_person_had(records, easy, monkeypatch):
    session, views = begin(records, easy["deal"]), []
    session.deal_next()
    session.toggle_notes()
    with_notes = session.game.deal
    session.deal_next()
    session.note_help("hint")

    def noting(name, **options):
        result = evaluate(name, **options)
        views.append((result.view, *options["deals"]))
        return result

    monkeypatch.setattr("canfield_train.play.score.evaluate", noting)
    sheet = score_of(records, session.rules, ["tips"])
    assert views == [("table", easy["deal"]), ("memory", with_notes), ("memory", session.game.deal)]
    groups = ["you, unaided", "you, with notes", "you, with notes and help"]
    assert [row["agent"] for row in sheet.rows[:-1:2]] == groups


def test_a_rival_that_fails_is_left_out(records, command):
    (records.parent / "faulty.py").write_text("def make(): return lambda *_: 1 / 0")
    begin(records).deal_next()
    notes = " ".join(score_of(records, PRESETS["standard"], ["faulty.py:make"]).notes)
    assert "faulty.py:make is left out" in notes and "division by zero" in notes


def test_under_casino_the_score_is_in_dollars(records, easy):
    session = begin(records, easy["deal"], rules=PRESETS["casino"])
    session.play("2C-home")
    session.deal_next()
    session.deal_next()
    headings, you, greedy = as_cells(score_of(records, session.rules, ["greedy"]))
    assert headings[3:] == ["a game", "in all"]
    assert tuple(you[3:]) == ("-$44.50", "-$89")  # 2 and 1 cards, at $5 for $52
    assert "$" in greedy[4]


@pytest.mark.parametrize("leave", [Session.deal_next, Session.deal_again])
def test_leaving_a_sure_win_finishes_and_counts_it(records, saved, easy, leave):
    session = begin(records, easy["deal"])
    for move in ["draw"] * 13 + easy["moves"][:12]:
        session.play(move)
    leave(session)
    (game,) = saved()
    assert game["won"] and not game["assisted"] and session.news == FINISHED_FOR_YOU
    assert replay(game["deal"], session.rules, game["moves"]).won
    session.play("draw")
    assert session.news == ""


def test_a_hint_stays_while_it_is_followed(records, easy):
    session = begin(records, easy["deal"])
    session.hint = hint = Advice("Try: draw 2 times, then 2C-home", ("draw", "draw", "2C-home"))
    news = []
    for move in ("Draw", "draw", "2c-home"):
        session.play(move)
        news.append(session.news)
    assert news == ["Try: draw once, then 2C-home", "Try: 2C-home", ""]
    for leave in (lambda: session.play("3C-home"), session.undo, session.deal_again):
        session.hint = hint
        leave()
        assert session.news == ""
