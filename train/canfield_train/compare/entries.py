"""From what `canfield compare` is given, agents and files of records, to a comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from canfield_agents.loading import is_run, load_agent, names_an_agent
from canfield_agents.trained.history import read_history
from canfield_env.cards import deal_text
from canfield_env.deals.streams import Deals, choose_deals
from canfield_env.errors import CanfieldError
from canfield_env.files import is_file
from canfield_env.game.records import read_records
from canfield_env.rules import Rules
from canfield_train.benchmark.evaluate import evaluate
from canfield_train.benchmark.recorded import MAX_ENTRIES, results_in
from canfield_train.benchmark.results import Result
from canfield_train.benchmark.tally import deal_key
from canfield_train.compare.comparison import Comparison, Training


def compare(
    entries: Sequence[str],
    *,
    rules: Rules | None,
    view: str | None,
    stock: str | None,
    deals: Deals | None,
    budgets: Sequence[int],
    **options: Any,
) -> Comparison:
    """Read the records, and let the agents play. The other `options` are `evaluate`'s.

    `rules` and `deals` also choose among the records. Without them, the agents take the first
    file's. Every entry is read or loaded before any plays, so that a mistake shows at once.
    """
    entries = list(dict.fromkeys(entries))
    if len(entries) + len(budgets) > MAX_ENTRIES:
        raise CanfieldError(f"at most {MAX_ENTRIES} entries can be compared at once")
    if budgets and "planner" not in entries:
        raise CanfieldError("a budget is for the planner, which is not among the entries")
    files = [entry for entry in entries if is_file(entry) and not names_an_agent(entry)]
    keys = set(map(deal_key, deals)) if files and deals else None
    recorded = {file: results_in(Path(file), rules, keys) for file in files}

    on_winnable_deals = False
    if files and len(files) < len(entries):
        rules = recorded[files[0]][0].rules
        models = [result for result in recorded[files[0]] if result.rules == rules]
        if deals is None:
            deals = choose_deals(_deals_in(Path(files[0]), models))
            deals = replace(deals, name=max(models, key=lambda result: result.games).deals)
            on_winnable_deals = any(result.winnable_only for result in models)
    terms: dict[str, Any] = {"rules": rules, "view": view, "stock": stock}
    agents = {
        entry: [
            load_agent(entry, budget=budget, **terms)
            for budget in (dict.fromkeys(budgets) if budgets and entry == "planner" else [None])
        ]
        for entry in entries
        if entry not in recorded
    }
    runs = {entry: _training(Path(entry)) for entry in agents if is_run(entry)}
    if "ppo" in agents:
        runs["ppo"] = _training(_shipped_history(agents["ppo"][0]))

    results: list[Result] = []
    trainings = {}
    for entry in entries:
        if entry in runs:
            trainings[len(results)] = runs[entry]
        results += recorded.get(entry, [])
        for agent in agents.get(entry, []):
            result = evaluate(agent, name=entry, deals=deals, **terms, **options)
            results.append(replace(result, winnable_only=True) if on_winnable_deals else result)
    return Comparison.of(results, trainings)


def _deals_in(path: Path, results: Sequence[Result]) -> Iterator[str]:
    """The deals behind some of a file's results, each once."""
    waiting = {key for result in results for key in result.outcomes["deal"].tolist()}
    for record in read_records(path):
        deal = deal_text(record.deal)
        if (key := deal_key(deal)) in waiting:
            waiting.remove(key)
            yield deal


def _training(path: Path) -> Training:
    history = read_history(path)
    return Training(history.config.get("seed", 0), history.recipe, history.curve)


def _shipped_history(agent: Any) -> Path:
    from canfield_agents.trained.shipped import SHIPPED, SHIPPED_FOLDER

    return SHIPPED_FOLDER / f"{SHIPPED[agent.rules.name, agent.view, agent.stock]}.json"
