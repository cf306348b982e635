"""Writing game records as a Minari data set, for offline RL."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from canfield_env.envs.settings import Settings
from canfield_env.envs.vector import info_arrays
from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record
from canfield_env.io import claim_file, drafting
from canfield_train.export.episodes import (
    ChosenRecords,
    DatasetInfo,
    check_records,
    notes,
    play_record,
    rules_named,
)
from canfield_train.tables import counted

FORMAT = 1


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
        info = check_records(records, options)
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
        *notes(info, counts),
        f'Load it with minari.load_dataset("{dataset_id}")',
    ]


def _write_dataset(
    folder: Path, dataset_id: str, records: Iterable[Record], info: DatasetInfo
) -> Counter[str]:
    """Return the counts of `episodes` and `steps`, and of games `empty` or `past_dead_end`."""
    folder.mkdir()
    storage = MinariStorage.new(folder / "data", env_spec=_env_spec(info.settings))
    storage.update_metadata(
        {
            "dataset_id": dataset_id,
            "minari_version": minari.__version__,
            "algorithm_name": ", ".join(sorted(info.players)),
            "description": f"Games of Canfield under {rules_named(info.settings)}.",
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
        _, actions, shown, past_dead_end = play_record(record, settings)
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
