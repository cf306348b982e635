"""Writing a Minari data set, whole or not at all."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from canfield_env.cards import deal_text
from canfield_env.envs.settings import Settings
from canfield_env.envs.vector import info_arrays
from canfield_env.errors import CanfieldError
from canfield_env.game.records import Record
from canfield_env.io import drafting
from canfield_train.export.episodes import episode_of
from canfield_train.export.selection import DatasetInfo

FORMAT = 1


def free_folder(dataset_id: str) -> Path:
    """Where Minari will look for this data set."""
    try:
        parse_dataset_id(dataset_id)
    except (TypeError, ValueError):
        raise CanfieldError(
            f"{dataset_id!r:.60} is not a Minari id, which ends in a version: canfield/solver-v0"
        ) from None
    folder = Path(get_dataset_path(dataset_id))
    if folder.exists():
        raise CanfieldError(f"{folder} already exists; choose another --id, or the next version")
    return folder


def write_dataset(dataset_id: str, records: Iterable[Record], info: DatasetInfo) -> Counter[str]:
    """Returns the counts of `episodes` and `steps`, and of games `empty` or `past_dead_end`."""
    counts = Counter[str]()
    # Minari passes over hidden folders, so a draft that a kill leaves behind does no harm.
    with drafting(free_folder(dataset_id)) as draft:
        free_folder(dataset_id)  # another export may have finished while this one waited
        draft.mkdir()
        storage = MinariStorage.new(draft / "data", env_spec=_spec(info.settings))
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "algorithm_name": ", ".join(sorted(info.players)),
                "description": f"Games of Canfield under {rules_named(info.settings)}.",
                "eval_env_spec": _spec(info.played_under).to_json(),
                "canfield_format": FORMAT,
            }
        )
        storage.update_episodes(_buffers(records, info.settings, counts))
        if not counts["episodes"]:
            raise CanfieldError("no game has a step to export")
        namespace = parse_dataset_id(dataset_id)[0]
        if namespace is not None and namespace not in list_local_namespaces():
            create_namespace(namespace)
    return counts


def rules_named(settings: Settings) -> str:
    return " and ".join(map(str, settings.rule_sets))


def _spec(settings: Settings) -> EnvSpec:
    return replace(gym.spec(settings.sized_encoding.env_id), kwargs=settings.to_json())


def _buffers(
    records: Iterable[Record], settings: Settings, counts: Counter[str]
) -> Iterator[EpisodeBuffer]:
    for record in records:
        actions, shown, past_dead_end = episode_of(record, settings)
        if len(actions) == 0:  # Minari has no episode without a step
            counts["empty"] += 1
            continue
        counts.update(episodes=1, steps=len(actions), past_dead_end=int(past_dead_end))
        options: dict[str, Any] = {"deal": deal_text(record.deal)}
        if len(settings.rule_sets) > 1:
            options["rules"] = record.rules.to_json()
        yield EpisodeBuffer(
            options=options,
            observations=shown.observations,
            actions=actions,
            rewards=shown.rewards[1:],
            terminations=shown.terminated[1:],
            truncations=shown.truncated[1:],
            infos=info_arrays(shown),
        )
