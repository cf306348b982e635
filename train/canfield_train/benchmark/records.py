"""Results from a file of game records. Every game is replayed, so no claim is taken on trust."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from canfield_env.cards import deal_text
from canfield_env.deals import SUITE_NAME, Deals, suite_index
from canfield_env.envs.encodings import ENCODINGS
from canfield_env.envs.settings import REPEATS, STOCKS, VIEWS, Settings, default_stall_limit
from canfield_env.errors import CanfieldError, one_of, prefix_errors, whole_number
from canfield_env.game.game import verify_record
from canfield_env.game.records import Record, player_kind, read_records
from canfield_env.rules import Rules
from canfield_train.benchmark.result import Result, Tally, deal_key, read_timing
from canfield_train.benchmark.scored_games import Entry, Outcome
from canfield_train.benchmark.verdicts import winnable_among
from canfield_train.tables import printable

MAX_ENTRIES = 100


def results_in(
    path: Path, rule_sets: Sequence[Rules] = (), deals: Deals | None = None
) -> list[Result]:
    """Score a file of records: one result for each player and set of options.

    With `rule_sets`, only games under those count. With `deals`, only games on those count, and
    each player must have played them all.
    """
    wanted = None if deals is None else set(map(deal_key, deals))
    tallies: dict[Entry, Tally] = {}
    off_suite: set[Entry] = set()  # those whose games are not the suite's first, in order
    played: dict[Entry, set[int]] = defaultdict(set)
    for record in read_records(path):
        deal = deal_text(record.deal)
        if (rule_sets and record.rules not in rule_sets) or (
            wanted and deal_key(deal) not in wanted
        ):
            continue
        with prefix_errors(f"{path}, line {record.line}"):
            entry = entry_of(record, path.stem)
            tally = tallies.setdefault(entry, Tally(entry))
            if len(tallies) > MAX_ENTRIES:
                raise CanfieldError(f"over the limit of {MAX_ENTRIES} players in one file")
            if suite_index(deal) != len(tally):
                off_suite.add(entry)
            tally.add(outcome_of(record))
        if wanted:
            played[_player(entry, record)].add(deal_key(deal))
    if not tallies:
        raise CanfieldError(f"{path} holds no game under the chosen rules and on the chosen deals")
    if deals is not None:
        for player, keys in played.items():
            _check_none_is_missing(path, player, keys, deals)
    timing = read_timing(path)
    return [
        tally.result(deals=f"deals of {path}" if entry in off_suite else SUITE_NAME, **timing)
        for entry, tally in tallies.items()
    ]


def entry_of(record: Record, unnamed: str) -> Entry:
    """Who played a record's game, and with what options."""
    fields, kind = record.fields, player_kind(record.fields)
    agent = fields.get("agent", "solver" if kind == "solver" else unnamed)
    options = fields.get("env", {})
    if not isinstance(agent, str) or not isinstance(options, dict):
        raise CanfieldError('"agent" must be text, and "env" an object')
    if kind == "solver":
        options = {"view": "oracle", "stock": "reach"} | options
    if kind == "person":
        options = {"view": "memory" if fields.get("notes") else "table", "stock": "press"} | options
    if fields.get("attempt", 1) != 1:
        agent += " trying again"
    elif fields.get("assisted"):
        agent += " with undo or help"
    stock, limit = _stated(options, "stock", STOCKS), options.get("stall_limit")
    usual_limit = default_stall_limit(stock or "reach", [record.rules])
    return Entry(
        agent=agent,
        rules=record.rules,
        view=_stated(options, "view", VIEWS),
        stock=stock,
        repeats=_stated(options, "repeats", REPEATS),
        encoding=_stated(options, "encoding", tuple(ENCODINGS)) or "cards",
        winnable_only=options.get("deals") == "winnable",
        stall_limit=None if limit == usual_limit else limit,
        wins_only=kind == "solver",
        late_starts=bool(_own_opening(record)),
        seen_in_training=fields.get("seen_in_training") is True,
        unfinished_run=fields.get("unfinished_run") is True,
        **{name: fields.get(name) for name in ("budget", "seed", "deterministic", "version")},
        digest=fields.get("digest"),
    ).checked()


def outcome_of(record: Record) -> Outcome:
    """How a record's game ended, found by replaying it."""
    fields, error, actions = record.fields, record.fields.get("error"), record.fields.get("actions")
    return Outcome(
        deal_text(record.deal),
        verify_record(record),
        fields.get("ending"),
        whole_number("masked_actions", fields.get("masked_actions", 0), 0),
        error if isinstance(error, str) else None,
        " ".join(_own_opening(record)),
        *(len(each) if isinstance(each, list) else 0 for each in (actions, fields.get("replies"))),
    )


def _own_opening(record: Record) -> list[str]:
    """The moves of a late start. The pass through the stock that `reach` begins with is none."""
    opening = record.moves[: whole_number("opening", record.fields.get("opening", 0), 0)]
    is_look = record.fields.get("env", {}).get("stock") != "press" and set(opening) == {"draw"}
    return [] if is_look else opening


def _player(entry: Entry, record: Record) -> Entry:
    """Who must cover the requested deals. A person is one player, whatever help they had."""
    if player_kind(record.fields) != "person":
        return entry
    return replace(entry, agent="person", view=None, stock=None, repeats=None)


def _check_none_is_missing(path: Path, player: Entry, keys: set[int], deals: Deals) -> None:
    """Raise if requested deals are missing, since dropped losses would inflate the win rate."""
    if player.winnable_only:
        deals = winnable_among(deals, player.rules)
    if missing := sum(deal_key(deal) not in keys for deal in deals):
        raise CanfieldError(
            f"{path} has no game of {printable(player.agent):.80} on {missing:,} of the "
            f"{len(deals):,} deals that were asked for. Ask for fewer, or for none to take all "
            "that it holds"
        )


def _stated(options: dict[str, Any], name: str, known: tuple[str, ...]) -> str | None:
    return one_of(name, options[name], known) if name in options else None


# Resuming an evaluation from its records


def difference(record: Record, deal: str, labels: dict[str, Any], settings: Settings) -> str | None:
    """Say how a record shows that it is of another evaluation, or return None."""
    stored = record.fields
    differs = {
        "other rules": record.rules != settings.rules,
        "other options": stored.get("env") != settings.record_options(),
        "other deals": deal_text(record.deal) != deal,
        **{f"another {key}": stored.get(key) != labels[key] for key in labels if key != "digest"},
        "another version of the agent's files": stored.get("digest") != labels.get("digest"),
    }
    return next(filter(differs.get, differs), None)


def check_same_evaluation(
    path: Path, record: Record, deal: str, labels: dict[str, Any], settings: Settings
) -> None:
    if found := difference(record, deal, labels, settings):
        raise cannot_resume(path, f"it was played with {found}")


def cannot_resume(path: Path, cause: str) -> CanfieldError:
    return CanfieldError(f"cannot resume from {path}: {cause}. Leave out --resume to start afresh")
