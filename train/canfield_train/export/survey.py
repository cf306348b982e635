"""The first pass over the records: are they sound, and which environment holds them all?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canfield_env.envs.settings import Settings
from canfield_env.errors import CanfieldError
from canfield_env.files import error_at
from canfield_env.game.records import Record, read_records
from canfield_env.game.replay import cards_home_after
from canfield_env.rules import Rules
from canfield_train.benchmark.recorded import MAX_ENTRIES, entry_of
from canfield_train.export.episodes import settings_that_fit


@dataclass(frozen=True)
class Selection:
    """The records to export, from files that can be read twice."""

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
class Survey:
    played_under: Settings
    """What the first game was played under, but for the view and stock mode asked for."""
    settings: Settings
    """The same, loosened as far as some game needs."""
    players: set[str]


def survey(
    selection: Selection, view: str | None, stock: str | None, encoding: str | None
) -> Survey:
    found = None
    for path, record in selection:
        try:
            cards_home_after(record)
            entry = entry_of(record, path.stem)
            if found is None:
                stated = {"view": entry.view, "stock": entry.stock, "repeats": entry.repeats}
                settings = _settings(record, stated, view, stock, encoding)
                found = Survey(settings, settings, set())
            if record.rules != found.settings.rules:
                raise CanfieldError(
                    f"this game is under {record.rules}, and those before it are under "
                    f"{found.settings.rules}. A data set has one set of rules: choose with --rules"
                )
            found.settings = settings_that_fit(record, found.settings)
            if len(found.players) < MAX_ENTRIES:
                found.players.add(entry.agent)
        except CanfieldError as error:
            raise error_at(path, record.line, error) from None
    if found is None:
        raise CanfieldError("no game is left after --rules and --won")
    return found


def _settings(
    record: Record,
    stated: dict[str, Any],
    view: str | None,
    stock: str | None,
    encoding: str | None,
) -> Settings:
    env = record.fields.get("env", {})
    stated |= {"reward": env.get("reward"), "stall_limit": env.get("stall_limit")}
    if view == "table" and stated["view"] != "table":  # the others may have needed memory
        stated = {"reward": stated["reward"]}
    if stock is not None and stock != stated.get("stock"):
        stated |= {"stock": stock, "stall_limit": None}
    if stock == "reach" and stated.get("view") == "table":
        stated["view"] = "memory"
    stated["view"] = view or stated.get("view")
    stated["encoding"] = encoding or env.get("encoding")
    given = {name: value for name, value in stated.items() if value is not None}
    return Settings.choose(record.rules, **given)
