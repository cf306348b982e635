import json
import shutil
import signal
import sys

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from canfield_agents.network.weights import BEST, read_weights
from canfield_env.game.game import replay
from canfield_env.rendering.scene import pixels, render_scene
from canfield_train.cli import main
from processes import PATIENCE, ROOT, complaints


@pytest.fixture
def typing(monkeypatch, capsys, tmp_path):
    """Runs the command in this process on typed lines, and gives its status and its output."""

    def run(words, *lines):
        (tmp_path / "typed").write_bytes(b"\n".join(line.encode("latin-1") for line in lines))
        with (tmp_path / "typed").open(encoding="utf-8") as typed:
            monkeypatch.setattr("sys.stdin", typed)
            status = main([str(word) for word in words])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def play(typing, records):
    words = ["play", "--terminal", "--records", records, "--against", "greedy"]
    return lambda options, *lines, rivals=(): typing([*words, *rivals, *options], *lines)


def too_wide(out):
    """The lines over 80 columns, apart from a path or a name alone, which stays whole."""
    return [line for line in out.splitlines() if len(line) > 80 and " " in line]


def test_a_game_is_won_and_the_next_abandoned(typing, tmp_path, monkeypatch, easy):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    words = ["play", "--terminal", "--deal", easy["deal"], "--against", "greedy"]
    status, out = typing(words, *easy["moves"], "new", "d")
    assert status == 0 and "canfield:" not in out
    assert "You won in 63 moves!" in out
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert "you, unaided 2 1 50.0% 9.5% to 90.5%" in rows
    assert "people, 1 in 14 (quoted) 7.1%" in rows
    assert any(row.startswith("greedy, same deals 2") for row in rows)
    lines = (tmp_path / "canfield-env" / "games.jsonl").read_text().splitlines()
    assert [json.loads(line)["moves"] for line in lines] == [easy["moves"], ["draw"]]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_with_no_display_each_move_is_saved_at_once_and_ctrl_c_stops(start, records, saved, easy):
    process = start("play", "--deal", easy["deal"], "--records", records)
    print("2c home", file=process.stdin, flush=True)
    next(line for line in process.stdout if "reserve 12" in line)
    left_by_a_kill = saved()
    assert [(game["moves"], game["won"]) for game in left_by_a_kill] == [(["2C-home"], False)]
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) != 0
    assert complaints(process.stderr.read()) == "canfield: interrupted\n"
    assert saved() == left_by_a_kill


def test_moves_as_people_type_them(play, saved, easy):
    typed = ["2c", " 3C - Home ", "4c home\r", "", "1", "D", "q", "5c"]
    assert play(["--deal", easy["deal"]], *typed)[0] == 0
    assert saved()[0]["moves"] == ["2C-home", "3C-home", "4C-home", "draw", "draw"]


def test_many_draws_are_typed_as_a_hint_words_them(play, saved, easy):
    play(["--deal", easy["deal"]], "d 9", "draw 2 times, then 2C-home")
    assert saved()[0]["moves"] == ["draw"] * 11 + ["2C-home"]


def test_draws_that_run_out_or_lead_to_no_move_stay_made(play, saved, easy):
    _, out = play(["--deal", easy["deal"], "--rules=casino"], "d 3, then KS-home", "2c", "d 99")
    assert saved()[0]["moves"] == ["draw"] * 3 + ["2C-home"] + ["draw"] * 31
    assert "KS-home is not a legal move" in out and "draw is not a legal move" in out
    assert "-$47" in out and "-$42" in out
    assert too_wide(out) == []


def test_mistakes_are_explained_and_change_nothing(play, records, easy):
    explained = {
        "KS": "KS has no move now",
        "3d home": "3D-home is not a legal move: a foundation builds up in suit",
        "2c 3s": "never goes on",
        "99": "no move 99",
        "hnit": "Did you mean 'hint'?",
        "\xff\xfe": "unknown move or command",
        "undo": "no move to undo",
    }
    status, out = play(["--deal", easy["deal"]], *explained)
    assert status == 0
    assert [message for message in explained.values() if message not in out] == []
    assert too_wide(out) == []
    assert not records.exists()


def test_help_is_given_and_counted(play, saved, easy):
    _, out = play(["--deal", easy["deal"]], "w", "d", "u", "again", "d", "score")
    assert "can still be won" in out
    assert "Your deal, try 2" in out
    assert [(g["help"], g["attempt"]) for g in saved()] == [({"solver": 1, "undo": 1}, 1), ({}, 2)]


def test_a_game_goes_on_after_quitting_and_finishes_on_request(play, saved, easy):
    _, out = play(["--deal", easy["deal"]], "f", *["d"] * 13, *easy["moves"][:12], "q")
    assert "finishes by itself only when" in out
    assert "counts as lost until you finish it" in out
    _, out = play([], "f")
    assert "left in the middle" in out
    assert "You won in" in out
    assert "until you finish it" not in out
    assert [(game["won"], game["assisted"]) for game in saved()] == [(True, False)]
    assert too_wide(out) == []


@pytest.mark.slow
def test_notes_rules_and_a_standing_hint(play, tmp_path, easy):
    house = tmp_path / "house.toml"
    house.write_text("worry_back = false")
    options = ["--deal", easy["deal"], "--rules", house, "--notes"]
    _, out = play(options, "r", "h", *["d"] * 12, "m", "d", "s", rivals=["x" * 99])
    assert "Waste, from the bottom: 8D 7D 6D\nStock, from the top: ?? ?? ??" in out
    assert out.count("In the reserve, by rank: AD 3C 4C  5C") == 1
    assert "No card comes back from a foundation" in out
    assert "Hint: draw 12 times." in out
    assert "Hint: draw once." in out
    assert too_wide(out) == []


def test_a_deal_with_no_card_move_is_announced_once_its_stock_is_seen(play, saved):
    assert "no way forward" not in play(["--seed", 429], *["d"] * 11)[1]
    assert "no way forward" in play([], "d")[1]
    assert [(len(game["moves"]), game["unfinished"]) for game in saved()] == [(12, False)]


def test_a_seed_deals_what_the_environment_deals(play, saved):
    play(["--seed", 5, "--rules", "strict"], "d")
    env = gym.make("CanfieldStrict-v0")
    env.reset(seed=5)
    assert (saved()[0]["deal"], saved()[0]["rules"]) == (env.unwrapped.record()["deal"], "strict")


@pytest.mark.slow
def test_a_rival_with_a_strangers_code_runs_only_with_trust(play, tmp_path):
    run = shutil.copytree(ROOT / "tests/release/0.3.0/own-run", tmp_path / "run")
    weights, ran = read_weights(run / BEST), tmp_path / "ran"
    weights.about["source"]["mynet"]["text"] += f"\nopen({str(ran)!r}, 'w').close()"
    weights.write()
    assert "--trust" in play(["--notes"], "d", rivals=[run])[1] and not ran.exists()
    status, out = play(["--score", "--trust"], rivals=[run])
    assert status == 0 and "run, same deals" in out and ran.exists()


def test_a_bad_deal_is_refused(play):
    status, out = play(["--deal", "7H 7H"])
    assert status == 1
    assert "doubled: 7H" in out


def test_replay_steps_both_ways(typing, records, easy, longest):
    records.write_text(f"{json.dumps(longest)}\n{json.dumps(easy)}\n")
    _, out = typing(["replay", records, "--terminal", "--game", 2], "", "", "b", "999", "7", "q")
    shown = [line.split()[1] for line in out.splitlines() if line.startswith("Move ")]
    assert shown == ["0", "1", "2", "1", "63", "7"]
    assert str(replay(easy["deal"], "standard", easy["moves"][:7])) in out


def test_replay_with_no_display_and_no_input_prints_the_whole_game(
    typing, records, easy, monkeypatch
):
    monkeypatch.setattr("canfield_train.play.console.has_display", lambda: False)
    records.write_text(json.dumps(easy | {"rules": "superior"}))
    status, out = typing(["replay", records, "--last"])
    assert (status, out.count("Move ")) == (0, 64)
    assert too_wide(out) == []


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"moves": ["draw", "KS-home"]}, [], "line 1: move 2: KS-home is not a legal move"),
        ({"moves": ["draw"]}, [], "leave 1 cards home"),
        ({}, ["--game", 2], "has no game 2"),
        ({}, ["--speed", 500], "--speed must be"),
    ],
)
def test_replay_refuses_what_is_wrong(typing, records, easy, change, options, message):
    records.write_text(json.dumps(easy | change))
    status, out = typing(["replay", records, "--terminal", *options])
    assert status == 1
    assert message in out


@pytest.mark.slow
def test_a_gif_has_a_true_frame_for_each_position(typing, records, tmp_path, easy):
    moves = [*easy["moves"][:3], "draw", "draw"]
    records.write_text(json.dumps(easy | {"moves": moves, "won": False}))
    assert typing(["replay", records, "--gif", tmp_path / "a.gif", "--width", 960])[0] == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["loop"]) == (6, 0)
        for at in (0, 5):
            gif.seek(at)
            layout = replay(easy["deal"], "standard", moves[:at]).layout()
            true = pixels(render_scene(layout, moves[at - 1] if at else None))
            assert np.abs(np.asarray(gif.convert("RGB")).astype(int) - true).max() < 80


def test_a_gif_replaces_nothing_but_the_gif_of_a_game(typing, records, tmp_path, easy):
    notes, holiday, game = (tmp_path / f"{name}.gif" for name in ("notes", "holiday", "game"))
    for path in (records, notes):
        path.write_text(json.dumps(easy | {"moves": ["draw"], "won": False}))
    Image.new("P", (160, 120)).save(holiday)
    for path in (records, notes, holiday):
        before = path.read_bytes()
        assert typing(["replay", records, "--gif", path])[0] == 1
        assert path.read_bytes() == before
    shutil.copy(ROOT / "docs/images/won-game.gif", game)
    for _ in range(2):
        assert typing(["replay", records, "--gif", game, "--width", 160])[0] == 0
    with Image.open(game) as gif:
        assert gif.n_frames == 2


def test_a_gif_of_no_moves_has_one_frame_and_one_too_large_is_refused(
    typing, records, tmp_path, easy, monkeypatch
):
    monkeypatch.setattr("canfield_train.play.gif.MAX_PIXELS", 10 * 160 * 120)
    records.write_text(json.dumps(easy | {"moves": [], "won": False}) + json.dumps(easy))
    words = ["replay", records, "--gif", tmp_path / "a.gif", "--width", 160]
    assert typing(words)[0] == typing(words)[0] == 0
    status, out = typing([*words, "--last"])
    assert status == 1 and "at most 10 moves, and this game has 63" in out
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (1, 3000)


def test_why_explains_the_game_just_given_up_and_is_no_help(play, records, easy):
    status, out = play(["--deal", easy["deal"]], "y", "d", "n", "why")
    assert status == 0 and out.index("no game has just been lost") < out.index("could still have")
    assert not any(json.loads(line)["assisted"] for line in records.read_text().splitlines())
