"""Turning game records into a Minari data set, for offline RL.

A first pass checks the records and finds the one environment that can play them all. A second plays
each game in that environment, and writes what it shows.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path
from tqdm import tqdm

from canfield_env.cards import deal_text
from canfield_env.engine.actions import DRAW
from canfield_env.engine.pack import SUITS
from canfield_env.engine.state import BASE_AT
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.envs.kernels import Step
from canfield_env.envs.settings import MAX_STALL_LIMIT, Settings
from canfield_env.envs.vector import info_arrays
from canfield_env.errors import CanfieldError, prefix_errors
from canfield_env.game.game import verify_record
from canfield_env.game.notation import parse_move
from canfield_env.game.records import Record, read_records
from canfield_env.io import claim_file, drafting
from canfield_env.jit.structs import Array
from canfield_env.rules import Rules
from canfield_train.benchmark.records import entry_of
from canfield_train.benchmark.scored_games import Entry
from canfield_train.tables import counted

FORMAT = 1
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


class _DatasetInfo(NamedTuple):
    as_played: Settings
    """The first game's settings, with the rules of all games and the options that were given."""
    settings: Settings
    """The same, without the repeat mask or the stall limit if some game needs that."""
    players: set[str]


def export_to_minari(records: ChosenRecords, dataset_id: str, options: dict[str, Any]) -> list[str]:
    """Write a data set, whole or not at all, and return the sentences that describe it.

    `options` may hold a `view`, a `stock` and an `encoding` in place of the first game's.
    """
    try:
        namespace = parse_dataset_id(dataset_id)[0]
    except (TypeError, ValueError):
        raise CanfieldError(
            f"{dataset_id!r:.60} is not a Minari id such as canfield/solver-v0. An id is NAME-vN "
            "or NAMESPACE/NAME-vN, in letters, digits, - and _, and a namespace has at least two "
            "characters"
        ) from None
    Settings.choose(**options)  # first, so that a wrong option is not blamed on a record
    folder = Path(get_dataset_path(dataset_id))
    with claim_file(folder):
        if folder.exists():
            raise CanfieldError(
                f"{folder} already exists; choose another --id, or the next version"
            )
        info = _check_records(records, options)
        # Minari ignores hidden folders, so a draft that a kill leaves behind does no harm.
        with (
            drafting(folder) as draft,
            tqdm(records, unit="game", leave=False, disable=None) as bar,
        ):
            counts = _write_dataset(draft, dataset_id, (record for _, record in bar), info)
            if namespace is not None and namespace not in list_local_namespaces():
                create_namespace(namespace)
    size = f"{counted(counts['episodes'], 'episode')} of {counted(counts['steps'], 'step')}"
    return [
        f"Wrote {size} in all to {folder}",
        *_notes(info, counts),
        f'Load it with minari.load_dataset("{dataset_id}")',
    ]


def _notes(info: _DatasetInfo, counts: Counter[str]) -> Iterator[str]:
    settings, as_played = info.settings, info.as_played
    yield f"Under {_rules_text(settings)}, with view {settings.view} and stock {settings.stock}."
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


def _rules_text(settings: Settings) -> str:
    if len(settings.rule_sets) > _MAX_RULES_NAMED:
        return f"{len(settings.rule_sets):,} sets of rules"
    return " and ".join(map(str, settings.rule_sets))


# Choosing the environment


def _check_records(records: ChosenRecords, options: dict[str, Any]) -> _DatasetInfo:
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
            settings = _play(record, settings).settings
            players.add(entry.agent)
    return _DatasetInfo(as_played, settings, players)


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


class _Episode(NamedTuple):
    settings: Settings
    actions: Array
    """Shape (steps,)."""
    shown: Step
    """Each array has steps + 1 rows: one for the start, and one after each action."""
    past_dead_end: bool
    """Whether the player went on where the environment would have ended the game as hopeless."""


def _play(record: Record, settings: Settings) -> _Episode:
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
            return _play(record, _loosened(settings, None, number))
        actions.append(action)
        step = game.step([action])
        if number == len(moves):
            step.truncated[:] = ~step.terminated
        elif step.terminated[0]:
            # A revived game forgets its positions, so it cannot keep the repeat mask.
            if game.ending(0) != "dead_end" or settings.repeats == "mask":
                return _play(record, _loosened(settings, game.ending(0), number))
            game.revive(0)
            step, past_dead_end = game.observe_all(into=step), True
        steps.append(step)
    shown = Step(*map(np.concatenate, zip(*steps, strict=True)))
    return _Episode(settings, np.array(actions, np.int64), shown, past_dead_end)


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


# Writing the data set


def _write_dataset(
    folder: Path, dataset_id: str, records: Iterable[Record], info: _DatasetInfo
) -> Counter[str]:
    """Return the counts of `episodes` and `steps`, and of games `empty` or `past_dead_end`."""
    folder.mkdir()
    storage = MinariStorage.new(folder / "data", env_spec=_env_spec(info.settings))
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "algorithm_name": ", ".join(sorted(info.players)),
            "description": f"Games of Canfield under {_rules_text(info.settings)}.",
            "eval_env_spec": _env_spec(info.as_played).to_json(),
            "canfield_format": FORMAT,
        }
    )
    counts = Counter[str]()
    storage.update_episodes(_episode_buffers(records, info.settings, counts))
    if not counts["episodes"]:
        raise CanfieldError("no game has a step to export")
    return counts


def _env_spec(settings: Settings) -> EnvSpec:
    return replace(gym.spec(settings.sized_encoding.env_id), kwargs=settings.to_json())


def _episode_buffers(
    records: Iterable[Record], settings: Settings, counts: Counter[str]
) -> Iterator[EpisodeBuffer]:
    """Yield each game that has a step, and add to `counts`."""
    index_of = {rules: index for index, rules in enumerate(settings.rule_sets)}
    for record in records:
        _, actions, shown, past_dead_end = _play(record, settings)
        if len(actions) == 0:  # Minari has no episode without a step
            counts["empty"] += 1
            continue
        counts.update(episodes=1, steps=len(actions), past_dead_end=int(past_dead_end))
        reset_options: dict[str, Any] = {"deal": deal_text(record.deal)}
        infos = info_arrays(shown)
        if len(settings.rule_sets) > 1:
            reset_options["rules"] = record.rules.to_json()
            infos["rule_set"] = np.full(len(actions) + 1, index_of[record.rules])
        yield EpisodeBuffer(
            options=reset_options,
            observations=shown.observations,
            actions=actions,
            rewards=shown.rewards[1:],
            terminations=shown.terminated[1:],
            truncations=shown.truncated[1:],
            infos=infos,
        )
