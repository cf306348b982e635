"""Scoring a run on validation deals, under each of its sets of rules."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from canfield_agents.loading import load_agent
from canfield_agents.network.checkpoints import game_of
from canfield_agents.protocol import Agent
from canfield_env.deals.streams import Deals, split_deals
from canfield_env.envs.settings import Settings
from canfield_env.rules import Rules
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.results import Result, results_table
from canfield_train.benchmark.statistics import wilson
from canfield_train.tables import TextTable, as_text, for_the_shell, percent, span

_BASELINES = ("random", "greedy")


def validation_win_rate(agent_for: Callable[[Settings], Agent], config: Mapping[str, Any]) -> float:
    game = game_of(config)
    results = [
        evaluate(agent_for(replace(game, rule_sets=(rules,))), deals=deals, on_error="raise")
        for rules, deals in _shares(game.rule_sets, 0, config["validation_games"]).items()
    ]
    return sum(each.wins for each in results) / sum(each.games for each in results)


def closing_table(folder: Path, config: Mapping[str, Any]) -> str:
    """The run's agent beside the baselines."""
    game = game_of(config)
    # The first validation deals chose the best checkpoint, and so would flatter it.
    first = _rounded_up(config["validation_games"], len(game.rule_sets))
    shares = _shares(game.rule_sets, first, config["final_games"])
    players = (load_agent(folder), str(folder)), *((load_agent(name), name) for name in _BASELINES)
    columns = [
        [
            evaluate(agent, deals=deals, rules=rules, view=game.view, stock=game.stock, name=name)
            for rules, deals in shares.items()
        ]
        for agent, name in players
    ]
    if len(shares) == 1:
        return results_table([only for (only,) in columns])
    rows = [_row(str(rules), *([each[at]] for each in columns)) for at, rules in enumerate(shares)]
    note = f"To score it under one set of rules: canfield eval {for_the_shell(folder)} --rules R"
    table = TextTable("Win rates on validation deals", [*rows, _row("all", *columns)], [note])
    return as_text(table)


def _shares(rule_sets: Sequence[Rules], first: int, games: int) -> dict[Rules, Deals]:
    """Each entry of the list gets as many deals, from the one numbered `first` on."""
    places = defaultdict(list)
    end = first + _rounded_up(games, len(rule_sets))
    for place, rules in zip(range(first, end), cycle(rule_sets)):
        places[rules].append(place)
    return {rules: split_deals("validation", end).only(own) for rules, own in places.items()}


def _rounded_up(games: int, step: int) -> int:
    return -(-games // step) * step


def _row(rules: str, own: list[Result], *baselines: list[Result]) -> dict[str, str]:
    games, wins = sum(each.games for each in own), sum(each.wins for each in own)
    row = {"rules": rules, "games": f"{games:,}", "win rate": percent(wins / games)}
    row["95% interval"] = span(wilson(wins, games))
    for results in baselines:
        row[results[0].agent] = percent(sum(each.wins for each in results) / games)
    return row
