import gc
import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from canfield_agents import load_agent
from canfield_agents.heuristics.baselines import Greedy
from canfield_env import CanfieldError, Game, __version__
from canfield_env.deals import split_deals
from canfield_env.game.game import replay
from canfield_train import evaluate
from processes import ROOT

EXAMPLE = ROOT / "examples" / "own_agent.py"

pytestmark = pytest.mark.filterwarnings("ignore:.*lost to an error")


class Player:
    view, stock = "memory", "reach"

    def __init__(self, act, **attributes):
        self.act = act
        vars(self).update(attributes)


@pytest.mark.parametrize("options", [{}, {"view": "table"}, {"rules": "strict", "stock": "press"}])
def test_the_figures_are_those_of_records_that_replay(tmp_path, options):
    out = tmp_path / "games.jsonl"
    result = evaluate("greedy", games=60, out=out, **options)
    records = [json.loads(line) for line in out.read_text().splitlines()]
    games = [replay(record["deal"], record["rules"], record["moves"]) for record in records]
    assert [record["deal"] for record in records] == list(split_deals("test", 60))
    assert [record["won"] for record in records] == [game.won for game in games]
    assert result.wins == sum(game.won for game in games)
    assert result.mean_cards_home == pytest.approx(np.mean([game.cards_home for game in games]))
    assert (result.games, result.illegal_moves, result.errors) == (60, 0, 0)


@pytest.mark.parametrize(
    ("own", "asked", "expected"),
    [
        ({}, {}, ("standard", "memory", "reach", "mask")),
        ({}, {"view": "table"}, ("standard", "table", "press", "allow")),
        ({"repeats": "mask"}, {"view": "table"}, ("standard", "table", "press", "allow")),
        ({"rules": "strict", "stock": "press"}, {}, ("strict", "memory", "press", "mask")),
        ({}, {"rules": "rainfall"}, ("rainfall", "memory", "press", "allow")),
        ({"rules": "strict"}, {"rules": "published"}, ("published", "memory", "reach", "mask")),
    ],
)
def test_the_options_are_those_asked_for_else_the_agents_own(own, asked, expected):
    result = evaluate(Player(lambda turn: turn.masks.argmax(1), **own), games=1, **asked)
    assert (result.rules.name, result.view, result.stock, result.repeats) == expected


def raising(actions, faulty):
    if faulty.any():
        raise RuntimeError("out of ideas")
    return actions


@pytest.mark.parametrize(
    ("fault", "ending"),
    [
        (raising, "error"),
        (lambda actions, faulty: sys.exit(3) if faulty.any() else actions, "error"),
        (lambda actions, faulty: None if faulty.any() else actions, "error"),
        (lambda actions, faulty: actions + 0.5 if faulty.any() else actions, "error"),
        (lambda actions, faulty: np.where(faulty, -1, actions), "illegal"),
        (lambda actions, faulty: np.where(faulty, 209, actions), "illegal"),
    ],
)
def test_a_fault_stops_the_evaluation_or_loses_that_game_alone(records_of, fault, ending):
    agent = Player(lambda turn: fault(Greedy().act(turn), (turn.slots == 1) & (turn.steps == 2)))
    with pytest.raises((RuntimeError, CanfieldError), match=r"ideas|SystemExit|whole n|outside"):
        evaluate(agent, games=4)
    options = {"games": 4, "name": "x", "on_error": "lose"}
    clean, records = records_of("greedy", **options), records_of(agent, **options)
    lost, unspoilt = records.pop(1), clean.pop(1)
    assert records == clean
    assert (lost["won"], lost["ending"]) == (False, ending)
    assert lost["actions"] == unspoilt["actions"][:2]

    result = evaluate(agent, **options)
    assert (result.errors, result.illegal_moves) == (ending == "error", ending == "illegal")
    assert f"1 game lost to an {ending}" in str(result)


@pytest.mark.parametrize("batch_size", [1, 8, 500])
def test_no_turn_is_offered_twice_and_the_odds_are_the_same_at_any_batch_size(batch_size):
    offered = []

    def fails_at_random(turn):
        offered.extend(turn.seeds().tolist())
        return raising(Greedy().act(turn), turn.seeds()[:1] % np.uint64(20) == 0)

    agent = Player(fails_at_random, batch_size=batch_size)
    with pytest.warns(UserWarning, match="lost to an error.*RuntimeError: out of ideas"):
        result = evaluate(agent, games=30, on_error="lose")
    assert len(set(offered)) == len(offered)
    assert 0 < result.errors == sum(seed % 20 == 0 for seed in offered) < 30


@pytest.mark.parametrize("encoding", ["cards", "moves"])
@pytest.mark.parametrize("stock", ["reach", "press"])
@pytest.mark.slow
def test_an_action_does_what_it_does_in_the_environment(records_of, encoding, stock):
    def now_and_then_any_action(turn):
        turn.game(0)
        seeds = turn.seeds().astype(np.int64) >> 8 & 0xFFFF
        return np.where(seeds % 3, turn.masks.argmax(axis=1), seeds // 3 % turn.masks.shape[1])

    agent = Player(now_and_then_any_action, stock=stock, encoding=encoding)
    env, masked = gym.make("Canfield-v0", stock=stock, encoding=encoding), 0
    for record in records_of(agent, games=8):
        env.reset(options={"deal": record["deal"]})
        flagged = sum(env.step(action)[4]["illegal_action"] for action in record["actions"])
        assert env.unwrapped.record().items() <= record.items()
        assert flagged == record["masked_actions"]
        masked += flagged
    result = evaluate(agent, games=8)
    assert 0 < masked == result.masked_actions and f"{masked} masked actions" in str(result)


def test_a_result_and_its_records_hold_what_repeats_them(records_of):
    options = {"view": "table", "seed": 5, "games": 2}
    expected = {"version": __version__, "seed": 5, "deterministic": False}.items()
    assert expected <= evaluate("greedy", **options).to_json().items()
    assert expected <= records_of("greedy", **options)[0].items()


def test_an_agent_of_several_rule_sets_is_scored_under_the_one_that_is_given():
    agent = Player(Greedy().act, rules=["standard", "strict"])
    with pytest.raises(CanfieldError, match="several sets of rules: say which"):
        evaluate(agent, games=1)
    with pytest.raises(CanfieldError, match="one set of rules"):
        evaluate(agent, rules=["standard", "strict"], games=1)
    assert evaluate(agent, rules="strict", games=1).rules.name == "strict"


def test_casino_is_scored_in_dollars():
    result = evaluate(first_on_offer, rules="casino", games=20)
    assert result.mean_dollars == pytest.approx(5 * result.mean_cards_home - 52)
    low, high = result.dollars_interval
    error = 5 * result.per_game["cards_home"].std(ddof=1) / 20**0.5
    assert (high - low) / 2 == pytest.approx(2.093 * error, rel=1e-3)
    assert f"{result.mean_dollars:+.2f} ({low:+.2f} to {high:+.2f})" in str(result)
    assert "dollars" not in str(evaluate(first_on_offer, games=2))


@pytest.mark.parametrize("encoding", ["cards", "moves"])
def test_a_turns_state_is_exact_but_for_the_hidden_cards(records_of, encoding):
    deals, batches = set(), {}

    def act(turn):
        if len(turn) not in batches:
            batches[len(turn)] = gym.make_vec("Canfield-v0", len(turn), **turn.env_options)
        envs = batches[len(turn)]
        observations, infos = envs.set_state(turn.state(seed=1))
        assert np.array_equal(observations, turn.observations)
        assert np.array_equal(infos["action_mask"], turn.masks)
        actions = turn.masks.argmax(axis=1)
        assert envs.call("describe", actions[0])[0] == turn.moves(0)[0]
        if turn.steps.max() == 0:
            deals.update(envs.record(row)["deal"] for row in range(len(turn)))
        return actions

    records = records_of(Player(act, encoding=encoding), games=3)
    assert len(deals) == 3 and deals.isdisjoint(record["deal"] for record in records)
    with pytest.raises(CanfieldError, match="needs a view with memory"):
        evaluate(Player(lambda turn: turn.state()), view="table", games=1)


@pytest.mark.parametrize(("view", "sees_all"), [("memory", False), ("oracle", True)])
def test_the_game_to_search_is_the_true_one_but_for_hidden_cards(records_of, view, sees_all):
    given = []

    def act(turn):
        given.append(turn.game(0))
        turn.game(0).undo()  # must not disturb the real game
        return Greedy().act(turn)

    (record,) = records_of(Player(act, view=view), games=1)
    assert len(given) == len(record["actions"])
    for game in given:
        true = replay(record["deal"], "standard", record["moves"][: len(game.moves)])
        assert game.layout() == true.layout()
    assert (given[0].deal == record["deal"]) == sees_all


def test_an_agent_that_scribbles_on_its_turn_changes_nothing(records_of):
    def act(turn):
        actions = Greedy().act(turn)
        for array in (turn.observations, turn.masks, turn.slots, turn.steps):
            array[:] = 0
        return actions

    assert records_of(Player(act), games=5, name="greedy") == records_of("greedy", games=5)


def test_shipped_verdicts_give_the_share_of_winnable_deals(records_of, ship_verdicts):
    won = [record["won"] for record in records_of("greedy", games=40)]
    others = iter(["lost"] * 10 + ["unknown"] * 2 + ["won"] * 40)
    ship_verdicts(["won" if was_won else next(others) for was_won in won])
    result = evaluate("greedy", games=40)
    assert result.ceiling == (28 / 40, 30 / 40)
    assert result.share_of_winnable == pytest.approx(sum(won) / 30)
    assert "Ceiling: 70.0% to 75.0%" in str(result)
    assert evaluate("greedy", games=41).ceiling is None
    assert evaluate("greedy", deals=split_deals("validation", 3)).share_of_winnable is None


def test_winning_a_deal_marked_lost_is_a_loud_error(records_of, ship_verdicts):
    first_win = next(record for record in records_of("greedy", games=40) if record["won"])
    ship_verdicts(["lost"] * 40)
    with pytest.raises(CanfieldError, match=f"MARKS AS LOST.*{first_win['deal']}"):
        evaluate("greedy", games=40)


def test_a_result_on_winnable_deals_is_marked_and_not_set_beside_people(records_of, ship_verdicts):
    ship_verdicts(["won", "lost", "unknown", "won"])
    records = records_of("random", games=4, winnable_only=True)
    assert [record["deal"] for record in records] == list(split_deals("test", 4))[::3]
    assert {record["env"]["deals"] for record in records} == {"winnable"}
    result = evaluate("random", games=4, winnable_only=True)
    assert "random (winnable only)" in str(result)
    assert result.p_value is None
    assert "quoted" not in str(result)


@pytest.mark.parametrize(
    ("view", "marks"),
    [("table", {"1 in 14", "skilled"}), ("memory", {"1 in 14", "skilled"}), ("oracle", {"unfair"})],
)
def test_each_track_has_its_own_references(view, marks):
    text = str(evaluate("greedy", games=2, view=view))
    assert {mark for mark in ("1 in 14", "skilled", "unfair") if mark in text} == marks


@pytest.mark.slow
def test_a_finished_game_leaves_a_few_bytes_and_no_object(tmp_path):
    alive = []

    def resign(turn):
        if turn.slots[0] == 0:
            gc.collect()
            alive.append(len(gc.get_objects()))
        return np.full(len(turn), -1)

    agent = Player(resign, stock="press", batch_size=100)
    result = evaluate(agent, games=400, on_error="lose", out=tmp_path / "games.jsonl")
    assert alive[3] - alive[1] < 100
    assert result.outcomes.nbytes <= 20 * result.games


def test_something_that_is_no_agent_is_refused():
    with pytest.raises(CanfieldError, match="has no view and no stock and no act"):
        evaluate(Game, games=1)
    with pytest.raises(CanfieldError, match="only the planner"):
        load_agent("greedy", budget=5)


@pytest.mark.slow
def test_the_example_is_short_and_runs_without_torch():
    assert len(EXAMPLE.read_text().splitlines()) < 30
    run_example = f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    script = f"import runpy, sys; {run_example}; assert 'torch' not in sys.modules"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "HomeFirst" in ran.stdout
    assert "lost to" not in ran.stdout


def first_on_offer(observations, masks):
    return masks.argmax(axis=1)


def test_a_plain_function_gets_cards_unless_told_otherwise():
    shapes = set()

    def player(observations, masks):
        shapes.add((observations.shape[1], masks.shape[1]))
        return first_on_offer(observations, masks)

    assert evaluate(player, games=2).agent == "player" and shapes == {(1105, 209)}
    result = evaluate(player, encoding="moves", games=50)
    assert shapes == {(1105, 209), (257, 60)}
    assert np.array_equal(result.outcomes, evaluate("first", games=50).outcomes)


def test_records_under_moves_hold_slots_and_an_empty_slot_plays_the_first(records_of):
    (record,) = records_of(first_on_offer, encoding="moves", games=1)
    assert record["env"]["encoding"] == "moves" and set(record["actions"]) <= {0, 59}
    assert "encoding" not in records_of(first_on_offer, games=1)[0]["env"]
    empty = evaluate(lambda _, masks: np.full(len(masks), 58), encoding="moves", games=3)
    assert np.array_equal(empty.outcomes, evaluate("first", games=3).outcomes)


def test_the_columns_are_those_of_the_records(records_of):
    terms = {"split": "validation", "games": 30}
    columns, records = evaluate("tips", **terms).per_game, records_of("tips", **terms)
    assert [record["deal"] for record in records] == list(split_deals("validation", 30))
    assert columns["deal"].tolist() == list(range(30))
    for name in ("won", "ending"):
        assert columns[name].tolist() == [record[name] for record in records]
    assert np.array_equal(columns["cards_home"] == 52, columns["won"])


@pytest.mark.slow
def test_sampling_follows_the_seed():
    def homes(**options):
        return evaluate("ppo", games=30, **options).per_game["cards_home"].tolist()

    assert homes() == homes(deterministic=True, seed=1)
    assert homes(deterministic=False) == homes(deterministic=False) != homes()
    assert homes(deterministic=False, seed=1) != homes(deterministic=False)


@pytest.mark.parametrize("encoding", ["cards", "moves"])
@pytest.mark.parametrize(
    "terms", [("table", "press"), ("memory", "press"), ("memory", "reach"), ("oracle", "reach")]
)
@pytest.mark.slow
def test_an_agent_plays_whole_games_by_text_alone(terms, encoding):
    def act(turn):
        actions = []
        for row, seed in enumerate(turn.seeds().tolist()):
            text, moves = turn.text(row), turn.moves(row)
            assert all(move == "draw" or move[:2] in text for move in moves)
            actions.append(turn.action_of(row, moves[seed % len(moves)]))
        return actions

    agent = Player(act, view=terms[0], stock=terms[1])
    assert evaluate(agent, encoding=encoding, games=6).mean_cards_home > 1
