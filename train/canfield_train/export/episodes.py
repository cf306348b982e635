"""Playing game records again in the environment, to export them.

A first pass checks the records and finds the one environment that can play them all. A second plays
each game in that environment, and writes what it shows.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from canfield_env.cards import deal_text
from canfield_env.engine.actions import DRAW
from canfield_env.engine.pack import SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import MAX_STALL_LIMIT, Settings
from canfield_env.errors import CanfieldError, prefix_errors
from canfield_env.game.game import verify_record
from canfield_env.game.notation import parse_move
from canfield_env.game.records import Record, read_records
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_train.benchmark.records import entry_of
from canfield_train.benchmark.scored_games import Entry

MAX_STEPS = 100_000

_MAX_RULES_NAMED = 10


@dataclass(frozen=True)
class ChosenRecords:
    """The records to export, each with its file. They can be iterated many times."""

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


class DatasetInfo(NamedTuple):
    as_played: Settings
    """The first game's settings, with the rules of all games and the options that were given."""
    settings: Settings
    """The same, without the repeat mask or the stall limit if some game needs that."""
    players: set[str]


def notes(info: DatasetInfo, counts: Counter[str]) -> Iterator[str]:
    settings, as_played = info.settings, info.as_played
    yield f"Under {rules_named(settings)}, with view {settings.view} and stock {settings.stock}."
    if settings.view == "oracle":
        yield "The observations show hidden cards; --view memory gives fair ones."
    if settings.repeats != as_played.repeats:
        yield "The masks allow repeated positions, so that every game is whole."
    if settings.stall_limit != as_played.stall_limit:
        yield f"The stall limit of {as_played.stall_limit} is lifted, so that every game is whole."
    if counts["past_dead_end"]:
        yield f"Games that go on past a dead end, and are whole: {counts['past_dead_end']:,}."
    if counts["empty"]:
        yield f"Games left out, as they have no step: {counts['empty']:,}."


def rules_named(settings: Settings) -> str:
    if len(settings.rule_sets) > _MAX_RULES_NAMED:
        return f"{len(settings.rule_sets):,} sets of rules"
    return " and ".join(map(str, settings.rule_sets))


# Choosing the environment


def check_records(records: ChosenRecords, options: dict[str, Any]) -> DatasetInfo:
    """Check every record against the rules, and find the settings that can play them all."""
    rule_sets = list(dict.fromkeys(record.rules for _, record in records))
    if not rule_sets:
        raise CanfieldError("no game is left after --rules and --won")
    players: set[str] = set()
    for number, (path, record) in enumerate(records):
        with prefix_errors(f"{path}, line {record.line}"):
            verify_record(record)
            entry = entry_of(record, path.stem)
            if number == 0:
                as_played = settings = _first_settings(record, entry, rule_sets, options)
            settings = play_record(record, settings).settings
            players.add(entry.agent)
    return DatasetInfo(as_played, settings, players)


def _first_settings(
    record: Record, entry: Entry, rule_sets: list[Rules], given: dict[str, Any]
) -> Settings:
    """Choose by the `given` options, and by those of the record that fit them and the rules."""
    env = record.fields.get("env", {})
    own = {name: env.get(name) for name in ("reward", "encoding")}
    if env.get("extended"):  # its environment also played rules that need more numbers
        own["extended"] = env["extended"]
    if given.get("view") != "table" or entry.view == "table":  # these options may need memory
        own |= {"view": entry.view, "stock": entry.stock, "repeats": entry.repeats}
        own["stall_limit"] = env.get("stall_limit")
    stock = given.get("stock", "press" if any(rules.passes for rules in rule_sets) else None)
    if stock not in (None, own.get("stock")):
        own |= {"stock": stock, "stall_limit": None}
    if stock == "reach" and own.get("view") == "table":
        own["view"] = "memory"
    options = {name: value for name, value in own.items() if value is not None} | given
    return Settings.choose(rule_sets if len(rule_sets) > 1 else rule_sets[0], **options)


# Playing a record in the environment


class Episode(NamedTuple):
    settings: Settings
    actions: Array
    """Shape (steps,)."""
    shown: Step
    """Each array has steps + 1 rows: one for the start, and one after each action."""
    past_dead_end: bool
    """Whether the player went on where the environment would have ended the game as hopeless."""


def play_record(record: Record, settings: Settings) -> Episode:
    """Play all of a record's moves, which must be legal, and collect what the environment shows.

    If the repeat mask or the stall limit would cut the game short, it is played without that.
    """
    # Making a batch takes time for each of its sets of rules, and this game needs only its own.
    game = EpisodeBatch(replace(settings, rule_sets=(record.rules,)), 1)
    game.start(0, game.checked_start(deal_text(record.deal), rules=record.rules))
    moves = _moves_that_are_steps(record, settings, no_move=bool(game.field("no_move")[0]))
    actions, steps, past_dead_end = [], [game.observe_all()], False
    for number, move in enumerate(moves, 1):
        action = game.action_for(0, move)
        if action < 0 or not steps[-1].masks[0, action]:
            return play_record(record, _loosened(settings, None, number))
        actions.append(action)
        step = game.step([action])
        if number == len(moves):
            step.truncated[:] = ~step.terminated
        elif step.terminated[0]:
            # A revived game forgets its positions, so it cannot keep the repeat mask.
            if game.ending(0) != "dead_end" or settings.repeats == "mask":
                return play_record(record, _loosened(settings, game.ending(0), number))
            game.revive(0)
            step, past_dead_end = game.observe_all(into=step), True
        steps.append(step)
    shown = Step(*map(np.concatenate, zip(*steps, strict=True)))
    return Episode(settings, np.array(actions, np.int64), shown, past_dead_end)


def _moves_that_are_steps(record: Record, settings: Settings, no_move: bool) -> list[int]:
    """Return the engine's move for each step. Under `reach`, a draw is not a step."""
    if no_move and record.fields.get("ending") == "no_move":
        return [DRAW]  # the step that ended the game, which the record does not list
    moves = [parse_move(move, record.deal[BASE_AT] // SUITS) for move in record.moves]
    if settings.stock == "reach":
        moves = [move for move in moves if move != DRAW]
    if len(moves) > MAX_STEPS:
        raise CanfieldError(f"the game has {len(moves):,} steps, over the limit of {MAX_STEPS:,}")
    return moves


def _loosened(settings: Settings, ending: str | None, step: int) -> Settings:
    """Lift the limit that stopped a game at `step`. With no `ending`, its move was masked."""
    if ending == "stalled":
        return replace(settings, stall_limit=MAX_STALL_LIMIT)
    if settings.repeats == "mask":
        return replace(settings, repeats="allow")
    raise CanfieldError(f"step {step} cannot be taken with stock {settings.stock!r}")
