"""Choosing the records to export, and the one environment that can play them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError, blamed_on
from canfield_env.game.records import Record, read_records
from canfield_env.game.replay import cards_home_after
from canfield_env.rules import Rules
from canfield_train.benchmark.recorded import MAX_ENTRIES, entry_of
from canfield_train.benchmark.results import Entry
from canfield_train.export.episodes import settings_that_fit


@dataclass(frozen=True)
class ChosenRecords:
    """The records to export, each with its file. They can be read many times."""

    files: Sequence[Path]
    rules: Rules | None
    won_only: bool

    def __iter__(self) -> Iterator[tuple[Path, Record]]:
        for path in self.files:
            if path.exists() and not path.is_file():
                raise CanfieldError(f"{path} is not a plain file of game records")
            for record in read_records(path):
                if self.rules in (None, record.rules) and (record.won or not self.won_only):
                    yield path, record


@dataclass
class DatasetInfo:
    played_under: Settings
    """The first game's settings, with the rules of all games and the options that were given."""
    settings: Settings
    """The same, loosened as far as some game needs."""
    players: set[str]


def dataset_info(records: ChosenRecords, given: dict[str, str]) -> DatasetInfo:
    """Check every record. `given` may hold a view, a stock mode and an encoding."""
    rule_sets = list(dict.fromkeys(record.rules for _, record in records))
    info = None
    for path, record in records:
        with blamed_on(f"{path}, line {record.line}"):
            cards_home_after(record)
            entry = entry_of(record, path.stem)
            if info is None:
                settings = Settings.choose(rule_sets, **_options(record, entry, rule_sets, given))
                info = DatasetInfo(settings, settings, set())
            info.settings = settings_that_fit(record, info.settings)
            if len(info.players) < MAX_ENTRIES:
                info.players.add(entry.agent)
    if info is None:
        raise CanfieldError("no game is left after --rules and --won")
    return info


def _options(
    record: Record, entry: Entry, rule_sets: list[Rules], given: dict[str, str]
) -> dict[str, Any]:
    """The record's own options, less those that cannot go with the `given` ones or the rules."""
    env = record.fields.get("env", {})
    own = {name: env.get(name) for name in ("reward", "encoding")}
    if env.get("extended"):  # its environment also played rules that need more numbers
        own["extended"] = True
    if given.get("view") != "table" or entry.view == "table":  # the rest may have needed memory
        own |= {"view": entry.view, "stock": entry.stock, "repeats": entry.repeats}
        own["stall_limit"] = env.get("stall_limit")
    stock = given.get("stock", "press" if any(rules.passes for rules in rule_sets) else None)
    if stock not in (None, own.get("stock")):
        own |= {"stock": stock, "stall_limit": None}
    if stock == "reach" and own.get("view") == "table":
        own["view"] = "memory"
    return {name: value for name, value in own.items() if value is not None} | given
