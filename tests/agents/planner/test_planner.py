import json
import random
import runpy
import subprocess

import gymnasium as gym
import numpy as np
import pytest

from canfield_agents import load_agent
from canfield_agents.network.weights import read_shipped
from canfield_agents.planner.agent import Planner, _hidden_cards
from canfield_agents.planner.search import NODES_PER_BUDGET, NODES_PER_SAMPLE, LineSearch
from canfield_env import CanfieldError, Game, Rules, solve
from canfield_env.deals import split_deals
from canfield_env.engine.actions import DRAW
from canfield_env.game.game import engine_state, replay, unseen_cards
from canfield_env.solver.solving import Solver
from canfield_train import evaluate
from games import LATER_MIXES, deal_with, easy_deal
from processes import ROOT

BUDGET = 20


class Peeker:
    """It is handed the true deal, and follows the solver."""

    view, stock = "memory", "reach"

    def __init__(self, deal):
        self._deal, self._line = deal, []

    def act(self, turn):
        if turn.steps[0] == 0:
            game = replay(self._deal, "standard", turn.game(0).moves)
            self._line = [move for move in solve(game, max_nodes=20_000).moves if move != "draw"]
        return [turn.action_of(0, self._line.pop(0)) if self._line else turn.masks[0].argmax()]


@pytest.fixture
def play(records_of):
    return lambda agent, deals: records_of(agent, deals=deals)


def with_reserve_shuffled(deal, cards_at_the_bottom):
    cards = deal.split()
    bottom, rng = cards[:cards_at_the_bottom], random.Random(deal)
    while bottom == cards[:cards_at_the_bottom]:
        rng.shuffle(bottom)
    return " ".join(bottom + cards[cards_at_the_bottom:])


def moves_while_alike(record, other_deal):
    """The game's moves until it turns a card that the other deal has elsewhere."""
    game, other = (Game(deal, record["rules"]) for deal in (record["deal"], other_deal))
    for move in record["moves"]:
        if game.layout() != other.layout():
            break
        game.play(move)
        other.play(move)
    return game.moves


def twins_played_differently(play, planner_for):
    """Over whole games, of which the twins part early, midway and at the last hidden cards."""
    differences = compared = 0
    for deal in split_deals("validation", 3):
        [record] = play(planner_for(deal), [deal])
        for shuffled in (12, 7, 3):
            twin = with_reserve_shuffled(deal, shuffled)
            [twin_record] = play(planner_for(twin), [twin])
            moves = moves_while_alike(record, twin)
            differences += moves != moves_while_alike(twin_record, deal)
            compared += sum(move != "draw" for move in moves)
    assert compared > 30
    return differences


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["standard", "strict", "draw-one", "classic", "rainfall"])
def test_it_makes_the_same_moves_until_a_different_card_is_turned(play, rules):
    planner = load_agent("planner", rules=rules, budget=6)
    assert twins_played_differently(play, lambda deal: planner) == 0


@pytest.mark.slow
def test_a_planner_that_peeks_fails_that_test(play):
    assert twins_played_differently(play, Peeker) > 0


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["strict", "rainfall"])
def test_it_beats_its_network_and_never_spoils_a_known_win(play, rules):
    deals = list(split_deals("validation", 50))
    planned = play(load_agent("planner", rules=rules, budget=BUDGET), deals)
    assert not any(record["masked_actions"] for record in planned)
    assert sum(record["won"] for record in planned) > evaluate("ppo", rules=rules, deals=deals).wins
    for record in (record for record in planned if not record["won"]):
        game = Game(record["deal"], rules)
        for move in record["moves"]:
            game.play(move)
            if not unseen_cards(game):
                assert solve(game, max_nodes=100_000).verdict != "won"
                break


@pytest.mark.slow
def test_with_an_open_reserve_it_wins_what_the_solver_wins_with_no_network(play, monkeypatch):
    solver, planner = Solver(5000), load_agent("planner", rules="superior")
    deals = [
        d for d in split_deals("validation", 30) if solver.decide(Game(d, "superior")) == "won"
    ]
    monkeypatch.delattr("canfield_agents.planner.search.grow_tree")
    assert len(deals) >= 15
    assert all(record["won"] for record in play(planner, deals))


@pytest.mark.slow
def test_it_plays_house_rules_with_no_masked_action(play):
    mixes = [rules for rules in LATER_MIXES if not rules.open_reserve]
    mixes = [*mixes[::2], Rules(auto_home=True, worry_back=False)]
    deals = [easy_deal(0, swaps=10)]
    records = [play(Planner(rules, budget=2), deals)[0] for rules in mixes]
    assert not any(record["masked_actions"] for record in records)
    assert sum(record["won"] for record in records) > len(mixes) / 2


@pytest.mark.parametrize("reserve", ["8C 9C", "8C 9C TC JC QC KC AC 2C 3C 4C 5C 6C 8D"])
def test_a_line_may_end_with_hidden_cards_dropping_into_a_space(reserve, monkeypatch):
    """Each falls in and goes home by itself, so where the line ends depends on their order."""
    rules = Rules(auto_home=True, worry_back=False, build_on_base=False)
    game = replay(deal_with("7C", "7D 7H 7S 8H", reserve), rules, ["draw"] * 13)
    ends = []

    class Checking(Solver):
        def wins(self, position, deal, rules):
            in_reserve = sum(1 << card for card in deal.cards[: position.reserve].tolist())
            assert not in_reserve & (position.home | np.bitwise_or.reduce(position.columns))
            ends.append(position.reserve)
            return True

    monkeypatch.setattr("canfield_agents.planner.search.Solver", Checking)
    search = LineSearch(read_shipped("general").network(), rules, budget=40)
    assert all(np.isfinite(each.value) for each in search.network_lines(*engine_state(game)))
    assert search.line(game)
    assert min(ends) < 12


def test_a_hard_position_costs_a_plan_no_more_than_its_budget_allows(monkeypatch):
    class Struggling(Solver):
        """Every search takes its whole limit, and every other one wins."""

        nodes, searches = NODES_PER_SAMPLE, 0

        def wins(self, position, deal, rules):
            Struggling.searches += 1
            return Struggling.searches % 2 == 0

        def winning_line(self, position, deal, rules):
            self.wins(position, deal, rules)
            return np.array([DRAW], np.uint8)

    monkeypatch.setattr("canfield_agents.planner.search.Solver", Struggling)
    game = replay(next(iter(split_deals("validation", 1))), "standard", ["draw"] * 13)
    search = LineSearch(read_shipped("standard").network(), game.rules, budget=300)
    assert len(search.network_lines(*engine_state(game))) > 10
    assert search.line(game)
    assert Struggling.searches * NODES_PER_SAMPLE <= 1.5 * 300 * NODES_PER_BUDGET


@pytest.mark.slow
def test_the_solver_makes_up_for_a_network_that_knows_nothing():
    untrained = ROOT / "tests/release/0.1.0/run"
    deals, planner = (
        list(split_deals("validation", 20)),
        load_agent("planner", budget=BUDGET, network=untrained),
    )
    assert evaluate(planner, deals=deals).wins >= 10 > 3 * evaluate(untrained, deals=deals).wins


def test_a_network_for_many_rules_plans_under_those_that_are_given():
    planner = load_agent("planner", rules="classic", budget=1, network="general")
    assert evaluate(planner, split="validation", games=2).rules.name == "classic"


def test_it_tells_its_budget_and_its_own_weights():
    weights = read_shipped("standard")
    assert (Planner(Rules(), 7).budget, Planner(Rules(), 7).weights) == (7, None)
    assert Planner(Rules(), 7, weights).weights is weights


def test_once_it_is_compiled_making_a_planner_starts_no_process(monkeypatch):
    Planner(Rules(), 1)
    started = []
    monkeypatch.setattr(subprocess, "Popen", lambda *args, **_: started.append(args))
    Planner(Rules(), 1)
    assert not started


def test_the_least_budget_still_plays_legally(play):
    records = play(load_agent("planner", budget=1), list(split_deals("validation", 5)))
    assert not any(record["masked_actions"] for record in records)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"budget": 0}, "budget must be"),
        ({"budget": 10**9}, "budget must be"),
        ({"view": "table"}, "view 'memory', not 'table'. The agents ppo, tips and greedy can"),
        ({"stock": "press"}, "stock 'reach'"),
        ({"rules": "casino", "stock": "reach"}, "stock 'press', not 'reach'"),
    ],
)
def test_terms_that_it_cannot_play_are_refused(terms, cause):
    with pytest.raises(CanfieldError, match=cause):
        load_agent("planner", **terms)


@pytest.mark.slow
def test_the_manual_s_tree_search_wins_a_whole_game(capsys):
    first_game_only = {"range": lambda games: range(1)}
    runpy.run_path(str(ROOT / "examples" / "tree_search.py"), first_game_only)
    assert capsys.readouterr().out == "seed 0: won, with 52 cards home\n"


@pytest.mark.slow
def test_a_run_of_the_card_network_gives_house_rules_a_planner(command, tmp_path):
    stored, out = ROOT / "tests/release/0.1.0", tmp_path / "games.jsonl"

    def moves_with(network, *flags):
        words = "eval", "planner", "--budget=20", "--games=4", "--json", f"--network={network}"
        result = json.loads(command(*words, f"--out={out}", *flags).out)
        assert (result["rules"], result["errors"]) == (Rules(build_on_base=False).to_json(), 0)
        moves = [json.loads(line)["moves"] for line in out.read_text().splitlines()]
        out.unlink()
        return moves

    house_rules = f"--rules={stored / 'house-rules.toml'}"
    assert moves_with(stored / "run") != moves_with("standard", house_rules)
    ran = command("eval", "planner", f"--network={stored / 'mlp-run'}")
    assert "holds no card network" in ran.err


@pytest.mark.parametrize("rules", ["standard", "superior", "rainfall", "casino"])
def test_an_observation_tells_how_many_cards_are_unseen(rules):
    env, rng, counts = gym.make("Canfield-v0", rules=rules), np.random.default_rng(0), set()
    for seed in range(8):
        (observation, info), ended = env.reset(seed=seed), False
        while not ended:
            game = env.unwrapped.game()
            assert _hidden_cards(observation, game.rules) == unseen_cards(game)
            counts.add(unseen_cards(game))
            action = rng.choice(np.flatnonzero(info["action_mask"]))
            observation, _, ended, _, info = env.step(action)
    assert len(counts) > 1 or rules == "superior"
