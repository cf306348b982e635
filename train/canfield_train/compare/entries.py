"""From what `canfield compare` is given, agents and files of records, to a comparison."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from canfield_agents.loading import is_run, load_agent, names_an_agent
from canfield_agents.network.shipped import SHIPPED, SHIPPED_NAMES, shipped_file
from canfield_agents.trained.history import read_history
from canfield_env.cards import deal_text
from canfield_env.deals.streams import Deals, choose_deals
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.files import is_file
from canfield_env.game.records import read_records
from canfield_env.rules import load_rules
from canfield_train.benchmark.evaluate import Evaluation, Terms
from canfield_train.benchmark.recorded import MAX_ENTRIES, results_in
from canfield_train.benchmark.results import Entry, Result
from canfield_train.benchmark.tally import deal_key
from canfield_train.compare.comparison import Comparison, Training


@contextmanager
def compare(
    entries: Sequence[str],
    terms: Terms,
    deals: Deals | None,
    budgets: Sequence[int],
    network: str | None,
    play: Callable[[Evaluation], Result],
) -> Iterator[Comparison]:
    """Read the records, and let the agents `play`. Until the block ends, it can be resumed.

    The rules and `deals` also choose among the records. Without them, the agents take the first
    file's. Every entry is read or checked before any plays, so that a mistake shows at once.
    """
    entries = list(dict.fromkeys(entries))
    if len(entries) + len(budgets) > MAX_ENTRIES:
        raise CanfieldError(f"at most {MAX_ENTRIES} entries can be compared at once")
    if (budgets or network) and "planner" not in entries:
        raise CanfieldError(
            "a budget or a network is for the planner, which is not among the entries"
        )
    files = [entry for entry in entries if is_file(entry) and not names_an_agent(entry)]
    keys = set(map(deal_key, deals)) if files and deals else None
    rules = None if terms.rules is None else load_rules(terms.rules)
    recorded = {file: results_in(Path(file), rules, keys) for file in files}

    on_winnable_deals = False
    if files and len(files) < len(entries):
        rules = recorded[files[0]][0].rules
        models = [result for result in recorded[files[0]] if result.rules == rules]
        if deals is None:
            deals = choose_deals(_deals_in(Path(files[0]), models))
            deals = replace(deals, name=max(models, key=lambda result: result.games).deals)
            on_winnable_deals = any(result.winnable_only for result in models)
    terms, deals = replace(terms, rules=rules), choose_deals(deals)
    evaluations = {
        entry: [
            _evaluation(entry, terms, deals, budget, network if entry == "planner" else None)
            for budget in (dict.fromkeys(budgets) if budgets and entry == "planner" else [None])
        ]
        for entry in entries
        if entry not in recorded
    }
    runs = {entry: _training(entry, each[0].entry) for entry, each in evaluations.items()}

    results: list[Result] = []
    trainings = {}
    for entry in entries:
        if training := runs.get(entry):
            trainings[len(results)] = training
        results += recorded.get(entry, [])
        for result in map(play, evaluations.get(entry, [])):
            results.append(replace(result, winnable_only=True) if on_winnable_deals else result)
    yield Comparison.of(results, trainings)
    for evaluation in chain.from_iterable(evaluations.values()):
        evaluation.finish()


def _evaluation(
    name: str, terms: Terms, deals: Deals, budget: int | None, network: str | None
) -> Evaluation:
    agent = load_agent(
        name, rules=terms.rules, view=terms.view, stock=terms.stock, budget=budget, network=network
    )
    with blamed_on(name):
        return Evaluation.of(agent, name, terms, deals, always_resume=True)


def _deals_in(path: Path, results: Sequence[Result]) -> Iterator[str]:
    """The deals behind some of a file's results, each once."""
    waiting = {key for result in results for key in result.outcomes["deal"].tolist()}
    for record in read_records(path):
        deal = deal_text(record.deal)
        if (key := deal_key(deal)) in waiting:
            waiting.remove(key)
            yield deal


def _training(name: str, entry: Entry) -> Training | None:
    if not is_run(name):
        if name == "ppo":
            name = SHIPPED[str(entry.rules.name), str(entry.view), str(entry.stock)]
        if name not in SHIPPED_NAMES:
            return None
        name = str(shipped_file(name).with_suffix(".json"))
    history = read_history(name)
    return Training(history.config.get("seed", 0), history.recipe, history.curve)
