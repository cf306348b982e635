"""From what `canfield compare` is given, agents and files of records, to a comparison."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from canfield_agents.loading import files_of, is_run, load_agent, names_an_agent
from canfield_agents.network.shipped import SHIPPED_NAMES, shipped_name, shipped_path
from canfield_agents.protocol import is_model
from canfield_agents.runs import History, read_history
from canfield_env.cards import deal_text
from canfield_env.deals.streams import SUITE_NAME, Deals, choose_deals
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.game.records import read_records
from canfield_env.io import is_file
from canfield_env.rules import load_rules
from canfield_train.benchmark.evaluate import Evaluation
from canfield_train.benchmark.options import EvalOptions
from canfield_train.benchmark.recorded import MAX_ENTRIES, results_in
from canfield_train.benchmark.result import Entry, Result, deal_key
from canfield_train.compare.comparison import Comparison


@dataclass(frozen=True)
class Request:
    """The arguments of the command."""

    entries: Sequence[str]
    options: EvalOptions
    deals: Deals | None
    budgets: Sequence[int]
    network: str | None
    folder: Path | None
    """Where the games played so far are kept."""
    resume: bool


@contextmanager
def compare(request: Request, play: Callable[[Evaluation], Result]) -> Iterator[Comparison]:
    """Read the records, and let the agents `play`. Until the block ends, it can be resumed.

    The rules and the deals also choose among the records. Without them, the agents take the first
    file's. Every entry is read or checked before any plays, so that a mistake shows at once.
    """
    entries, options, deals = list(dict.fromkeys(request.entries)), request.options, request.deals
    if len(entries) + len(request.budgets) > MAX_ENTRIES:
        raise CanfieldError(f"at most {MAX_ENTRIES} entries can be compared at once")
    if (request.budgets or request.network) and "planner" not in entries:
        raise CanfieldError(
            "a budget or a network is for the planner, which is not among the entries"
        )
    files = [entry for entry in entries if is_file(entry) and not names_an_agent(entry)]
    rules = None if options.rules is None else load_rules(options.rules)
    recorded = {file: results_in(Path(file), rules, deals) for file in files}

    on_winnable_deals = False
    if files and len(files) < len(entries):
        rules = recorded[files[0]][0].rules
        firsts = [result for result in recorded[files[0]] if result.rules == rules]
        if deals is None:
            deals = _deals_of(Path(files[0]), firsts)
            on_winnable_deals = any(each.winnable_only for each in firsts)
    request = replace(request, options=replace(options, rules=rules), deals=choose_deals(deals))
    evaluations = {each: _evaluations(each, request) for each in entries if each not in recorded}
    everyone = list(chain.from_iterable(evaluations.values()))
    has_wrappers = options.env_wrapper or options.vec_env_wrapper
    if has_wrappers and not any(is_model(each.rollout.agent) for each in everyone):
        raise CanfieldError("wrappers are for SB3 models, and there is none among the entries")
    runs = {entry: _history(entry, each[0].entry) for entry, each in evaluations.items()}

    results: list[Result] = []
    histories = {}
    for entry in entries:
        if history := runs.get(entry):
            histories[len(results)] = history
        results += recorded.get(entry, [])
        for result in map(play, evaluations.get(entry, [])):
            results.append(replace(result, winnable_only=True) if on_winnable_deals else result)
    yield Comparison(results, histories)
    for evaluation in everyone:
        evaluation.finish()


def _evaluations(name: str, request: Request) -> list[Evaluation]:
    """One for each of the planner's budgets, and one for any other agent."""
    options, is_planner, evaluations = request.options, name == "planner", []
    game = {"rules": options.rules, "view": options.view, "stock": options.stock}
    network = request.network if is_planner else None
    for budget in dict.fromkeys(request.budgets) if request.budgets and is_planner else [None]:
        agent = load_agent(name, budget=budget, network=network, **game)  # type: ignore[arg-type]
        if not is_model(agent):
            options = replace(options, env_wrapper=None, vec_env_wrapper=None)
        with blamed_on(name):
            evaluation = Evaluation.of(agent, name, options, choose_deals(request.deals))
        key = hashlib.sha256(os.fsencode(f"{name} {budget}")).hexdigest()[:16]
        journal = request.folder and request.folder / f".{key}.unfinished"
        files = files_of(name) + (files_of(network) if network else [])
        evaluations.append(evaluation.keeping(journal, request.resume, files))
    return evaluations


def _deals_of(path: Path, results: Sequence[Result]) -> Deals:
    """The deals of a file's games under the rules of `results`, each once."""
    seen: set[int] = set()

    def each_once() -> Iterator[str]:
        for record in read_records(path):
            deal = deal_text(record.deal)
            if record.rules == results[0].rules and (key := deal_key(deal)) not in seen:
                seen.add(key)
                yield deal

    deals = choose_deals(each_once())
    is_suite = any(each.deals == SUITE_NAME and each.games == len(deals) for each in results)
    return replace(deals, name=SUITE_NAME if is_suite else f"deals of {path}")


def _history(name: str, entry: Entry) -> History | None:
    if is_run(name):
        return read_history(name)
    if name == "ppo":
        name = shipped_name(entry.rules, entry.view, entry.stock)
    if name not in SHIPPED_NAMES:
        return None
    with shipped_path(f"{name}.json") as path:
        return read_history(path)
