"""Results from a file of game records. Every game is replayed, so no claim is taken on trust."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import Any

from canfield_env.cards import deal_text
from canfield_env.deals.streams import SUITE_NAME, suite_index
from canfield_env.envs.settings import ENCODING_NAMES, REPEATS, STOCKS, VIEWS
from canfield_env.errors import CanfieldError, one_of, whole_number
from canfield_env.files import error_at
from canfield_env.game.records import Record, read_records
from canfield_env.game.replay import cards_home_after
from canfield_env.rules import Rules
from canfield_train.benchmark.results import Entry, Result
from canfield_train.benchmark.tally import Outcome, Tally, deal_key
from canfield_train.benchmark.timing import read_timing

MAX_ENTRIES = 100


def results_in(
    path: Path, rules: Rules | None = None, deal_keys: Container[int] | None = None
) -> list[Result]:
    """One result for each player and set of terms; only under `rules` and on these deals."""
    tallies: dict[Entry, Tally] = {}
    errors: dict[Entry, str] = {}
    follows_suite: dict[Entry, bool] = defaultdict(lambda: True)
    for record in read_records(path):
        deal = deal_text(record.deal)
        if rules not in (None, record.rules):
            continue
        if deal_keys is not None and deal_key(deal) not in deal_keys:
            continue
        try:
            entry = entry_of(record, path.stem)
            if entry not in tallies and len(tallies) == MAX_ENTRIES:
                raise CanfieldError(f"over the limit of {MAX_ENTRIES} players in one file")
            tally = tallies.setdefault(entry, Tally(entry))
            follows_suite[entry] &= suite_index(deal) == len(tally)
            ending = record.fields.get("ending")
            tally.add(Outcome(deal, record.won, cards_home_after(record), ending), len(tally))
            if isinstance(message := record.fields.get("error"), str):
                errors.setdefault(entry, message)
        except CanfieldError as error:
            raise error_at(path, record.line, error) from None
    if not tallies:
        raise CanfieldError(f"{path} holds no game under the chosen rules and on the chosen deals")
    timing = read_timing(path)
    return [
        tally.result(
            deals=SUITE_NAME if follows_suite[entry] else f"deals of {path}",
            first_error=errors.get(entry),
            **timing,
        )
        for entry, tally in tallies.items()
    ]


def entry_of(record: Record, unnamed: str) -> Entry:
    """Who played a record's game, and under what terms."""
    fields = record.fields
    agent = fields.get("agent", "solver" if "verdict" in fields else unnamed)
    terms = fields.get("env", {})
    if not isinstance(agent, str) or not isinstance(terms, dict):
        raise CanfieldError('"agent" must be text, and "env" an object')
    if "verdict" in fields:
        terms = {"view": "oracle", "stock": "reach"} | terms
    if agent == "person":
        terms = {"view": "table", "stock": "press"} | terms
    if fields.get("attempt", 1) != 1:
        agent += " trying again"
    elif fields.get("assisted"):
        agent += " with undo or help"
    budget = fields.get("budget")
    return Entry(
        agent=agent,
        rules=record.rules,
        view=_stated(terms, "view", VIEWS),
        stock=_stated(terms, "stock", STOCKS),
        repeats=_stated(terms, "repeats", REPEATS),
        encoding=_stated(terms, "encoding", ENCODING_NAMES) or "cards",
        budget=None if budget is None else whole_number("budget", budget, 0, 2**63),
        winnable_only=terms.get("deals") == "winnable",
    )


def _stated(terms: dict[str, Any], name: str, known: tuple[str, ...]) -> str | None:
    return one_of(name, terms[name], known) if name in terms else None
