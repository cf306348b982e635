"""`solve`, against other people's verdicts, and its wins against the rules and the environment."""

import csv
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest

from canfield_env import CanfieldError, Game, solve
from canfield_env.game.game import engine_state, replay
from canfield_env.rules import PRESETS
from canfield_env.solver import DEFAULT_MAX_NODES
from canfield_env.solver.search import new_workspace, workspace_bytes
from canfield_env.solver.solving import Solver
from games import DATA, LATER_MIXES, RULE_MIXES, STANDARD_WINS, each_of, easy_deal, random_deal


@cache
def reference(preset):
    with (DATA / f"{preset}.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["published", "published-whole"])
def test_the_reference_deals_get_solvitaires_verdicts(preset):
    solver = Solver(100_000)
    pairs = Counter(
        (row["verdict"], solver.decide(Game(row["deal"], preset))) for row in reference(preset)
    )
    assert pairs["won", "lost"] == pairs["lost", "won"] == 0
    assert sum(count for (_, ours), count in pairs.items() if ours == "unknown") < 20
    assert pairs["won", "won"] > 600
    assert pairs["lost", "lost"] > 230


RELATIVES = {
    "published-draw-one": {"preset": "published", "draw": 1},
    "published-one-pass": {"preset": "published", "draw": 1, "passes": 1},
    "published-free-spaces": {"preset": "published", "auto_fill": False, "reserve_first": False},
} | {name: name for name in ("draw-one", "classic", "rainfall", "casino", "superior")}


@pytest.mark.slow
@pytest.mark.parametrize("column", RELATIVES)
def test_the_relatives_get_the_reference_verdicts(column):
    solver, pairs = Solver(50_000), Counter()
    for row in reference("relatives"):
        if row[column] != "unknown":
            pairs[row[column], solver.decide(Game(row["deal"], RELATIVES[column]))] += 1
    assert pairs["won", "lost"] == pairs["lost", "won"] == 0
    assert pairs["won", "won"] + pairs["lost", "lost"] >= 0.85 * pairs.total() > 0


def test_every_known_win_under_standard_is_found():
    solver = Solver(DEFAULT_MAX_NODES)
    for record in STANDARD_WINS:
        assert replay(record["deal"], "standard", solver.solve(Game(record["deal"])).moves).won


def wins_under(rules, count):
    """Few random deals can be won in few passes, so there they are dealt nearly in order."""
    solver = Solver(3000)
    deals = (
        easy_deal(seed, 3 + 4 * rules.passes) if rules.passes else random_deal(seed)
        for seed in range(1000)
    )
    records = (solver.solve(Game(deal, rules)).record() for deal in deals)
    wins = list(islice((record for record in records if record["won"]), count))
    assert len(wins) == count
    return wins


@each_of(RULE_MIXES + LATER_MIXES)
def test_a_win_replays_and_meets_no_position_twice(rules):
    [record] = wins_under(rules, 1)
    game = Game(record["deal"], rules)
    keys = [game.key()]
    for move in record["moves"]:
        game.play(move)
        keys.append(game.key())
    assert game.won
    assert len(set(keys)) == len(keys)


def wins_in_the_environment(env, record):
    """Whether the masks offer every move of `record`, and no ending comes before its win."""
    _, info = env.reset(options={"deal": record["deal"]})
    reach = bool(env.unwrapped.record()["moves"])
    moves = [move for move in record["moves"] if not (reach and move == "draw")]
    for number, move in enumerate(moves, 1):
        action = env.unwrapped.action_of(move)
        if not info["action_mask"][action]:
            return False
        _, _, terminated, _, info = env.step(action)
        if terminated:
            return number == len(moves) and info["is_success"]
    return False


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_the_environment_loses_none_of_the_wins(preset):
    wins = wins_under(PRESETS[preset], 20)
    for stock in ("press",) if PRESETS[preset].passes else ("reach", "press"):
        env = gym.make("Canfield-v0", rules=preset, stock=stock)
        assert all(wins_in_the_environment(env, record) for record in wins)


def test_a_game_in_progress_is_solved_from_where_it_stands():
    record = STANDARD_WINS[0]
    game = replay(record["deal"], "standard", record["moves"][:60])
    solution = solve(game)
    assert game.moves == record["moves"][:60]
    whole = json.loads(json.dumps(solution.record()))
    assert whole["moves"] == game.moves + solution.moves
    assert (whole["verdict"], whole["won"]) == ("won", True)
    assert replay(whole["deal"], whole["rules"], whole["moves"]).won


def test_a_batch_of_games_gets_the_answers_of_each_game_alone():
    rule_sets = [PRESETS[name] for name in ("superior", "standard", "rainfall")]
    indexes = np.arange(90) % 3
    games = [Game(random_deal(seed), rule_sets[index]) for seed, index in enumerate(indexes)]
    positions, deals = map(np.array, zip(*map(engine_state, games), strict=True))
    solver = Solver(300)
    alone = [solver.decide(game) == "won" for game in games]
    assert solver.wins_each(positions, deals, rule_sets, indexes).tolist() == alone
    assert 10 < sum(alone) < 80
    assert solver.wins_each(positions[:0], deals[:0], rule_sets, indexes[:0]).tolist() == []


@pytest.mark.slow
def test_a_batch_that_takes_several_kernel_calls_gets_the_same_answers():
    games = [Game(random_deal(seed), "rainfall") for seed in (0, 1, 2, 20, 5)]
    positions, deals = map(np.array, zip(*map(engine_state, games), strict=True))
    solver = Solver(250_000)
    alone, nodes = zip(*[(solver.decide(g) == "won", solver.nodes) for g in games], strict=True)
    together = solver.wins_each(positions, deals, [games[0].rules], np.zeros(len(games), int))
    assert tuple(together) == alone
    assert max(nodes) == 250_000 and any(alone[nodes.index(250_000) :])


def test_a_short_search_finds_the_wins_of_the_game_with_reserve_first():
    rules = PRESETS["superior"]
    stricter, half = replace(rules, reserve_first=True), Solver(500)
    deals = (random_deal(seed) for seed in range(200))
    games = [Game(deal, rules) for deal in deals if half.decide(Game(deal, stricter)) == "won"]
    positions, deals = map(np.array, zip(*map(engine_state, games), strict=True))
    assert len(games) >= 10
    assert Solver(1000).wins_each(positions, deals, [rules], np.zeros(len(games), int)).all()


def test_a_won_game_needs_no_move():
    record = STANDARD_WINS[0]
    solution = solve(replay(record["deal"], "standard", record["moves"]))
    assert (solution.verdict, solution.moves) == ("won", [])


def test_the_limit_gives_unknown_and_is_kept():
    deal = reference("published")[0]["deal"]
    needed = solve(deal, "published").nodes
    for limit in (1, 2, needed // 2):
        solution = solve(deal, "published", max_nodes=limit)
        assert (solution.verdict, solution.moves, solution.nodes) == ("unknown", [], limit)
        assert solution.record()["won"] is False
    assert solve(deal, "published", max_nodes=10**30).verdict == "won"


@pytest.mark.slow
def test_a_full_memory_gives_unknown_and_never_a_wrong_verdict():
    rows = sorted(reference("published-whole"), key=lambda row: -int(row["states"]))
    solver = Solver(10**9, memory_mb=1)
    pairs = Counter(
        (row["verdict"], solver.decide(Game(row["deal"], "published-whole"))) for row in rows[:100]
    )
    assert pairs["won", "lost"] == pairs["lost", "won"] == 0
    assert pairs["won", "unknown"] + pairs["lost", "unknown"] > 0


@pytest.mark.parametrize("memory_mb", [1, 50, 1000])
@pytest.mark.parametrize("max_nodes", [1, 100_000, 10**12])
def test_the_workspace_fits_the_memory_cap(max_nodes, memory_mb):
    size = sum(array.nbytes for array in new_workspace(max_nodes, memory_mb))
    assert size == workspace_bytes(max_nodes, memory_mb) <= memory_mb * 10**6


def test_a_solution_depends_on_no_earlier_search_nor_on_other_threads():
    deals = [random_deal(seed) for seed in range(24)]
    solver = Solver(5000)
    in_turn = [solver.solve(Game(deal)) for deal in deals]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda deal: solve(deal, max_nodes=5000), deals)) == in_turn


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"game": "7H KS"}, "52 cards"),
        ({"game": None}, "a deal is a string"),
        ({"rules": "publishd"}, "Did you mean 'published'"),
        ({"game": Game(random_deal(0)), "rules": "strict"}, "played under standard, not strict"),
        ({"max_nodes": 0}, "max_nodes must be a whole number"),
        ({"max_nodes": 1.5}, "max_nodes must be a whole number"),
        ({"memory_mb": 10**9}, "memory in MB must be a whole number from 1 to"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(CanfieldError, match=cause):
        solve(**{"game": random_deal(0)} | arguments)


def test_the_environment_can_deal_winnable_games_only():
    def verdicts(deals):
        env = gym.make("Canfield-v0", rules="published", deals=deals)
        env.reset(seed=1)
        found = Counter()
        for _ in range(30):
            record = env.unwrapped.record()
            assert record["env"]["deals"] == deals
            found[solve(record["deal"], "published").verdict] += 1
            env.reset()
        return found

    assert verdicts("winnable") == {"won": 30}
    assert verdicts("any")["lost"] > 0


def test_memory_that_cannot_be_had_is_named(monkeypatch):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr("canfield_env.solver.solving.new_workspace", refuse)
    with pytest.raises(CanfieldError, match="cannot spare the solver 1,000 MB"):
        solve(random_deal(0))
