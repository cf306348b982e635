import json
import random
import re
import runpy

import pytest

from canfield_agents import load_agent
from canfield_agents.planner.agent import Planner
from canfield_env import CanfieldError, Game, Rules, solve
from canfield_env.deals.streams import split_deals
from canfield_train import evaluate
from processes import ROOT

BUDGET = 20
RULES = ["standard", "published", "strict"]


class Peeker(Planner):
    """It is handed the true deal, and follows the solver."""

    def __init__(self, deal):
        super().__init__(Rules(), BUDGET)
        self._deal = deal

    def _plan(self, turn, row):
        game = Game(self._deal)
        for move in turn.game(row).moves:
            game.play(move)
        moves = solve(game, max_nodes=20_000).moves
        return [turn.action_of(row, move) for move in moves if move != "draw"]


@pytest.fixture
def play(tmp_path):
    def records(agent, deals):
        evaluate(agent, deals=deals, out=tmp_path / "games.jsonl")
        return [json.loads(line) for line in (tmp_path / "games.jsonl").read_text().splitlines()]

    return records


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


@pytest.mark.parametrize("rules", RULES)
def test_it_makes_the_same_moves_until_a_different_card_is_turned(play, rules):
    planner = load_agent("planner", rules=rules, budget=BUDGET)
    assert twins_played_differently(play, lambda deal: planner) == 0


def test_a_planner_that_peeks_fails_that_test(play):
    assert twins_played_differently(play, Peeker) > 0


@pytest.mark.parametrize("rules", RULES)
def test_it_beats_its_network_and_never_spoils_a_known_win(play, rules):
    deals = list(split_deals("validation", 100))
    planned = play(load_agent("planner", rules=rules, budget=BUDGET), deals)
    assert not {record["ending"] for record in planned} & {"illegal", "error"}
    assert sum(record["won"] for record in planned) > evaluate("ppo", rules=rules, deals=deals).wins
    for record in (record for record in planned if not record["won"]):
        game = Game(record["deal"], rules)
        for move in record["moves"]:
            game.play(move)
            if len(game.layout().reserve) == 2:
                assert solve(game, max_nodes=100_000).verdict != "won"
                break


def test_the_solver_makes_up_for_a_network_that_knows_nothing():
    untrained = ROOT / "tests/release/0.1.0/run"
    deals, planner = (
        list(split_deals("validation", 30)),
        load_agent("planner", budget=BUDGET, network=untrained),
    )
    assert evaluate(planner, deals=deals).wins >= 15 > 3 * evaluate(untrained, deals=deals).wins


def test_the_least_budget_still_plays_legally(play):
    records = play(load_agent("planner", budget=1), list(split_deals("validation", 5)))
    assert not {record["ending"] for record in records} & {"illegal", "error"}


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"budget": 0}, "budget must be"),
        ({"budget": 10**9}, "budget must be"),
        ({"view": "table"}, "only with view 'memory'"),
        ({"stock": "press"}, "stock 'reach'"),
        ({"rules": {"groups": "whole"}}, "no weights are shipped"),
    ],
)
def test_terms_that_it_cannot_play_are_refused(terms, cause):
    with pytest.raises(CanfieldError, match=cause):
        load_agent("planner", **terms)


def test_the_manual_s_tree_search_plays_whole_games(capsys):
    runpy.run_path(str(ROOT / "examples" / "tree_search.py"))
    cards_home = [int(found) for found in re.findall(r"(\d+) cards home", capsys.readouterr().out)]
    assert len(cards_home) == 5
    assert max(cards_home) > 13


def test_a_run_of_the_card_network_gives_house_rules_a_planner(command, tmp_path):
    stored, out = ROOT / "tests/release/0.1.0", tmp_path / "games.jsonl"

    def moves_with(network, *flags):
        words = "eval", "planner", "--budget=20", "--games=4", "--json", f"--network={network}"
        result = json.loads(command(*words, f"--out={out}", *flags).out)
        assert (result["rules"], result["errors"]) == (vars(Rules(build_on_base=False)), 0)
        moves = [json.loads(line)["moves"] for line in out.read_text().splitlines()]
        out.unlink()
        return moves

    house_rules = f"--rules={stored / 'house-rules.toml'}"
    assert moves_with(stored / "run") != moves_with("standard", house_rules)
    ran = command("eval", "planner", f"--network={stored / 'mlp-run'}")
    assert "holds no card network" in ran.err
