"""The entries of `canfield compare`: files of records to score, and agents to play."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from canfield_agents.loading import load_agent, names_an_agent
from canfield_agents.runs import History
from canfield_agents.spec import AgentSpec
from canfield_env.cards import deal_text
from canfield_env.deals import SUITE_NAME, Deals, choose_deals
from canfield_env.errors import CanfieldError, prefix_errors
from canfield_env.game.records import read_records
from canfield_env.io import is_file
from canfield_env.rules import Rules
from canfield_train.benchmark.evaluate import Interrupted, check_evaluation, evaluate
from canfield_train.benchmark.records import MAX_ENTRIES, results_in
from canfield_train.benchmark.result import Result, timing_path
from canfield_train.compare.comparison import Comparison


class _Player(NamedTuple):
    """An agent, and the rules that it is to play, if they are not its own."""

    agent: AgentSpec
    rules: Rules | None

    def journal(self, folder: Path) -> Path:
        key = os.fsencode(f"{self.agent.name} {self.agent.budget} {self.rules!r}")
        return folder / f".{hashlib.sha256(key).hexdigest()[:16]}.jsonl"


class Lineup:
    """Reads every file and loads every agent, so that a mistake shows before any game is played.

    `options` are the keywords of `evaluate` that all agents share. Each agent plays each of
    `rule_sets`. Those and `deals` also choose among the records. Where either is not given, the
    agents play that of the first file.
    """

    def __init__(
        self,
        names: Sequence[str],
        options: Mapping[str, Any],
        rule_sets: Sequence[Rules],
        deals: Deals | None,
        *,
        budgets: Sequence[int],
        network: str | None,
        wrappers: Mapping[str, str | None],
        trust: bool,
    ) -> None:
        names = list(dict.fromkeys(names))
        if len(names) + len(budgets) > MAX_ENTRIES:
            raise CanfieldError(f"at most {MAX_ENTRIES} entries can be compared at once")
        if (budgets or network) and "planner" not in names:
            raise CanfieldError(
                "a budget or a network is for the planner, which is not among the entries"
            )
        files = [name for name in names if is_file(name) and not names_an_agent(name)]
        recorded = {file: results_in(Path(file), rule_sets, deals) for file in files}
        self._options, self._deals = dict(options), choose_deals(deals)
        self._rule_sets: Sequence[Rules | None] = list(dict.fromkeys(rule_sets)) or [None]
        if files and len(files) < len(names):
            self._follow(Path(files[0]), recorded[files[0]], takes_its_deals=deals is None)

        self._entries: list[Result | _Player] = []
        for name in names:
            if name in recorded:
                self._entries += recorded[name]
            elif name == "planner":
                for budget in dict.fromkeys(budgets) or [None]:
                    self._entries += self._load(name, {}, budget=budget, network=network)
            else:
                self._entries += self._load(name, wrappers, trust=trust)
        if any(wrappers.values()) and not any(each.agent.is_model for each in self._players):
            raise CanfieldError("wrappers are for SB3 models, and there is none among the entries")
        self._results: list[Result] = []
        self._histories: dict[int, History] = {}

    @property
    def comparison(self) -> Comparison:
        """The entries that have been scored so far, even after Ctrl-C."""
        return Comparison(self._results, self._histories)

    def play(self, folder: Path | None, **options: Any) -> None:
        """Evaluate each agent with these further `options`, and keep its journal in `folder`."""
        for entry in self._entries:
            if isinstance(entry, Result):
                self._results.append(entry)
                continue
            agent, journal = entry.agent, entry.journal(folder) if folder else None
            options |= self._options | {"rules": entry.rules}
            try:
                with prefix_errors(agent.name):
                    result = evaluate(agent, deals=self._deals, journal=journal, **options)
            except Interrupted as stop:
                self._results.append(stop.result)
                raise
            if agent.history is not None:
                self._histories[len(self._results)] = agent.history
            self._results.append(result)

    def remove_journals(self, folder: Path) -> None:
        for journal in (each.journal(folder) for each in self._players):
            timing_path(journal).unlink(missing_ok=True)
            journal.unlink(missing_ok=True)

    @property
    def _players(self) -> list[_Player]:
        return [entry for entry in self._entries if isinstance(entry, _Player)]

    def _follow(self, file: Path, results: Sequence[Result], takes_its_deals: bool) -> None:
        """Make the agents play the rules of a file's first result, and perhaps its deals."""
        rules = results[0].rules
        if self._rule_sets == [None]:
            self._rule_sets = [rules]
        results = [result for result in results if result.rules == rules]
        if takes_its_deals:
            played = (deal_text(each.deal) for each in read_records(file) if each.rules == rules)
            deals = choose_deals(dict.fromkeys(played))
            is_suite = (SUITE_NAME, len(deals)) in {(each.deals, each.games) for each in results}
            self._deals = replace(deals, name=SUITE_NAME if is_suite else f"deals of {file}")
            self._options["winnable_only"] |= any(result.winnable_only for result in results)

    def _load(self, name: str, wrappers: Mapping[str, Any], **details: Any) -> Iterator[_Player]:
        for rules in self._rule_sets:
            game = {key: self._options[key] for key in ("view", "stock")}
            game["rules"] = rules
            agent = load_agent(name, **game, **details)
            if agent.is_model:
                agent = load_agent(agent, **wrappers)
            with prefix_errors(name):
                check_evaluation(agent, **game, encoding=self._options["encoding"])
            yield _Player(agent, rules)
