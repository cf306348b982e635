"""Scoring a run on validation deals, under each of its sets of rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy

from canfield_agents.loading import load_agent
from canfield_agents.network.weights import game_of
from canfield_agents.runs import Score
from canfield_agents.torch_players import agent_of
from canfield_env.deals import Deals, split_deals
from canfield_env.rules import Rules
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.result import Result, results_table, rules_name
from canfield_train.benchmark.stats import wilson
from canfield_train.tables import Table, as_text, percent, percent_range, shell_quote, thousands


def validate(policy: BasePolicy, config: Mapping[str, Any]) -> list[Result]:
    """Play the first `validation_games` validation deals, with a result for each set of rules."""
    policy.set_training_mode(False)  # once, or the player would switch modes at every move
    game = game_of(config)
    return [
        evaluate(agent_of(policy, replace(game, rule_sets=(rules,))), deals=deals)
        for rules, deals in _deals_by_rules(game.rule_sets, 0, config["validation_games"]).items()
    ]


def log_scores(results: Sequence[Result], logger: Logger) -> tuple[Score, dict[str, Score]]:
    """Log and return a validation's score, and its score under each of several sets of rules."""
    by_rules = {rules_name(each.rules): _score([each]) for each in results if len(results) > 1}
    overall = _score(results)
    for suffix, score in {"": overall, **{f"/{name}": by_rules[name] for name in by_rules}}.items():
        logger.record(f"validation/win_rate{suffix}", score.win_rate)
        logger.record(f"validation/cards_home{suffix}", score.cards_home)
    return overall, by_rules


def closing_table(folder: Path, config: Mapping[str, Any]) -> str:
    """Score a run's agent and the baselines on `final_games` validation deals, as a table."""
    game = game_of(config)
    # The first validation deals chose the best weights, and so would flatter them.
    first = _round_up(config["validation_games"], len(game.rule_sets))
    deals_by_rules = _deals_by_rules(game.rule_sets, first, config["final_games"])

    def play(name: str | Path) -> list[Result]:
        agent, options = load_agent(name), {"view": game.view, "stock": game.stock}
        return [
            evaluate(agent, deals=deals, rules=rules, name=str(name), **options)  # type: ignore[arg-type]
            for rules, deals in deals_by_rules.items()
        ]

    if len(deals_by_rules) == 1:
        return results_table([*play(folder), *play("random"), *play("greedy")])
    # Under `moves`, a policy that has learned nothing plays much like `first`.
    names = ("first" if game.encoding == "moves" else "random"), "greedy"
    own, baselines = play(folder), {name: play(name) for name in names}

    def row(label: str, part: slice) -> dict[str, Any]:
        wins, games = sum(r.wins for r in own[part]), sum(r.games for r in own[part])
        cells = {"rules": label, "games": games, "win rate": wins / games}
        cells["95% interval"] = wilson(wins, games)
        return cells | {name: _score(results[part]).win_rate for name, results in baselines.items()}

    rows = [row(rules_name(rules), slice(at, at + 1)) for at, rules in enumerate(deals_by_rules)]
    rows.append(row("all", slice(None)))
    columns: dict[str, Any] = {
        "rules": str,
        "games": thousands,
        "win rate": percent,
        "95% interval": percent_range,
        **dict.fromkeys(names, percent),
    }
    note = f"To score it under one set of rules: canfield eval {shell_quote(folder)} --rules R"
    return as_text(Table("Win rates on validation deals", rows, columns, [note]))


def _deals_by_rules(rule_sets: Sequence[Rules], first: int, games: int) -> dict[Rules, Deals]:
    """Share out validation deals, from index `first` on, equally among the entries of a list."""
    indices = defaultdict(list)
    end = first + _round_up(games, len(rule_sets))
    for index, rules in zip(range(first, end), cycle(rule_sets)):
        indices[rules].append(index)
    return {rules: split_deals("validation", end).only(own) for rules, own in indices.items()}


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _score(results: Sequence[Result]) -> Score:
    games = np.concatenate([each.outcomes for each in results])
    return Score(float(games["won"].mean()), float(games["cards_home"].mean()))
