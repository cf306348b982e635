import json
import random
from pathlib import Path

import gymnasium as gym
import pytest

from canfield_env import CanfieldError, Game, solve
from canfield_env.game.game import replay, unseen_cards
from canfield_train import review
from canfield_train.play.replay import Recording
from games import STANDARD_WINS


def can_be_won(game):
    """Search every position that can be reached, with no solver."""
    waiting, visited = [game], {game.key()}
    while waiting:
        position = waiting.pop()
        for move in position.legal_moves():
            child = position.clone()
            child.play(move)
            if child.won:
                return True
            if child.key() not in visited:
                visited.add(child.key())
                waiting.append(child)
    return False


@pytest.mark.slow
@pytest.mark.parametrize("game", [{}, {"view": "table"}, {"rules": "rainfall"}], ids=str)
def test_a_win_replays_from_before_the_move_and_none_is_left_after_it(records_of, game):
    causes = set()
    for record in records_of("greedy", split="validation", games=8, **game):
        found = review(record)
        causes.add(found.cause)
        assert (found.cause == "won") == record["won"]
        if found.position is not None:
            line = found.position.moves
            assert line == record["moves"][: len(line)]
            assert replay(record["deal"], record["rules"], line + found.winning_moves).won
        if found.cause in ("guess", "mistake"):
            assert record["moves"][found.move_number - 1] == found.move
            after = replay(record["deal"], record["rules"], record["moves"][: found.move_number])
            assert solve(after).verdict == "lost"
    assert "mistake" in causes and causes - {"mistake"}


@pytest.mark.slow
def test_the_verdicts_agree_with_a_full_search_of_small_positions():
    rng, checked = random.Random(0), 0
    for record in STANDARD_WINS[:8]:
        rules = {"preset": "rainfall", "worry_back": False, "groups": "whole", "spaces": "waste"}
        win = solve(record["deal"], rules, max_nodes=50_000).moves
        for _ in range(3 * bool(win)):
            game = replay(record["deal"], rules, win)
            while game.moves and len(game.layout().waste) + len(game.layout().stock) < 7:
                game.undo()
            for _ in range(12):
                if legal := game.legal_moves():
                    game.play("draw" if "draw" in legal else rng.choice(legal))
            found = review(game)
            if found.cause == "mistake" and not unseen_cards(found.position):
                for move, share in found.win_shares.items():
                    after = found.position.clone()
                    after.play(move)
                    assert share == can_be_won(after)
                checked += 1
    assert checked >= 2


def test_the_verdict_does_not_depend_on_the_true_order_of_the_unseen_cards(records_of):
    compared = 0
    for record in records_of("greedy", split="validation", games=5):
        found = review(record)
        if found.win_shares:
            for seed in range(8):
                twin = found.position.sample_hidden(seed).deal
                moves = record["moves"][: found.move_number]
                other = review(record | {"deal": twin, "moves": moves})
                if other.move_number == found.move_number and other.win_shares:
                    assert (other.cause, other.win_shares) == (found.cause, found.win_shares)
                    compared += 1
    assert compared


def left(game):
    return len(game.layout().reserve + game.layout().stock + game.layout().waste)


def escapes_the_mask(record, moves_made):
    """Whether the environment itself lets a player reach progress from which the solver wins."""
    env, actions = gym.make("Canfield-v0", stall_limit=999).unwrapped, iter(record["actions"])
    env.reset(options={"deal": record["deal"]})
    visited = {env.game().key()}  # as the mask is lifted where it would hide every move
    while len(env.record()["moves"]) < moves_made:
        env.step(next(actions))
        visited.add(env.game().key())
    waiting, before = [env.get_state()], left(env.game())
    while waiting:
        state = waiting.pop()
        for action in env.set_state(state)[1]["action_mask"].nonzero()[0]:
            env.set_state(state)
            env.step(action)
            if (game := env.game()).key() not in visited and solve(game).verdict == "won":
                if left(game) < before:
                    return True
                visited.add(game.key())
                waiting.append(env.get_state())
    return False


@pytest.mark.slow
def test_a_win_that_the_repeat_mask_hides_is_named(records_of):
    records = records_of("random", split="validation", games=60)
    masked = ((each, found) for each in records if (found := review(each)).cause == "mask")
    for record, found in (next(masked), next(masked)):
        after = replay(record["deal"], "standard", record["moves"][: found.move_number])
        assert solve(after).verdict == "won"
        assert escapes_the_mask(record, len(found.position.moves))
        assert not escapes_the_mask(record, found.move_number)


def test_a_game_that_is_given_up_or_cannot_be_won_has_no_losing_move(easy):
    assert review(Game(easy["deal"])).cause == "stopped"
    assert review(Game(easy["deal"], "casino")).move is None
    with pytest.raises(CanfieldError, match="record says won"):
        review(Game(easy["deal"]).record() | {"won": True})


@pytest.mark.slow
def test_the_command_sums_up_a_file_and_numbers_moves_as_replay_does(command, records_of):
    records = records_of("greedy", split="validation", games=4)
    Path("games.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    summary = json.loads(command("review", "games.jsonl", "--json").out)
    assert json.loads(command("review", "games.jsonl", "--json", "--workers=2").out) == summary
    assert sum(summary["counts"].values()) == 4
    number = summary["games"]["mistake"][0]
    found = json.loads(command("review", "games.jsonl", f"--game={number}", "--json").out)
    recording = Recording(Path("games.jsonl"), number)
    recording.go_to(found["move_number"])
    assert recording.last_move == found["move"]
    printed = command("review", "games.jsonl", f"--game={number}").out
    assert f"{found['move']} (played)" in printed and max(map(len, printed.splitlines())) <= 80
    assert "has no game 9" in command("review", "games.jsonl", "--game=9").err
